"""Where the LEDs are. A position is (x, y) in mm: x along a frame's columns, y along its rows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

BRIGHT_FIELD_SHARE = 0.3  # of the brightest LED of its colour
SAME_DIRECTION = 0.1  # of the smallest spacing between LEDs


def grid_positions(
    rows: int, columns: int, pitch_mm: float, order: Literal["raster", "spiral"] = "raster"
) -> np.ndarray:
    """(rows × columns, 2) about the axis: row by row, or outwards from the centre, x+ first."""
    if order == "raster":
        steps = [(x, y) for y in range(rows) for x in range(columns)]
    else:
        spiral = _spiral((columns - 1) // 2, (rows - 1) // 2)
        inside = ((x, y) for x, y in spiral if 0 <= x < columns and 0 <= y < rows)
        steps = list(itertools.islice(inside, rows * columns))
    return pitch_mm * (np.array(steps) - [(columns - 1) / 2, (rows - 1) / 2])


def ring_positions(counts: Sequence[int], radii_mm: Sequence[float]) -> np.ndarray:
    """(sum(counts), 2), ring by ring. Each starts on the x axis and turns towards y."""
    rings = zip(counts, radii_mm, strict=True)
    points = np.concatenate([r * np.exp(2j * np.pi * np.arange(n) / n) for n, r in rings])
    return np.stack([points.real, points.imag], axis=1)


def direction_sines(positions_mm: np.ndarray) -> np.ndarray:
    """(P, 2) illumination NA in x and y, from (P, 3) positions relative to the specimen."""
    return positions_mm[:, :2] / np.linalg.norm(positions_mm, axis=1, keepdims=True)


def looks_bright_field(brightness: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(L,) bool, judged by the light (L,) that each LED gives the camera."""
    brightest = np.array([brightness[colours == colour].max() for colour in colours])
    return brightness > BRIGHT_FIELD_SHARE * brightest


def orientation(mirror: bool, rotation_deg: float) -> np.ndarray:
    """The 2×2 map that reverses x if asked, and then turns from x towards y."""
    cos, sin = np.cos(np.radians(rotation_deg)), np.sin(np.radians(rotation_deg))
    return np.array([[cos, -sin], [sin, cos]]) * [-1 if mirror else 1, 1]


@dataclass(frozen=True)
class LedArray:
    """The L lights that a pattern sets apart. Each colour of a position counts as one."""

    sines: np.ndarray | None
    """(L, 2), as from `direction_sines`. None where the positions are not known."""
    colours: np.ndarray
    """(L,) indices into the wavelengths."""
    bright_field: np.ndarray
    """(L,) bool, true where the unscattered light enters the objective."""

    def __len__(self) -> int:
        return len(self.colours)

    def permutation(self, matrix: np.ndarray) -> np.ndarray | None:
        """(L,), the LED at each one's position after a 2×2 map, or None if one has no partner."""
        if self.sines is None:
            return None
        other_colour = np.where(self.colours[:, None] != self.colours, np.inf, 0)
        spacing = np.linalg.norm(self.sines[:, None] - self.sines, axis=2) + other_colour
        np.fill_diagonal(spacing, np.inf)
        moved = self.sines @ matrix.T
        distance = np.linalg.norm(moved[:, None] - self.sines, axis=2) + other_colour
        if distance.min(axis=1).max() > SAME_DIRECTION * min(spacing.min(), 1):
            return None
        return distance.argmin(axis=1)


def _spiral(x: int, y: int) -> Iterator[tuple[int, int]]:
    yield x, y
    for turn, (dx, dy) in enumerate(itertools.cycle([(1, 0), (0, 1), (-1, 0), (0, -1)])):
        for _ in range(turn // 2 + 1):
            x, y = x + dx, y + dy
            yield x, y
