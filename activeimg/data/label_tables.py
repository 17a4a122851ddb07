"""A table of file and label, with the patient and the split where they are known."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from activeimg.data.class_folders import splits_by_folder
from activeimg.data.folders import has_readable_suffix, is_image, list_entries, list_folder
from activeimg.data.given_splits import SPLITS, split_named
from activeimg.data.labelling import Labelled, class_order, plain_number, unify_spellings
from activeimg.data.name_index import NameIndex
from activeimg.data.tables import OTHER_SUFFIXES, Table, read_table
from activeimg.data.workbooks import WORKBOOK_SUFFIXES
from activeimg.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, *OTHER_SUFFIXES)
ID = "(id|identifier|no|nr|num|number|code|name)?"
SYNONYMS = {
    "file": (
        "(image|img|relative|rel|full)?(file)?path",
        "(image|img)?(file|filename|fname)s?",
        f"(image|img|picture|photo|file)s?{ID}",
        f"name|(specimen|sample|cell){ID}",
        "id",
    ),
    "label": (
        "(class|true|image)?label(s|name)?|class(es|name)?",
        "category|diagnosis|dx|target|groundtruth|truth|annotation",
        "(class|label)(id|index)|(cell)?type|y",
    ),
    "patient": (
        f"patients?{ID}|pid|patid",
        f"(subject|participant|donor|person|case|animal|mouse){ID}",
        f"(slide|lesion){ID}",
        f"groups?{ID}",
    ),
    "split": (
        "(data|dataset|traintest)?split(s|name)?|(sub)?set|partition",
        "dataset|usage|train/test",
    ),
}
MISSING = re.compile(r"(?i)|n/?a|nan|null|<na>|\?+|#(n/a|ref!|value!|name\?|div/0!|num!|null!)")
ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[Ee]\+\d+")
PREDICTION_HEADINGS = {"confidence", "acquisitions"}


@dataclass(frozen=True)
class LabelRow:
    """What a table says of one specimen. None stands for a column that the table lacks."""

    label: str
    patient: str | None
    split: str | None
    line: int = field(compare=False)


def read_label_table(path: str | Path) -> dict[str, LabelRow]:
    """Each row by its file or name as written. No image is opened."""
    return _rows(open_label_table(path))


def open_label_table(path: str | Path) -> Table:
    """The columns of a label table, under any of their usual headings."""
    return read_table(path, ("file", "label"), ("patient", "split"), SYNONYMS)


def is_table(path: Path) -> bool:
    """Whether this is a file that could only be read as a table."""
    return path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".tab")


def label_tables_in(folder: Path) -> tuple[list[Table], list[UserError]]:
    """The label tables directly in a folder, and why its other tables are none."""
    tables, faults = [], []
    for path in sorted(map(Path, list_entries(folder))):
        # Excel keeps a lock file, named ~$..., beside an open workbook.
        if path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~$")):
            try:
                tables.append(open_label_table(path))
            except UserError as fault:
                faults.append(fault)
    return [x for x in tables if not set(x.other_headings) >= PREDICTION_HEADINGS], faults


def label_by_table(table: Table, root: Path) -> Labelled:
    """Find each row's image under `root`. The names are sorted, whatever the order of rows."""
    index = cache(lambda: NameIndex(list_folder(root, has_readable_suffix).images))
    folders = [str(x.resolve()).rstrip(os.sep) + os.sep for x in (root, table.path.parent)]
    row_of: dict[str, LabelRow] = {}
    absent = []
    for written, row in _rows(table).items():
        found = _as_written(written, *folders) or index().find(written)
        if len(found) > 1:
            raise UserError(
                f"{table.path}, line {row.line}: '{written}' could be {found[0]} or {found[1]}. "
                f"Write its whole path from {root}."
            )
        if found:
            _add_row(row_of, found[0], row, table)
        else:
            absent.append((written, row))
    if absent:
        written, row = absent[0]
        more = f", nor are those of {len(absent) - 1} more rows" if len(absent) > 1 else ""
        raise UserError(
            f"{table.path}, line {row.line}: the image '{written}' is not in {root}{more}. "
            "Correct or remove the row, or pass the images' folder as --data and the table as "
            "--data.table."
        )
    names = sorted(row_of)
    rows = [row_of[name] for name in names]
    labels = [row.label for row in rows]
    patients = [row.patient for row in rows if row.patient]
    splits = [row.split for row in rows if row.split] or splits_by_folder(names)
    return Labelled(names, labels, class_order(labels), patients or None, splits)


