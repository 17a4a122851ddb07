"""Find the images under a folder, and account for every other file."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from activeimg.data.formats import sniff_format
from activeimg.data.reading import open_file
from activeimg.errors import UserError

IMAGE_SUFFIXES = {"png", "jpg", "jpeg", "tif", "tiff"}
# These are refused, since passing over them as stray files would drop images unnoticed.
OTHER_IMAGE_SUFFIXES = {
    *("avif", "bmp", "dib", "exr", "gif", "heic", "heif", "j2k", "jp2", "jxl", "pbm", "pcx"),
    *("pgm", "pnm", "ppm", "psd", "qoi", "tga", "webp"),
    *("arw", "cr2", "cr3", "dng", "nef", "raw"),
    *("czi", "dcm", "dm3", "dm4", "dv", "fits", "ims", "lif", "mrc", "mrxs", "nd2", "ndpi"),
    *("nii", "npy", "nrrd", "oib", "oif", "oir", "scn", "svs", "vsi", "zvi"),
}
SYSTEM_FILES = {".ds_store", "thumbs.db", "desktop.ini"}
SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information"}


@dataclass
class Listing:
    """A folder's contents, as sorted POSIX paths relative to it."""

    images: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """Expand files and folders into image files. Folders are searched recursively."""
    found: list[Path] = []
    for path in map(existing_path, paths):
        if path.is_dir():
            images = [path / name for name in list_folder(path).images]
            if not images:
                raise UserError(
                    f"{path} holds no images. Give a folder of PNG, JPEG or TIFF files."
                )
            found += images
        elif is_image(str(path)):
            found.append(path)
        else:
            raise UserError(f"{path} is not an image. Give a PNG, JPEG or TIFF file, or a folder.")
    if not found:
        raise UserError("No images were given. Name at least one image file or folder.")
    return found


def existing_path(given: str | Path) -> Path:
    """The path with `~` expanded, checked to exist."""
    path = Path(given).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    return path


def list_folder(root: Path, wanted: Callable[[str], bool] | None = None) -> Listing:
    """Sort everything under `root` into images, or else the `wanted` paths, and stray files."""
    is_wanted = wanted or is_image
    listing = Listing()

    def visit(folder: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        target = folder.resolve()
        if target in ancestors:
            raise UserError(f"{folder} links back to a folder that holds it. Remove the link.")
        for entry in list_entries(folder):
            name = prefix + entry.name
            if not entry.is_dir():
                is_kept = not is_system_file(entry.name) and is_wanted(entry.path)
                (listing.images if is_kept else listing.ignored).append(name)
            elif is_system_folder(entry.name):
                listing.ignored.append(f"{name}/")
            else:
                visit(Path(entry.path), f"{name}/", ancestors | {target})

    visit(root, "", frozenset())
    return Listing(sorted(listing.images), sorted(listing.ignored))


def subfolders(root: Path) -> list[str]:
    """The sorted names of the folders directly in `root`, without hidden and system ones."""
    return sorted(e.name for e in list_entries(root) if e.is_dir() and not is_system_folder(e.name))


def is_system_file(name: str) -> bool:
    """Whether an operating system left this file."""
    return name.startswith("._") or name.lower() in SYSTEM_FILES


def is_system_folder(name: str) -> bool:
    """Whether this folder is hidden, or an operating system left it."""
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def has_readable_suffix(name: str) -> bool:
    """Whether the name is that of a PNG, JPEG or TIFF file."""
    return name.rpartition(".")[2].lower() in IMAGE_SUFFIXES


def has_image_suffix(name: str) -> bool:
    """Whether the name is that of a readable image. Other image formats are an error."""
    suffix = name.rpartition(".")[2].lower()
    if suffix in OTHER_IMAGE_SUFFIXES:
        raise UserError(
            f"{name} is in a format that activeimg does not read. "
            "Convert it to PNG, JPEG or TIFF, or move it out of the folder."
        )
    return suffix in IMAGE_SUFFIXES


def is_image(path: str) -> bool:
    """Whether the suffix or the content is that of a readable image."""
    if has_image_suffix(path):
        return True
    if not Path(path).is_file():
        return False
    with open_file(Path(path)) as file:  # an image may have lost its suffix
        return sniff_format(file) is not None


def list_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Check the path and its permissions."
        ) from error


def check_outside_data(output: str | Path, data: str | Path, option: str) -> None:
    """Refuse an output that would later be read as a class or a specimen."""
    if Path(output).resolve().is_relative_to(Path(data).resolve()):
        raise UserError(f"{option} {output} would be read as data. Put it outside {data}.")
