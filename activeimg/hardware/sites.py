"""Where the specimens are."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from activeimg.data import read_table
from activeimg.errors import UserError
from activeimg.hardware.guard import Position
from activeimg.hardware.pixels import Box
from activeimg.hardware.unread_columns import check_unread_columns
from activeimg.hardware.user_code import failing_as

UM_PER_UNIT = {None: 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "mm": 1e3, "nm": 1e-3}
MAX_BOXES = 10_000

Detector = Callable[[np.ndarray], Iterable[Any]]
"""A frame (H, W) or (H, W, 3) of raw counts → (top, left, height, width) for each specimen."""


class Site(NamedTuple):
    """A specimen, or with a detector a field to search for them."""

    name: str
    position: Position | None = None
    """None leaves the stage where it is."""
    box: Box | None = None
    """In camera pixels."""
    label: str | None = None


def read_sites(path: str | Path) -> list[Site]:
    """From a table of x and y, or of boxes, or of both, with an optional name and label."""
    extras = ("name", "label")
    try:
        table = read_table(path, ("x", "y"), (*Box._fields, *extras))
    except UserError as no_positions:
        try:
            table = read_table(path, Box._fields, ("x", "y", *extras))
        except UserError:
            raise no_positions from None
    for group in (("x", "y"), Box._fields):
        if len({table.has(column) for column in group}) > 1:
            raise UserError(f"{path} has only some of the columns {', '.join(group)}. Give all.")
    positions: list[Any] = [None] * len(table)
    boxes: list[Any] = [None] * len(table)
    if table.has("x"):
        if unknown := {table.unit("x"), table.unit("y")} - set(UM_PER_UNIT):
            raise UserError(f"{path} gives positions in {unknown.pop()}. Use µm or mm.")
        x, y = (np.multiply(table.numbers(n), UM_PER_UNIT[table.unit(n)]).tolist() for n in "xy")
        positions = list(zip(x, y, strict=True))
    if table.has("top"):
        if unknown := {table.unit(n) for n in Box._fields} - {None, "px", "pixel", "pixels"}:
            raise UserError(f"{path} gives boxes in {unknown.pop()}. Use camera pixels.")
        rows = zip(table.lines, *map(table.numbers, Box._fields), strict=True)
        boxes = [_box(row, f"Line {line} of {path}") for line, *row in rows]
    check_unread_columns(table, positions)
    names, labels = (table.text(n) if table.has(n) else [""] * len(table) for n in extras)
    return [
        Site(name or f"row{row}", position, box, label or None)
        for row, (name, position, box, label) in enumerate(
            zip(names, positions, boxes, labels, strict=True), start=1
        )
    ]


def checked_site(site: Site) -> Site:
    """One that a program made, with its numbers as plain values."""
    if not isinstance(site, Site) or (
        site.position is not None and np.shape(site.position) != (2,)
    ):
        raise UserError(f"positions holds {site!r}. Give each as activeimg.Site(name, (x, y)).")
    position = None if site.position is None else (float(site.position[0]), float(site.position[1]))
    box = None if site.box is None else _box(site.box, str(site.name))
    return Site(str(site.name), position, box, None if site.label is None else str(site.label))


def detect(detector: Detector, counts: np.ndarray) -> list[Box]:
    """Ask the user's function about a (C, H, W) frame."""
    frame = np.squeeze(counts.transpose(1, 2, 0).copy(), () if len(counts) > 1 else 2)
    with failing_as("The detector failed", "Correct it, and continue with --resume."):
        found = detector(frame)
        if not isinstance(found, Iterable):
            raise UserError(f"The detector returned {found!r}. Return a list of boxes.")
        boxes = [_box(box, "The detector") for box in islice(found, MAX_BOXES + 1)]
    if len(boxes) > MAX_BOXES:
        raise UserError(f"The detector found more than the limit of {MAX_BOXES:,} in one field.")
    return boxes


def _box(values: Any, origin: str) -> Box:
    try:
        box = Box(*(round(float(value)) for value in values))
    except (TypeError, ValueError, OverflowError):
        box = None
    if box is None or min(box.height, box.width) < 1:
        raise UserError(f"{origin} gives the box {values}. Give its top, left, height and width.")
    return box
