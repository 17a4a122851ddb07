"""Read a user's CSV, TSV or Excel table, however a spreadsheet saved it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from activeimg.data.folders import existing_path
from activeimg.data.reading import open_file
from activeimg.data.workbooks import WORKBOOK_SUFFIXES, read_sheets
from activeimg.errors import UserError

MAX_BYTES = 20_000_000
MAX_ROWS = 2**20  # these two are Excel's, which may write them all though empty
MAX_COLUMNS = 2**14
MAX_ROWS_ABOVE_HEADER = 100
OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
# A tie goes to the first, which leaves a lone column's decimal commas whole.
DELIMITERS = "\t;,|"
# Without brackets only these count as units, so that `x_index` is not taken for `x`.
BARE_UNITS = "nm|um|mm|cm|m|microns?|in|inch|inches|px|pixels?|deg|degrees|rad|us|ms|s"
HEADING_WITH_UNIT = re.compile(rf"(.+?) ?(?:\( ?(.+?) ?\)|\[ ?(.+?) ?\]|[ /] ?({BARE_UNITS}))")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
SUMMARY_ROW = re.compile(r"(?i)(grand )?totals?:?|sum:?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]
"""A line number, and the cells that end on that line."""
Synonyms = Mapping[str, Sequence[str]]
"""Each column's other headings, the surest first: patterns in lower case and without spaces."""


class NoHeaderError(UserError):
    """The file is not a table of the required columns."""


@dataclass(frozen=True)
class Table:
    """The columns that were asked for, under the names they were asked by."""

    path: Path
    lines: Sequence[int]
    """Each row's line in the file, from 1, for messages."""
    _cells: Mapping[str, list[str]]
    _headings: Mapping[str, str]
    other_headings: Sequence[str]
    """Those of the columns that were not asked for."""

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, column: str) -> bool:
        """Whether the file has this column."""
        return column in self._cells

    def unit(self, column: str) -> str | None:
        """The unit in the column's heading, in lower case and with µ written as u."""
        name, unit = _name_and_unit(self._headings[column])
        return unit if name == _plain(column) else None

    def heading(self, column: str) -> str:
        """The column's heading as the file spells it."""
        return self._headings[column]

    def text(self, column: str) -> list[str]:
        """The column's cells without surrounding spaces. A blank cell is an empty string."""
        return list(self._cells[column])

    def numbers(self, column: str) -> list[float]:
        """The column's cells as finite numbers."""
        marks = _decimal_marks(self._cells[column]) or _decimal_marks(
            list(chain.from_iterable(self._cells.values()))
        )
        numbers = []
        for line, cell in zip(self.lines, self._cells[column], strict=True):
            try:
                numbers.append(_parse_number(cell, marks))
            except ValueError as error:
                raise UserError(f"{self.path}, line {line}, column {column}: {error}") from None
        return numbers


def read_table(
    path: str | Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    synonyms: Synonyms | None = None,
) -> Table:
    """Read the named columns. The header is the first row that has all the required ones."""
    path = existing_path(path)
    wanted = {column: (synonyms or {}).get(column, ()) for column in [*required, *optional]}
    text, delimiter, (header_line, header) = _find_table(path, required, wanted)
    places = {}
    for column, found in _places(header, wanted).items():
        if len(found) > 1:
            raise UserError(
                f"{path}, line {header_line}: both '{header[found[0]]}' and '{header[found[1]]}' "
                f"could be the column {column}. Remove or rename one."
            )
        places[column] = found[0]

    lines: list[int] = []
    columns: dict[str, list[str]] = {column: [] for column in places}
    for line, cells in _rows(path, text, delimiter, strict=True):
        if line <= header_line:
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: it has {len(cells)} cells, but the header has "
                f"{len(header)}. Write decimals with a point, and quote text that holds "
                f"{delimiter!r}."
            )
        lines.append(line)
        for column, place in places.items():
            columns[column].append(cells[place] if place < len(cells) else "")
    if not lines:
        raise UserError(f"{path} has no rows below its header, on line {header_line}. Add some.")
    if summary := next(filter(SUMMARY_ROW.fullmatch, cells), None):
        raise UserError(f"{path}, line {line}: '{summary}' is no entry. Remove that row.")
    headings = {column: header[place] for column, place in places.items()}
    others = [heading for heading in header if heading and heading not in headings.values()]
    return Table(path, lines, columns, headings, others)


def _find_table(path: Path, required: Sequence[str], wanted: Synonyms) -> tuple[str, str, Row]:
    """The text, delimiter and header of the one sheet that has the required columns."""
    found, faults = {}, []
    for title, text in _read_sheets(path).items():
        try:
            found[title] = (text, *_find_header(path, text, required, wanted))
        except NoHeaderError as fault:
            faults.append(fault)
    if len(found) > 1:
        raise UserError(
            f"The sheets {', '.join(found)} of {path} each hold such a table. "
            "Merge them, or hide all but one."
        )
    if not found:
        raise faults[0]
    return found.popitem()[1]


