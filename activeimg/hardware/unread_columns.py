"""Columns of a table of positions that are not followed, though they say where a specimen is."""

import logging
import re
from collections.abc import Sequence

from activeimg.data.tables import Table, read_table
from activeimg.errors import UserError
from activeimg.hardware.guard import Position

_AXIS = (
    r"(stage|pos|position|rel|abs|delta|d|cent(er|re|roid))?{}"
    r"(pos|position|stage|drive|axis|coord\w*|value|level|index|height|offset|stack|microns?|[umn]?m)?"
)
# Each is matched against the words of a heading.
FOCUS = re.compile(
    _AXIS.format("z")
    + r"|\w*(focus|fokus|focal|piezo|plane)\w*|pfs\w*|af|zdc|crisp|depth|slice|elevation|altitude"
)
DISPLACEMENT = re.compile(
    r"d[xy]|delta[xy]?|[xy]?(offset|shift|origin)s?[xy]?|drift|rotation|rot|angle|theta|tilt"
    r"|objective|magnification|zoom|binning|units?"
)
STAGE = re.compile(_AXIS.format("(x|y|xy)"))
CONTAINER = re.compile(
    r"(well|slide|plate|dish|chamber|coverslip|tile|field|fov|site|scene|pos|position|image|frame)"
    r"(id|name|number|no|index)?"
)

log = logging.getLogger(__name__)


def check_unread_columns(table: Table, positions: Sequence[Position | None]) -> None:
    """Refuse a column without which the wrong place would be imaged, and name the others."""
    ignored = []
    for heading in table.other_headings:
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _plain(heading)))
        is_focus, is_displacement, is_stage, is_container = (
            any(pattern.fullmatch(word.casefold()) for word in words)
            for pattern in (FOCUS, DISPLACEMENT, STAGE, CONTAINER)
        )
        is_stage = is_stage and (not table.has("x") or "stage" in heading.casefold())
        if is_focus or is_displacement or is_stage or is_container:
            if not any(cells := _cells(table, heading)):
                continue
            column = f"The column '{heading}' of {table.path}"
            rename = "If it is only a note, give it another heading."
            if is_focus:
                raise UserError(
                    f"{column} sets the focus, which activeimg cannot move. Focus by hand or with "
                    f"the microscope's own autofocus, and remove the column. {rename}"
                )
            if is_displacement or is_stage:
                raise UserError(
                    f"{column} would not be followed. Put the whole position in columns x and y, "
                    f"in µm, and remove it. {rename}"
                )
            if len(set(zip(positions, cells, strict=True))) > len(set(positions)):
                raise UserError(
                    f"{column} tells apart rows that have the same stage position, so they would "
                    f"all be imaged in one place. Give each its own x and y. {rename}"
                )
        ignored.append(heading)
    if ignored:
        log.warning("These columns of %s are not used: %s.", table.path, ", ".join(ignored))


def _plain(heading: str) -> str:
    return re.sub("[µμ]", "u", heading)


def _cells(table: Table, heading: str) -> list[str]:
    spelling = r"\W*".join(["", *re.findall(r"[^\W_]", _plain(heading).casefold()), ""])
    required = ("x", "y") if table.has("x") else ("top", "left")
    again = read_table(table.path, required, ["unread"], {"unread": [spelling]})
    return again.text("unread") if again.has("unread") else []  # a long note is no heading