def describe_table(table: Table) -> list[str]:
    """Sentences on which columns are read as what, and on labels that were taken for one."""
    used = ", ".join(f"{x} from '{table.heading(x)}'" for x in SYNONYMS if table.has(x))
    notes = [f"{table.path.name} gives {used}."]
    if table.other_headings:
        notes.append(f"It has other columns, not used: {', '.join(table.other_headings[:10])}.")
    spellings = dict(zip(table.text("label"), _values(table, "label"), strict=True))
    if changed := [f"'{old}' as '{new}'" for old, new in spellings.items() if old != new]:
        notes.append(f"Labels are read alike: {', '.join(changed[:10])}.")
    return notes


def _as_written(written: str, root: str, table_folder: str) -> list[str]:
    """The file's name from `root`, if it lies just where the row says.

    Both folders are absolute and end in a separator: as `Path`s, they took most of the time.
    A row cannot lead out of a root that was chosen apart from the table.
    """
    for folder in dict.fromkeys((root, table_folder)):
        # Links are not followed, since they often lead to a store of files with other names.
        path = os.path.normpath(os.path.join(folder, written.replace("\\", "/")))  # noqa: PTH118
        is_inside = os.path.normcase(path).startswith(os.path.normcase(root))
        # Unlike Path.is_file, this takes a name that is too long for no file.
        if (is_inside or root == table_folder) and os.path.isfile(path) and is_image(path):  # noqa: PTH113
            return [path[len(root) if is_inside else 0 :].replace(os.sep, "/")]
    return []


def _rows(table: Table) -> dict[str, LabelRow]:
    nothing = [None] * len(table)
    patients = _values(table, "patient") if table.has("patient") else nothing
    splits = _splits(table) if table.has("split") else nothing
    rows: dict[str, LabelRow] = {}
    cells = map(LabelRow, _values(table, "label"), patients, splits, table.lines)
    for name, row in zip(_filled(table, "file"), cells, strict=True):
        _add_row(rows, name, row, table)
    return rows


def _add_row(rows: dict[str, LabelRow], name: str, row: LabelRow, table: Table) -> None:
    if rows.setdefault(name, row) != row:
        raise UserError(
            f"{table.path}, lines {rows[name].line} and {row.line}: both are for '{name}', and "
            "they disagree. Keep one row for each image."
        )


def _filled(table: Table, column: str) -> list[str]:
    cells = table.text(column)
    for line, cell in zip(table.lines, cells, strict=True):
        if not (MISSING.fullmatch(cell) or ROUNDED_NUMBER.fullmatch(cell)):
            continue
        where = f"{table.path}, line {line}, column {table.heading(column)}"
        if MISSING.fullmatch(cell):
            value = f"'{cell}' stands for a missing value" if cell else "the cell is blank"
            raise UserError(f"{where}: {value}. Fill in the {column}, or remove the row.")
        raise UserError(
            f"{where}: '{cell}' is a long number that a spreadsheet has rounded. "
            "Format the column as text, and enter it again."
        )
    return cells


def _values(table: Table, column: str) -> Sequence[str]:
    return unify_spellings([*map(cache(plain_number), _filled(table, column))])


def _splits(table: Table) -> list[str]:
    splits = []
    for line, cell in zip(table.lines, _filled(table, "split"), strict=True):
        if (split := split_named(cell)) is None:
            raise UserError(
                f"{table.path}, line {line}, column {table.heading('split')}: '{cell}' is no "
                f"split. Write one of {', '.join(SPLITS)}, or rename the column."
            )
        splits.append(split)
    return splits
