"""95% intervals. Where there are patients, they are the unit that is resampled."""

from collections.abc import Sequence

import numpy as np

Z = 1.959964
RESAMPLES = 10_000
MIN_GROUPS = 5
"""Fewer patients than this say too little about the next one to claim a difference."""

Interval = tuple[float, float]


def accuracy_interval(correct: np.ndarray, groups: Sequence[str] | None = None) -> Interval:
    """Wilson's interval for the mean of (N,) flags, widened to the bootstrap over patients."""
    count, accuracy = len(correct), float(correct.mean())
    centre = (accuracy + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * (accuracy * (1 - accuracy) / count + (Z / (2 * count)) ** 2) ** 0.5
    half /= 1 + Z**2 / count
    low, high = min(centre - half, accuracy), max(centre + half, accuracy)
    if groups is not None:
        by_patient = _bootstrap(correct.astype(float), groups)
        low, high = min(low, by_patient[0]), max(high, by_patient[1])
    return max(low, 0.0), min(high, 1.0)


def difference_interval(
    first: np.ndarray, second: np.ndarray, groups: Sequence[str] | None = None
) -> Interval:
    """For the paired difference in accuracy between two (N,) flags on the same specimens.

    It is Agresti and Min's (2005) interval, which stays wide when there are few specimens or
    few disagreements, widened to the bootstrap over patients.
    """
    differences = first.astype(float) - second
    count = len(differences) + 2
    wins, losses = (differences > 0).sum() + 0.5, (differences < 0).sum() + 0.5
    centre = (wins - losses) / count
    half = Z * (wins + losses - (wins - losses) ** 2 / count) ** 0.5 / count
    low, high = centre - half, centre + half
    if groups is not None:
        by_patient = _bootstrap(differences, groups)
        low, high = min(low, by_patient[0]), max(high, by_patient[1])
    return max(float(low), -1.0), min(float(high), 1.0)


def _bootstrap(values: np.ndarray, groups: Sequence[str]) -> Interval:
    """The percentile interval of the mean of `values` when whole groups are drawn again."""
    _, group = np.unique(np.asarray(groups), return_inverse=True)
    totals, sizes = np.bincount(group, weights=values), np.bincount(group)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    means = [totals[drawn].sum() / sizes[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
