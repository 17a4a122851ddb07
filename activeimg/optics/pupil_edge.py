"""Which LEDs a shifted array puts inside the pupil, and which shifts would explain those seen.

Positions are (L, 3) in mm from the specimen. A shift moves them all, along x, y and the axis.
"""

import itertools
import math

import numpy as np

ROUNDING_MM = 1e-4
FINEST_MM = 0.005
MAX_CELLS = 20_000


def outside_mm(positions: np.ndarray, na: float) -> np.ndarray:
    """(...), how far to the side of the objective's cone each lies. Bright field is below zero."""
    return np.hypot(positions[..., 0], positions[..., 1]) - positions[..., 2] * _slope(na)


def may_cross(positions: np.ndarray, na: float, shift_mm: float) -> np.ndarray:
    """(L,) bool, the LEDs that so much shift on each axis may move across the pupil's edge."""
    return np.abs(outside_mm(positions, na)) < _reach(np.full(3, shift_mm), na)


def possible_shifts(
    bright: np.ndarray, dark: np.ndarray, na: float, limits_mm: np.ndarray
) -> np.ndarray | None:
    """The shifts that put the positions `bright` inside the pupil and `dark` outside it.

    The box of ± `limits_mm` (3,) is halved again and again. A cell is dropped only if no shift
    in it fits, so the true shift is never lost.

    Returns the (N, 2, 3) lowest and highest corners of the cells left, or None if there are none.
    """
    centres, half = np.zeros((1, 3)), np.array(limits_mm, dtype=float)
    while True:
        slack = _reach(half, na) + ROUNDING_MM
        for side, positions in ((1, bright), (-1, dark)):
            for position in positions:
                centres = centres[side * outside_mm(position + centres, na) <= slack]
        if not len(centres):
            return None
        if half.max() <= FINEST_MM or len(centres) > MAX_CELLS:
            return np.stack([centres - half, centres + half], axis=1)
        is_halved = half > half.max() / 2
        half = np.where(is_halved, half / 2, half)
        sides = itertools.product(*((-1, 1) if x else (0,) for x in is_halved))
        centres = (centres[:, None] + half * np.array(list(sides))).reshape(-1, 3)


def _reach(half: np.ndarray, na: float) -> float:
    """The most that a shift of ± `half` (3,) changes `outside_mm`."""
    return math.hypot(half[0], half[1]) + half[2] * _slope(na)


def _slope(na: float) -> float:
    return na / math.sqrt(1 - na**2)
