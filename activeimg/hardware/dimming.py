"""Whole-numbered levels that keep a pattern's shares within a light source's current limit."""

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.protocol import Lighting

PEAKS_TRIED = 128
# Shares of a pattern's light that rounding gives to the wrong lights
NEGLIGIBLE = 0.001
MOST_MISPLACED = 0.05


def whole_levels(wanted: np.ndarray, lighting: Lighting) -> np.ndarray:
    """(lights,) levels in proportion to `wanted`, and as bright as it if the source allows that.

    Dimming coarsens the rounding, so up to half of the light is given up for truer shares.
    """
    levels, limit = np.rint(wanted).astype(np.int64), lighting.max_total_level
    if limit is None or levels.sum() <= limit:
        return levels
    lit = np.flatnonzero(wanted)
    shares = wanted[lit] / wanted.sum()
    highest = min(np.ceil(limit * shares.max()), levels.max())
    peaks = np.unique(np.rint(np.linspace(max(highest // 2, 1), highest, PEAKS_TRIED)))
    trials = np.rint(peaks[:, None] * (shares / shares.max()))  # (peaks, lit), the dimmest first
    totals = trials.sum(axis=1)
    misplaced = np.abs(trials / totals[:, None] - shares).sum(axis=1) / 2
    misplaced[totals > limit] = np.inf
    good = np.flatnonzero(misplaced <= min(misplaced.min() + NEGLIGIBLE, MOST_MISPLACED))
    if not len(good):
        raise UserError(
            f"A pattern of {len(lit)} lights cannot be dimmed to the light source's current limit, "
            f"which lets their levels add up to {limit}. Use fewer LEDs."
        )
    levels[lit] = trials[good[-1]]
    return levels
