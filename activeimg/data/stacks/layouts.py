"""Find the stacks under a path, and what the layout says of their classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from activeimg.data.folders import (
    Listing,
    has_readable_suffix,
    is_image,
    is_system_file,
    list_folder,
    subfolders,
)
from activeimg.data.stacks.arrays import is_array_file
from activeimg.data.stacks.frame_folders import are_numbered
from activeimg.data.stacks.tiffs import is_tiff_stack
from activeimg.errors import UserError

SIDE_SUFFIXES = (".csv", ".json", ".jsonl", ".txt", ".yaml", ".yml")
DUKE_FILE = re.compile(
    r"(?i)(?:^|/)(?:all_(with|without)_malaria|examples_(with|without)_malaria/)[^/]*\.mat$"
)
LABEL_FILE = re.compile(r"(?i)(?:^|/)([^/]*?)[ _-]?labels?\.npy$")


@dataclass(frozen=True)
class Found:
    """A file of stacks, or a folder of frames."""

    name: str
    """Its POSIX path relative to the root, or `.` for the root itself."""
    frames: tuple[str, ...] = ()
    """The files in it, if it is a folder."""
    class_name: str | None = None
    label_file: str | None = None

    @property
    def files(self) -> list[str]:
        """Everything that is read for it, relative to the root."""
        own = [str(PurePosixPath(self.name, frame)) for frame in self.frames] or [self.name]
        return own if self.label_file is None else [*own, self.label_file]


def list_stack_files(path: Path, dark_frame: str | None = None) -> tuple[Path, Listing]:
    """The root folder, and the arrays and images in it. One file brings only its labels along."""
    if (path / "record.json").is_file():
        raise UserError(f"{path} is a record. Stacks to train on are in {path / 'stacks'}.")
    if path.is_dir():
        listing = list_folder(path, _could_hold_frames)
        dark = Path(dark_frame).expanduser().resolve() if dark_frame else None
        if dark is not None and dark.is_relative_to(path.resolve()):
            name = dark.relative_to(path.resolve()).as_posix()
            listing.images = [file for file in listing.images if file != name]
        return path, listing
    if not _could_hold_frames(str(path)):
        raise UserError(
            f"{path} is not a stack. Give a TIFF, .npy, .npz or .mat file, or a folder, "
            "unpacking it first if it is an archive."
        )
    labels = []
    if path.suffix.lower() == ".npy":
        beside = [file.name for file in path.parent.glob("*.npy") if not is_system_file(file.name)]
        labels = [
            file
            for file in beside
            if (key := _label_key(file)) is not None
            and file != path.name
            and (key in path.name.lower() if key else len(beside) == 2)
        ]
    return path.parent, Listing([path.name, *sorted(labels)])


def find_stacks(root: Path, files: Sequence[str]) -> list[Found]:
    """Group a root's files into stacks, in a stable order."""
    return _duke_files(files) or _files_with_labels(root, files) or _plain_stacks(root, files)


def looks_like_stacks(path: Path) -> bool:
    """Whether only the `led-stacks` source could read this. Class folders of images are not."""
    if not path.is_dir():
        return is_array_file(path) or (has_readable_suffix(path.name) and is_tiff_stack(path))
    if path.name in ("stacks", "unlabelled") and path.with_name("record.json").is_file():
        return True  # as `collect` writes them
    files = list_folder(path, lambda name: is_array_file(name) or has_readable_suffix(name)).images
    images = [file for file in files if not is_array_file(file)]
    if _duke_files(files) or (files and not images):
        return True
    if not images or subfolders(path):
        return len(images) < len(files) and not any("/" in file for file in images)
    return len(images) < len(files) or are_numbered(images) or _are_tiff_stacks(path, images)


def _could_hold_frames(path: str) -> bool:
    return is_array_file(path) or (not path.lower().endswith(SIDE_SUFFIXES) and is_image(path))


def _duke_files(files: Sequence[str]) -> list[Found]:
    found = [
        Found(file, class_name=f"examples_{(match[1] or match[2]).lower()}_malaria")
        for file in files
        if (match := DUKE_FILE.search(file))
    ]
    tops = {file.partition("/")[0] for file in files if "/" in file and is_array_file(file)}
    duke_tops = {top for top in tops if DUKE_FILE.search(f"{top}/x.mat")}
    return [] if duke_tops and duke_tops != tops else found  # two class folders among others


def _label_key(file: str) -> str | None:
    """What a label file shares with its stacks' name: `train` for train_labels.npy."""
    match = LABEL_FILE.search(file)
    return match[1].lower() if match else None


def _files_with_labels(root: Path, files: Sequence[str]) -> list[Found]:
    keys = {file: key for file in files if (key := _label_key(file)) is not None}
    stacks = [file for file in files if is_array_file(file) and file not in keys]
    if not keys or not stacks:
        return []
    found = []
    for label_file, key in keys.items():
        folder = PurePosixPath(label_file).parent
        matches = [
            file
            for file in map(PurePosixPath, stacks)
            if file.parent == folder and key in file.name.lower()
        ]
        if len(matches) != 1:
            raise UserError(
                f"{root / label_file} needs one array beside it with '{key}' in its name, and "
                f"has {', '.join(file.name for file in matches) or 'none'}. "
                "Keep one file of stacks for each file of labels."
            )
        found.append(Found(str(matches[0]), label_file=label_file))
    for file in stacks:
        if (count := sum(item.name == file for item in found)) != 1:
            raise UserError(
                f"{root / file} has {count} files of labels. Keep one beside it, named as "
                "train_labels.npy is for train_images.npy, or move the file away."
            )
    return sorted(found, key=lambda item: item.name)


def _are_tiff_stacks(folder: Path, images: Sequence[str]) -> bool:
    # Opening each of a folder's frames here would double the time to read them.
    samples = {images[0], images[len(images) // 2], images[-1]}
    return any(is_tiff_stack(folder / image) for image in sorted(samples))


def _plain_stacks(root: Path, files: Sequence[str]) -> list[Found]:
    stacks = {file: () for file in files if is_array_file(file)}
    folders: dict[str, list[str]] = {}
    for file in files:
        if file not in stacks:
            folder, _, name = file.rpartition("/")
            folders.setdefault(folder, []).append(name)
    frames_of: dict[str, tuple[str, ...]] = dict(stacks)
    holds_stacks = {str(parent) for file in files for parent in PurePosixPath(file).parents[1:]}
    holds_stacks |= {str(PurePosixPath(file).parent) for file in stacks}
    for folder, images in folders.items():
        tiffs = [name for name in images if not name.lower().endswith((".png", ".jpg", ".jpeg"))]
        if tiffs and _are_tiff_stacks(root / folder, tiffs):
            frames_of |= {str(PurePosixPath(folder, name)): () for name in tiffs}
        elif len(images) > 1:
            frames_of[folder or "."] = tuple(images)
        elif (folder or ".") not in holds_stacks:  # beside stacks, one image is a preview
            frames_of[str(PurePosixPath(folder, images[0]))] = ()
    return [
        Found(name, frames, name.partition("/")[0] if "/" in name else None)
        for name, frames in sorted(frames_of.items())
    ]
