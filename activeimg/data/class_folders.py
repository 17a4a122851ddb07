"""The user's own data: one folder of images for each class."""

from dataclasses import replace
from pathlib import Path

from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.config import DataConfig
from activeimg.data.folders import existing_path, list_folder, subfolders
from activeimg.data.preprocess import choose_preprocessing
from activeimg.data.reading import read_headers, stream_images
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.errors import UserError

SPLIT_FOLDER_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def load_class_folders(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Read `<root>/<class>/**/<image>`."""
    if config.path is None:
        raise UserError("No images were given. Pass your folder of class folders with --data.")
    root = existing_path(config.path)
    if not root.is_dir():
        raise UserError(
            f"{root} is a file. Pass a folder that holds one folder for each class, "
            "unpacking it first if it is an archive."
        )
    classes = subfolders(root)
    listing = list_folder(root)
    _check_layout(root, classes, listing.images)
    if len(classes) == 1 and preprocessing is None:
        raise UserError(
            f"{root} holds only one class folder, '{classes[0]}', and training needs two or more. "
            f"Add another, or pass {root / classes[0]} if the class folders are in there."
        )
    paths = [root / name for name in listing.images]

    def build() -> Contents:
        chosen = preprocessing or choose_preprocessing(read_headers(paths), config.size)
        label_of = {name: label for label, name in enumerate(classes)}
        return Contents(
            images=stream_images(paths, chosen),
            labels=[label_of[name.partition("/")[0]] for name in listing.images],
            classes=classes,
            names=listing.images,
            preprocessing=chosen,
        )

    specimens = cached(
        build,
        origin=("images", str(root.resolve())),
        version=(listing.images, [file_stamp(path) for path in paths]),
        settings=preprocessing or config.size,
    )
    # Stray files come and go without changing the entry.
    return replace(specimens, ignored=tuple(listing.ignored))


def check_not_splits(root: Path, classes: list[str]) -> None:
    """Refuse folders such as train and test in the place of class folders."""
    splits = [name for name in classes if name.lower() in SPLIT_FOLDER_NAMES]
    if len(splits) > 1:
        raise UserError(
            f"The folders {', '.join(splits)} in {root} look like splits, not classes. activeimg "
            f"makes its own split: merge them into one folder for each class, or pass just one, "
            f"such as {root / splits[-1]}."
        )


def _check_layout(root: Path, classes: list[str], images: list[str]) -> None:
    if not classes:
        raise UserError(
            f"{root} holds no class folders. Put each class's images in a folder named after it, "
            f"as in {root / 'healthy' / 'cell1.png'}."
        )
    check_not_splits(root, classes)
    loose = [name for name in images if "/" not in name]
    if loose:
        others = f", like {len(loose) - 1} more" if len(loose) > 1 else ""
        raise UserError(
            f"{root / loose[0]} is in no class folder{others}. Move it into one, or out of {root}."
        )
    filled = {name.partition("/")[0] for name in images}
    for name in classes:
        if name not in filled:
            raise UserError(
                f"The class folder {root / name} holds no images. "
                "Add PNG, JPEG or TIFF files to it, or remove it."
            )
