"""Read a user's small CSV or TSV table, however a spreadsheet saved it."""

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
from activeimg.errors import UserError

MAX_BYTES = 20_000_000
MAX_ROWS_ABOVE_HEADER = 100
DELIMITERS = "\t;,"  # a tie goes to the first, which leaves a lone column's decimal commas whole
# Without brackets only these count as units, so that `x_index` is not taken for `x`.
BARE_UNITS = "nm|um|mm|cm|m|microns?|in|inch|inches|px|pixels?|deg|degrees|rad|us|ms|s"
HEADING_WITH_UNIT = re.compile(rf"(.+?) ?(?:\( ?(.+?) ?\)|\[ ?(.+?) ?\]|[ /] ?({BARE_UNITS}))")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
SUMMARY_ROW = re.compile(r"(?i)(grand )?totals?:?|sum:?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]
"""A line number, and the cells that end on that line."""


@dataclass(frozen=True)
class Table:
    """The columns that were asked for, under the names they were asked by."""

    path: Path
    lines: Sequence[int]
    """Each row's line in the file, from 1, for messages."""
    _cells: Mapping[str, list[str]]
    _units: Mapping[str, str | None]

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, column: str) -> bool:
        """Whether the file has this column."""
        return column in self._cells

    def unit(self, column: str) -> str | None:
        """The unit in the column's heading, in lower case and with µ written as u."""
        return self._units[column]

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


def read_table(path: str | Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read the named columns. The header is the first row that has all the required ones."""
    path = existing_path(path)
    text = _read_text(path)
    wanted = [*required, *optional]
    delimiter, (header_line, header) = _find_header(path, text, required, wanted)
    places = {}
    for column in wanted:
        found = [place for place, heading in enumerate(header) if _is_heading(heading, column)]
        if len(found) > 1:
            raise UserError(
                f"{path}, line {header_line}: both '{header[found[0]]}' and '{header[found[1]]}' "
                f"could be the column {column}. Remove or rename one."
            )
        if found:
            places[column] = found[0]

    try:
        rows = [row for row in _rows(text, delimiter, strict=True) if row[0] > header_line]
    except csv.Error as error:
        raise UserError(f"Cannot read {path}, {error}. Check its quotation marks.") from error
    if not rows:
        raise UserError(f"{path} has no rows below its header, on line {header_line}. Add some.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: it has {len(cells)} cells, but the header has "
                f"{len(header)}. Write decimals with a point, and quote text that holds "
                f"{delimiter!r}."
            )
        cells += [""] * (len(header) - len(cells))
    if summary := next(filter(SUMMARY_ROW.fullmatch, rows[-1][1]), None):
        raise UserError(f"{path}, line {rows[-1][0]}: '{summary}' is no entry. Remove that row.")
    return Table(
        path,
        [line for line, _ in rows],
        {column: [cells[place] for _, cells in rows] for column, place in places.items()},
        {column: _unit(header[place], column) for column, place in places.items()},
    )


def _read_text(path: Path) -> str:
    with open_file(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(
            f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table. "
            "Remove the rows and columns that are not needed."
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty. `strict` refuses a quote that would swallow the rest."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise csv.Error(f"line {reader.line_num}: {error}") from error


def _find_header(
    path: Path, text: str, required: Sequence[str], wanted: Sequence[str]
) -> tuple[str, Row]:
    """The delimiter and the row that name the most columns."""

    def named(row: Row, columns: Sequence[str]) -> list[str]:
        return [column for column in columns if any(_is_heading(cell, column) for cell in row[1])]

    def merit(candidate: tuple[str, Row]) -> tuple[int, int, int]:
        row = candidate[1]
        return len(named(row, required)), -row[0], len(named(row, wanted))

    candidates = [
        (delimiter, row)
        for delimiter in DELIMITERS
        for row in islice(_rows(text, delimiter), MAX_ROWS_ABOVE_HEADER + 1)
        if named(row, wanted)
    ]
    advice = f"Name the columns {', '.join(required)} in one row, separated by commas."
    if not candidates:
        raise UserError(f"{path} has no header row. {advice}")
    delimiter, header = max(candidates, key=merit)
    missing = [column for column in required if column not in named(header, required)]
    if missing:
        raise UserError(
            f"{path}, line {header[0]}: the header has no column {', '.join(missing)}. {advice}"
        )
    return delimiter, header


def _plain(heading: str) -> str:
    """Without case, styles of spacing, or the # that numpy.savetxt puts before a header."""
    return re.sub(r"[\s_-]+", " ", heading.casefold().replace("μ", "u")).strip("# ")


def _unit(heading: str, column: str) -> str | None:
    parts = HEADING_WITH_UNIT.fullmatch(_plain(heading))
    if parts is None or parts[1] != _plain(column):
        return None
    return parts[2] or parts[3] or parts[4]


def _is_heading(heading: str, column: str) -> bool:
    return _plain(heading) == _plain(column) or _unit(heading, column) is not None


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
