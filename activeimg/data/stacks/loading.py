"""Read labelled stacks into the cache, and unlabelled ones as they are needed."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.class_folders import check_not_splits
from activeimg.data.config import DataConfig
from activeimg.data.folders import existing_path, subfolders
from activeimg.data.progress import track
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.stack_config import StackConfig
from activeimg.data.stacks.array_stacks import Labelling, holds_labels, open_array
from activeimg.data.stacks.arrays import is_array_file
from activeimg.data.stacks.axes import Expectation
from activeimg.data.stacks.choices import check_fit, choose_preprocessing
from activeimg.data.stacks.frame_folders import open_frame_folder, read_frames
from activeimg.data.stacks.intensity import stream_intensities
from activeimg.data.stacks.layouts import Found, find_stacks, list_stack_files
from activeimg.data.stacks.review import BLANK_ADVICE, Review
from activeimg.data.stacks.stack_file import StackFile
from activeimg.data.stacks.tiffs import is_tiff, open_tiff
from activeimg.errors import UserError

LAYOUT_OPTIONS = {"led_axis", "specimen_axis", "colour_axis", "variable", "label_variable"}
TEST_FILE = re.compile(r"(?i)(?<![a-z])test(?![a-z])[^/]*$")
STACKS_REVIEWED = 16


@dataclass(frozen=True, eq=False)
class UnlabelledStacks:
    """Stacks whose headers have been checked. Iterating reads them, one at a time."""

    names: tuple[str, ...]
    preprocessing: Preprocessing
    _files: Sequence[StackFile] = field(repr=False)
    _options: StackConfig = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each (LEDs × colours, H, W) float32 stack."""
        return stream_intensities(self._files, self.preprocessing)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What is done to the values and what looks suspicious, judged by the first few stacks."""
        review = Review(self._files, self.preprocessing, self._options)
        for _ in islice(
            stream_intensities(self._files, self.preprocessing, review), STACKS_REVIEWED
        ):
            pass
        return tuple(review.notes())


def read_stacks(
    paths: Iterable[str | Path], config: DataConfig, preprocessing: Preprocessing | None = None
) -> UnlabelledStacks:
    """Open files, folders of frames and folders of stacks, without their labels.

    A run's `preprocessing` decides what is done to the values. `config.stacks` then only says
    which variable and axes to read.
    """
    expected = _expectation(config, preprocessing)
    files: list[StackFile] = []
    for path in map(existing_path, paths):
        root, listing = list_stack_files(path, config.stacks.dark_frame)
        files += [file for file, _ in _open_all(root, _find(path, root, listing.images), expected)]
    if not files:
        raise UserError("No stacks were given. Name at least one file or folder.")
    names = tuple(name for file in files for name in file.names(str(file.path)))
    return UnlabelledStacks(names, _settle(files, config, preprocessing), files, config.stacks)


def is_labelled_stacks(path: str | Path, stacks: StackConfig | None = None) -> bool:
    """Whether stacks lie in class folders or come with labels. `stacks` may name the labels."""
    options = stacks or StackConfig()
    root, listing = list_stack_files(existing_path(path), options.dark_frame)
    found = find_stacks(root, listing.images)
    if any(item.class_name or item.label_file for item in found):
        return True
    arrays = [root / item.name for item in found if is_array_file(item.name)]
    return bool(arrays) and holds_labels(arrays[0], Expectation(options, None))


def load_stacks(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Read class folders of stacks, or files that come with labels."""
    if config.path is None:
        raise UserError("No stacks were given. Pass your folder of class folders with --data.")
    path, options = existing_path(config.path), config.stacks
    root, listing = list_stack_files(path, options.dark_frame)
    dark_stamp = None
    if preprocessing is None and options.dark_frame is not None:
        dark_stamp = file_stamp(existing_path(options.dark_frame))
    specimens = cached(
        lambda: _contents(path, root, listing.images, config, preprocessing),
        origin=("led-stacks", str(path.resolve()), options.model_dump(include=LAYOUT_OPTIONS)),
        version=(listing.images, [file_stamp(root / file) for file in listing.images]),
        settings=preprocessing or (config.size, options, dark_stamp),
    )
    for note in specimens.notes:
        if preprocessing is None and note.endswith(BLANK_ADVICE):
            warnings.warn(f"{path}: {note}", stacklevel=3)
    return replace(specimens, ignored=tuple(sorted({*specimens.ignored, *listing.ignored})))


