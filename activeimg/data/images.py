"""The `images` source: tell how the user's own images are labelled, and read them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.class_folders import (
    has_split_folders,
    label_by_class_folder,
    label_by_split_folder,
)
from activeimg.data.config import DataConfig
from activeimg.data.folders import (
    existing_path,
    has_readable_suffix,
    is_system_file,
    list_entries,
    list_folder,
)
from activeimg.data.image_arrays import load_image_arrays
from activeimg.data.label_tables import (
    describe_table,
    is_table,
    label_by_table,
    label_tables_in,
    open_label_table,
)
from activeimg.data.labelling import Labelled, folded
from activeimg.data.preprocess import choose_preprocessing, resizing_notes
from activeimg.data.reading import read_headers, stream_images
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.tables import Table
from activeimg.errors import UserError


def load_images(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Read class folders, split folders, a label table or an .npz file."""
    given = config.path or config.table
    if given is None:
        raise UserError("No images were given. Pass your folder or label table with --data.")
    path = existing_path(given)
    if path.is_dir() and config.table is not None:
        specimens = _load_table(open_label_table(config.table), path, config, preprocessing)
    elif path.is_dir():
        specimens = _load_folder(path, config, preprocessing)
    elif config.table not in (None, given):
        raise UserError(f"data.table labels a folder of images, but {path} is a file. Give one.")
    elif path.suffix.lower() == ".npz":
        specimens = load_image_arrays(path, config, preprocessing)
    elif is_table(path):
        specimens = _load_table(open_label_table(path), None, config, preprocessing)
    else:
        raise UserError(
            f"{path} is a file, and neither a label table nor an .npz. Pass a folder that holds "
            "one folder for each class, unpacking it first if it is an archive."
        )
    if len(specimens.classes) == 1 and preprocessing is None:
        raise UserError(
            f"{path} has only one class, '{specimens.classes[0]}', and training needs two or more."
        )
    return specimens


def _load_folder(root: Path, config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """A table among the folders labels the images, unless it only annotates some of them."""
    tables, faults = label_tables_in(root)
    try:
        listing, are_splits = list_folder(root), has_split_folders(root)
        label = label_by_split_folder if are_splits else label_by_class_folder
        labelled = label(root, listing.images)
        # A lone folder beside a table, such as `images`, is a class only if the table says so.
        is_lone = len(labelled.classes) == 1
        if is_lone and preprocessing is None:
            raise UserError(
                f"{root} holds only one class folder, '{labelled.classes[0]}', and training needs "
                f"two or more. Add another, or pass {root / labelled.classes[0]} if the class "
                "folders are in there."
            )
    except UserError as fault:
        if not tables:
            also = "".join(f" If a table holds the labels: {other}" for other in faults[:1])
            raise UserError(f"{fault}{also}") from fault
        return _load_table(_only(tables), root, config, preprocessing)
    labels = {folded(label) for table in tables for label in table.text("label")}
    # Leaving such a table out would take patients' folders for classes, or leak its patients.
    says_more = any(
        x.has("patient") or x.has("split") or len(x) == len(labelled.names) for x in tables
    )
    is_no_class = is_lone and folded(labelled.classes[0]) not in labels
    if tables and (are_splits or is_no_class or says_more):
        return _load_table(_only(tables), root, config, preprocessing)
    for table in tables:
        warnings.warn(
            f"The folders in {root} are read as the classes, and {table.path.name} is not used. "
            f"To take labels, patients and splits from it, pass --data {table.path}",
            stacklevel=2,
        )
    specimens = _read(root, labelled, ("images", str(root.resolve())), config, preprocessing)
    return replace(specimens, ignored=tuple(listing.ignored))


def _only(tables: Sequence[Table]) -> Table:
    if len(tables) > 1:
        raise UserError(
            f"{tables[0].path.parent} holds several label tables: "
            f"{', '.join(table.path.name for table in tables)}. Pass one as --data, or merge them "
            "and add a column named split."
        )
    return tables[0]


def _load_table(
    table: Table, folder: Path | None, config: DataConfig, preprocessing: Preprocessing | None
) -> Specimens:
    """Without a `folder`, the images are looked for from the table's own."""
    root = folder or table.path.parent
    labelled = label_by_table(table, root)
    origin = ("table", str(table.path.resolve()), str(root.resolve()))
    specimens = _read(root, labelled, origin, config, preprocessing)
    # A table may lie in a home folder, which is too large to search for no more than a note.
    present = list_folder(root, has_readable_suffix).images if folder else _beside(root, labelled)
    unlisted = sorted(set(present) - set(labelled.names))
    notes = describe_table(table)
    if unlisted:
        notes.append(f"{len(unlisted)} image(s) have no row in it, and are left out.")
    return replace(specimens, ignored=tuple(unlisted), notes=(*notes, *specimens.notes))


def _beside(root: Path, labelled: Labelled) -> list[str]:
    """The images in the folders that hold a labelled one."""
    return [
        Path(folder, file.name).as_posix()
        for folder in {name.rpartition("/")[0] for name in labelled.names}
        for file in list_entries(root / folder)
        if has_readable_suffix(file.name) and not is_system_file(file.name)
    ]


def _read(
    root: Path,
    labelled: Labelled,
    origin: object,
    config: DataConfig,
    preprocessing: Preprocessing | None,
) -> Specimens:
    paths, labels = [root / name for name in labelled.names], labelled.label_numbers

    def build() -> Contents:
        headers = read_headers(paths)
        chosen = preprocessing or choose_preprocessing(headers, config.size)
        images, notes = stream_images(paths, chosen), partial(resizing_notes, headers, chosen)
        return Contents(images, labels, labelled.classes, labelled.names, chosen, notes=notes)

    version = (labelled.names, [file_stamp(path) for path in paths])
    specimens = cached(build, origin=origin, version=version, settings=preprocessing or config.size)
    # Labels can be corrected without decoding the images again.
    return replace(
        specimens,
        labels=np.array(labels, dtype=np.int64),
        classes=tuple(labelled.classes),
        groups=tuple(labelled.patients or ()) or None,
        given_splits=tuple(labelled.splits or ()) or None,
    )
