"""Finite-sample tests of how often something goes wrong, over independent units."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, rel_entr


class Units:
    """Specimens, or the patients that they come from.

    Args:
        owners: Each specimen's patient. Specimens that are their own units have a name each.
    """

    def __init__(self, owners: Sequence[str] | np.ndarray) -> None:
        _, self._index, self._sizes = np.unique(owners, return_inverse=True, return_counts=True)

    def __len__(self) -> int:
        return len(self._sizes)

    def risk(self, failed: np.ndarray) -> float:
        """The mean over units of the share of a unit's specimens that failed, from (N,) flags."""
        return float(np.mean(np.bincount(self._index, failed) / self._sizes))

    def p_value(self, failed: np.ndarray, limit: float) -> float:
        """Against the hypothesis that the risk of new units is `limit` or more.

        Units of one specimen have an exact binomial tail. Larger ones have the smaller of
        Hoeffding's and Bentkus's bounds, which hold for any shares (Angelopoulos et al. 2021).
        """
        if not len(self) or (risk := self.risk(failed)) >= limit:
            return 1.0
        tail = bdtr(math.ceil(round(len(self) * risk, 9)), len(self), limit)
        if self._sizes.max() == 1:
            return float(tail)
        divergence = rel_entr(risk, limit) + rel_entr(1 - risk, 1 - limit)
        return float(min(math.exp(-len(self) * divergence), math.e * tail))

    def shows(self, failed: np.ndarray, limit: float, level: float) -> bool:
        """Whether the risk is below `limit`, with confidence `level`."""
        return self.p_value(failed, limit) <= 1 - level

    def bound(self, failed: np.ndarray, level: float) -> float:
        """The lowest limit that `shows` accepts, or 1."""
        low, high = 0.0, 1.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (low, middle) if self.shows(failed, middle, level) else (middle, high)
        return high


def units_needed(limit: float, level: float) -> int:
    """The fewest units that can show a risk below `limit`. None of them may fail."""
    return math.ceil(math.log1p(-level) / math.log1p(-limit))