def _contents(
    path: Path,
    root: Path,
    listed: Sequence[str],
    config: DataConfig,
    preprocessing: Preprocessing | None,
) -> Contents:
    expected = _expectation(config, preprocessing)
    found = _find(path, root, listed)
    if path.is_dir():
        _check_class_folders(root, found)
    opened = _open_all(root, found, expected)
    names: list[str] = []
    class_of: list[str] = []
    patients: list[str] = []
    is_test: list[bool] = []
    for item, (file, labelling) in zip(found, opened, strict=True):
        own = file.names(item.name)
        names += own
        class_of += _classes(root, item, labelling, len(own))
        patients += labelling.patients or []
        is_test += [item.class_name is None and bool(TEST_FILE.search(item.name))] * len(own)
    classes = sorted(set(class_of))
    if found[0].class_name is None and all(re.fullmatch(r"-?\d+", name) for name in classes):
        classes.sort(key=int)
    if len(classes) == 1 and preprocessing is None:
        raise UserError(
            f"{path} holds only one class, '{classes[0]}', and training needs two or more. "
            "Add another, or pass the folder that holds the class folders."
        )
    if 0 < len(patients) < len(names):
        raise UserError(f"Only some files in {root} name their patients. Name them in all or none.")
    files = [file for file, _ in opened]
    chosen = _settle(files, config, preprocessing)
    review = Review(files, chosen, config.stacks)
    label_of = {name: label for label, name in enumerate(classes)}
    return Contents(
        images=track(stream_intensities(files, chosen, review), "Reading stacks", len(names)),
        labels=[label_of[name] for name in class_of],
        classes=classes,
        names=names,
        preprocessing=chosen,
        groups=patients or None,
        official_test=is_test if len(set(is_test)) == 2 else None,
        ignored=sorted(set(listed).difference(*(item.files for item in found))),
        notes=review.notes,
    )


def _expectation(config: DataConfig, preprocessing: Preprocessing | None) -> Expectation:
    if preprocessing is not None and preprocessing.leds is None:
        raise UserError("This run was trained on images, not on LED stacks. Give it images.")
    return Expectation(config.stacks, preprocessing)


def _settle(
    files: Sequence[StackFile], config: DataConfig, preprocessing: Preprocessing | None
) -> Preprocessing:
    if preprocessing is None:
        return choose_preprocessing(files, config)
    check_fit(files, preprocessing)
    return preprocessing


def _find(path: Path, root: Path, listed: Sequence[str]) -> list[Found]:
    found = find_stacks(root, listed)
    if not found:
        raise UserError(
            f"{path} holds no stacks. Give TIFF, .npy, .npz or .mat files, "
            "or folders of numbered frames."
        )
    return found


def _open_all(
    root: Path, found: Sequence[Found], expected: Expectation
) -> list[tuple[StackFile, Labelling]]:
    return [_open(root, item, expected) for item in track(found, "Checking stacks", len(found))]


def _open(root: Path, item: Found, expected: Expectation) -> tuple[StackFile, Labelling]:
    path = root / item.name
    if item.frames:
        return open_frame_folder(path, item.frames), Labelling()
    if is_array_file(path):
        return open_array(path, root / item.label_file if item.label_file else None, expected)
    if is_tiff(path):
        return open_tiff(path, expected), Labelling()
    read_frames(path)  # a damaged file is reported as such
    raise UserError(
        f"{path} holds a single frame, not a stack. Give a multi-page TIFF, or a folder of "
        "numbered frames."
    )


def _check_class_folders(root: Path, found: Sequence[Found]) -> None:
    in_folders = {i.class_name for i in found if i.name.startswith(f"{i.class_name}/")}
    if not in_folders:
        return
    folders = subfolders(root)
    check_not_splits(root, folders)
    for item in found:
        if item.class_name is None:
            _classes(root, item, Labelling(), 1)
    # The Duke files may lie among other folders.
    if not all(str(name).startswith("examples_with") for name in in_folders):
        for name in sorted(set(folders) - in_folders)[:1]:
            raise UserError(f"The class folder {root / name} holds no stacks. Fill or remove it.")


def _classes(root: Path, item: Found, labelling: Labelling, count: int) -> list[str]:
    if item.class_name is not None:
        return [item.class_name] * count
    if labelling.classes is not None:
        return labelling.classes
    if item.frames:
        advice = "Put each specimen's folder of frames in a folder named after its class."
    elif item.name.lower().endswith((".mat", ".npz")):
        advice = "Move it into one, or name its array of labels with data.stacks.label_variable."
    else:
        advice = "Put each class's stacks in a folder named after it, and pass the folder above."
    raise UserError(f"{root / item.name} has no labels and is in no class folder. {advice}")
