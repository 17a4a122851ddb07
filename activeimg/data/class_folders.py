"""One folder of images for each class, on their own or within train, val and test folders."""

from pathlib import Path

from activeimg.data.folders import subfolders
from activeimg.data.given_splits import split_named
from activeimg.data.labelling import Labelled, class_order, unify_spellings
from activeimg.errors import UserError

SPLIT_FOLDER_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def label_by_class_folder(root: Path, images: list[str]) -> Labelled:
    """Label `<class>/**/<image>`."""
    classes = subfolders(root)
    _check_layout(root, classes, images)
    return Labelled(images, [name.partition("/")[0] for name in images], classes)


def has_split_folders(root: Path) -> bool:
    """Whether `root` holds just folders such as train and test, with folders in them."""
    folders = subfolders(root)
    splits = set(map(split_named, folders))
    are_splits = None not in splits and "train" in splits and len(splits) > 1
    return are_splits and any(subfolders(root / folder) for folder in folders)


def label_by_split_folder(root: Path, images: list[str]) -> Labelled:
    """Label `<split>/<class>/**/<image>`."""
    _check_none_loose(root, images)
    for folder in subfolders(root):
        within = [name.partition("/")[2] for name in images if name.startswith(f"{folder}/")]
        _check_layout(root / folder, subfolders(root / folder), within)
    labels = unify_spellings([name.split("/")[1] for name in images])
    return Labelled(images, labels, class_order(labels), splits=splits_by_folder(images))


def splits_by_folder(images: list[str]) -> list[str] | None:
    """Each image's split, if all lie in folders such as train and test."""
    splits = [x for name in images if (x := split_named(name.partition("/")[0]))]
    return splits if len(splits) == len(images) and {"train"} < set(splits) else None


def check_not_splits(root: Path, classes: list[str]) -> None:
    """Refuse folders such as train and test in the place of class folders."""
    splits = [name for name in classes if name.lower() in SPLIT_FOLDER_NAMES]
    if len(splits) > 1:
        raise UserError(
            f"The folders {', '.join(splits)} in {root} look like splits, not classes. Splits are "
            "read from a folder that holds only train, val and test, each with class folders of "
            f"images. Arrange them so, or pass just one, such as {root / splits[-1]}."
        )


def _check_layout(root: Path, classes: list[str], images: list[str]) -> None:
    if not classes:
        raise UserError(
            f"{root} holds no class folders. Put each class's images in a folder named after it, "
            f"as in {root / 'healthy' / 'cell1.png'}, or add a table of file and label."
        )
    check_not_splits(root, classes)
    _check_none_loose(root, images)
    filled = {name.partition("/")[0] for name in images}
    for name in classes:
        if name not in filled:
            raise UserError(
                f"The class folder {root / name} holds no images. "
                "Add PNG, JPEG or TIFF files to it, or remove it."
            )


def _check_none_loose(root: Path, images: list[str]) -> None:
    loose = [name for name in images if "/" not in name]
    if loose:
        others = f", like {len(loose) - 1} more" if len(loose) > 1 else ""
        raise UserError(
            f"{root / loose[0]} is in no class folder{others}. Move it into one, or out of {root}."
        )
