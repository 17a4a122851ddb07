"""95% intervals. Where there are patients, they are the unit that varies."""

from collections.abc import Sequence

import numpy as np

Z = 1.959964
RESAMPLES = 10_000

Interval = tuple[float, float]


def accuracy_interval(correct: np.ndarray, groups: Sequence[str] | None = None) -> Interval:
    """Wilson's interval for the mean of (N,) flags, widened for the variation between patients."""
    count, accuracy = len(correct), float(correct.mean())
    centre = (accuracy + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * (accuracy * (1 - accuracy) / count + (Z / (2 * count)) ** 2) ** 0.5
    half /= 1 + Z**2 / count
    low, high = _widen((centre - half, centre + half), correct.astype(float), groups)
    return max(low, 0.0), min(high, 1.0)


def difference_interval(
    first: np.ndarray, second: np.ndarray, groups: Sequence[str] | None = None
) -> Interval:
    """For the paired difference in accuracy between two (N,) flags on the same specimens.

    It is Agresti and Min's (2005) interval, which stays wide when there are few specimens or
    few disagreements, widened for the variation between patients.
    """
    differences = first.astype(float) - second
    count = len(differences) + 2
    wins, losses = (differences > 0).sum() + 0.5, (differences < 0).sum() + 0.5
    centre = (wins - losses) / count
    half = Z * (wins + losses - (wins - losses) ** 2 / count) ** 0.5 / count
    low, high = _widen((centre - half, centre + half), differences, groups)
    return max(low, -1.0), min(high, 1.0)


def _widen(interval: Interval, values: np.ndarray, groups: Sequence[str] | None) -> Interval:
    """Stretch an interval for the mean of `values` over those that treat patients as the unit."""
    ends = [*interval, values.mean()]
    if groups is not None:
        _, group = np.unique(np.asarray(groups), return_inverse=True)
        totals, sizes = np.bincount(group, weights=values), np.bincount(group)
        ends += [*_bootstrap(totals, sizes), *_jackknife(totals, sizes)]
    return float(min(ends)), float(max(ends))


def _bootstrap(totals: np.ndarray, sizes: np.ndarray) -> Interval:
    """The percentile interval when whole patients are drawn again."""
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    means = [totals[drawn].sum() / sizes[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return low, high


def _jackknife(totals: np.ndarray, sizes: np.ndarray) -> Interval:
    """Student's interval from leaving out each patient. With few, the bootstrap is too narrow."""
    from scipy.special import stdtrit

    patients = len(sizes)
    if patients == 1:
        return -np.inf, np.inf
    without_each = (totals.sum() - totals) / (sizes.sum() - sizes)
    half = stdtrit(patients - 1, 0.975) * ((patients - 1) * without_each.var()) ** 0.5
    mean = totals.sum() / sizes.sum()
    return mean - half, mean + half
