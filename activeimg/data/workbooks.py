"""The sheets of an Excel workbook as tab-separated text, for the one table reader."""

import csv
import io
import warnings
from pathlib import Path
from zipfile import ZipFile

from activeimg.data.formats import blaming
from activeimg.errors import UserError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_sheets(path: Path, content: bytes, max_bytes: int, max_rows: int) -> dict[str, str]:
    """Each visible sheet by its title, with a line for each row. Formulas give their results."""
    from openpyxl import load_workbook

    too_large = UserError(
        f"{path} is past the limit of {max_bytes // 10**6} MB unpacked, or {max_rows:,} rows, "
        "for a workbook. Save the one sheet as 'CSV UTF-8'."
    )
    sheets, room = {}, max_bytes
    with blaming(str(path)), warnings.catch_warnings(action="ignore"):  # remarks on styles
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise too_large
            if any(b"<!ENTITY" in archive.read(member) for member in archive.infolist()):
                raise ValueError("it defines XML entities, which can expand without bound")
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # many programs state them wrongly
            text = io.StringIO()
            writer = csv.writer(text, delimiter="\t", lineterminator="\r")
            for number, row in enumerate(sheet.values, start=1):
                # One long text may be shared by every cell, so it is counted before it is copied.
                room -= len(row) + sum(len(x) for x in filter(None, row) if isinstance(x, str))
                if room < 0 or number > max_rows:
                    raise too_large
                writer.writerow(row)
            sheets[sheet.title] = text.getvalue().replace("\n", " ")  # breaks within a cell
    return sheets
