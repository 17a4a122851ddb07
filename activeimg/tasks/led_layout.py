"""From the `leds` settings to positions. Importing this module does not import torch."""

from pathlib import Path

import numpy as np

from activeimg.data import Preprocessing, read_table
from activeimg.errors import UserError
from activeimg.optics.geometry import (
    LedArray,
    direction_sines,
    grid_positions,
    looks_bright_field,
    ring_positions,
)
from activeimg.optics.pupil_edge import may_cross
from activeimg.tasks.led_settings import LedsConfig
from activeimg.tasks.settings import TaskConfig

MM_PER_UNIT = {None: 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}


def read_positions(path: str | Path) -> list[list[float]]:
    """Rows of x, y and perhaps z in mm, from a table that has one for each LED, in order."""
    table = read_table(path, ("x", "y"), ("z",))
    columns = []
    for name in filter(table.has, "xyz"):
        if (unit := table.unit(name)) not in MM_PER_UNIT:
            raise UserError(f"{path} gives {name} in {unit}. Give the LEDs' positions in mm.")
        columns.append(np.multiply(table.numbers(name), MM_PER_UNIT[unit]))
    if len(columns) == 3 and columns[2].min() <= 0:
        raise UserError(f"z in {path} must be each LED's distance from the specimen, above zero.")
    return np.transpose(columns).tolist()


def positions_mm(leds: LedsConfig) -> np.ndarray | None:
    """(P, 3) relative to the specimen, or None where they are not known."""
    points: np.ndarray | tuple[tuple[float, ...], ...]
    match leds.layout:
        case "grid":
            points = grid_positions(leds.rows, leds.columns, leds.pitch_mm, leds.order)
        case "rings":
            points = ring_positions(leds.ring_counts, leds.ring_radii_mm)
        case "table":
            points = leds.positions_mm
        case None:
            return None
    return np.array([(*point, leds.height_mm)[:3] for point in points]) + np.append(
        leds.offset_mm, 0
    )


def led_positions_mm(config: TaskConfig) -> np.ndarray | None:
    """(L, 3), as `positions_mm` with a row for each colour of a position."""
    positions = positions_mm(config.leds)
    return None if positions is None else np.tile(positions, (config.led_colours, 1))


def simulated_array(config: TaskConfig) -> LedArray:
    positions, na = positions_mm(config.leds), config.optics.na
    if positions is None or na is None or config.optics.pixel_um is None:
        raise UserError(
            f"Simulating LED images from {config.data.source} data needs leds.layout, optics.na "
            "and optics.pixel_um. Set them, or use the led-stacks preset for measured stacks."
        )
    return planned_array(config, 0)


def crossing_leds(config: TaskConfig) -> np.ndarray:
    """(L,) bool, the simulated LEDs that a shift within the tolerance may take in or out."""
    positions, na = led_positions_mm(config), config.optics.na
    assert positions is not None and na is not None
    return may_cross(positions, na, config.tolerance.led_shift_mm)


def planned_array(config: TaskConfig, usual_count: int) -> LedArray:
    """The LEDs of the settings alone, or so many if there is no geometry.

    Without it, or without the objective's NA, all of them count as bright field.
    """
    positions, na, count = (
        positions_mm(config.leds),
        config.optics.na,
        config.led_count or usual_count,
    )
    colours = np.arange(count) * config.led_colours // count
    if positions is None:
        return LedArray(None, colours, np.ones(count, dtype=bool))
    sines = np.tile(direction_sines(positions), (config.led_colours, 1))
    return LedArray(sines, colours, np.linalg.norm(sines, axis=1) <= (na or 1))


def measured_array(
    config: TaskConfig, preprocessing: Preprocessing, brightness: np.ndarray
) -> LedArray:
    """The LEDs of the frames that are kept, given each one's mean `brightness`, (L,).

    The geometry may describe those frames, or all that the files hold.
    """
    kept = np.array(preprocessing.kept_frames)
    stored, expected = len(kept) + len(preprocessing.dropped_frames), config.led_count
    if expected == len(kept):
        kept, stored = np.arange(len(kept)), len(kept)
    elif expected not in (None, stored):
        raise UserError(
            f"The stacks in {config.data.path or 'the data'} have {len(kept)} frames, but the "
            f"leds settings describe {expected} LEDs. Correct one of them."
        )
    if stored % config.led_colours:
        raise UserError(
            f"The {stored} frames of a stack cannot be parted evenly among the "
            f"{config.led_colours} colours of leds.wavelengths_nm."
        )
    colours, places = np.divmod(kept, stored // config.led_colours)
    positions = positions_mm(config.leds)
    sines = None if positions is None else direction_sines(positions)[places]
    if sines is not None and config.optics.na is not None:
        return LedArray(sines, colours, np.linalg.norm(sines, axis=1) <= config.optics.na)
    return LedArray(sines, colours, looks_bright_field(brightness, colours))