def _read_sheets(path: Path) -> dict[str, str]:
    """Text by the title of its sheet. A text file is one sheet."""
    if path.suffix.lower() in OTHER_SUFFIXES:
        raise UserError(f"{path} is in a format that is not read. Save it as .xlsx or 'CSV UTF-8'.")
    with open_file(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise _past_limit(path, f"{MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_sheets(path, content, MAX_BYTES, MAX_ROWS) or {"": ""}
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROWS:
        raise _past_limit(path, f"{MAX_ROWS:,} rows")
    try:
        return {"": content.decode("utf-8-sig")}
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _past_limit(path: Path, limit: str) -> UserError:
    return UserError(
        f"{path} is past the limit of {limit} for a table. "
        "Remove the rows and columns that are not needed."
    )


def _rows(path: Path, text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty. `strict` refuses a quote that would swallow the rest."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise _past_limit(path, f"{MAX_COLUMNS:,} columns")
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise UserError(
                f"Cannot read {path}, line {reader.line_num}: {error}. Check its quotation marks."
            ) from error


def _find_header(
    path: Path, text: str, required: Sequence[str], wanted: Synonyms
) -> tuple[str, Row]:
    """The delimiter and the row that name the most columns."""
    candidates = [
        (len(named.keys() & required), -row[0], len(named), delimiter, row)
        for delimiter in DELIMITERS
        for row in islice(_rows(path, text, delimiter), MAX_ROWS_ABOVE_HEADER + 1)
        if (named := _places(row[1], wanted))
    ]
    advice = f"Name the columns {', '.join(required)} in one row, separated by commas."
    if not candidates:
        raise NoHeaderError(f"{path} has no header row. {advice}")
    *_, delimiter, header = max(candidates, key=lambda candidate: candidate[:3])
    missing = [column for column in required if column not in _places(header[1], wanted)]
    if missing:
        raise NoHeaderError(
            f"{path}, line {header[0]}: the header has no column {', '.join(missing)}. {advice}"
        )
    return delimiter, header


def _places(header: Sequence[str], wanted: Synonyms) -> dict[str, list[int]]:
    """For each column that is there, the places of the headings that name it best."""
    best: dict[str, list[int]] = {}
    # Long cells are notes, on which the pattern for units would be slow.
    names = {place: _spellings(cell) for place, cell in enumerate(header) if 0 < len(cell) < 100}
    for column, synonyms in wanted.items():
        for pattern in map(re.compile, [_squeezed(column), *synonyms]):
            if found := [place for place in names if any(map(pattern.fullmatch, names[place]))]:
                best[column] = found
                break
    return best


def _plain(heading: str) -> str:
    """Without case, styles of spacing, or the # that numpy.savetxt puts before a header."""
    return re.sub(r"[\s_-]+", " ", heading.casefold().replace("μ", "u")).strip("# ")


def _squeezed(heading: str) -> str:
    return re.sub(r"[ .:]", "", _plain(heading))


def _name_and_unit(heading: str) -> tuple[str, str | None]:
    parts = HEADING_WITH_UNIT.fullmatch(_plain(heading))
    if parts is None:
        return _plain(heading), None
    return parts[1], parts[2] or parts[3] or parts[4]


def _spellings(heading: str) -> set[str]:
    """The heading with and without its unit."""
    return {_squeezed(heading), _squeezed(_name_and_unit(heading)[0])}


def _decimal_marks(cells: Sequence[str]) -> set[str]:
    """The marks that some cell can only be using for decimals."""
    certain = "".join(c for c in cells if NUMBER.fullmatch(c) and not MAYBE_THOUSANDS.fullmatch(c))
    return {mark for mark in ".," if mark in certain}


def _parse_number(cell: str, decimal_marks: set[str]) -> float:
    if not cell:
        raise ValueError("the cell is blank. Fill it in, or remove the row.")
    digits = cell.replace("−", "-")
    number = float(digits.replace(",", ".")) if NUMBER.fullmatch(digits) else math.nan
    if not math.isfinite(number):
        raise ValueError(f"'{cell}' is not a finite number. Write it plainly, as in -1234.5.")
    if MAYBE_THOUSANDS.fullmatch(digits) and (decimal_marks or {"."}) != {digits[-4]}:
        raise ValueError(
            f"'{cell}' could mean {number:g} or {number * 1000:.0f}. "
            "Write every decimal with a point, and no thousands separators."
        )
    return number
