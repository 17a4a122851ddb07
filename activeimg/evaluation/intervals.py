"""95% intervals. Where there are patients, they are the unit that varies.

Values are (N,), one for each specimen, or (S, N) for S training seeds, whose variation is then
covered too. With `strata`, an (N,) array of classes, each class counts equally in the mean.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtrit

Z = 1.959964
RESAMPLES = 10_000
MAX_RESAMPLED = 500  # patients. With more, the bootstrap adds nothing to the jackknife

Interval = tuple[float, float]
Groups = Sequence[str] | None


def mean_of(values: np.ndarray, strata: np.ndarray | None = None) -> float:
    return float(_by_stratum(np.atleast_2d(values).mean(0), strata)[0].mean())


def accuracy_interval(
    correct: np.ndarray, groups: Groups = None, strata: np.ndarray | None = None
) -> Interval:
    """Wilson's interval for the mean of flags. Those of the classes are joined as Newcombe does."""
    values = np.atleast_2d(correct).mean(0)
    share, count = _by_stratum(values, strata)
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * (share * (1 - share) / count + (Z / (2 * count)) ** 2) ** 0.5 / (1 + Z**2 / count)
    below, above = (np.linalg.norm(centre + x - share) / len(share) for x in (-half, half))
    interval = _widen((share.mean() - below, share.mean() + above), values, groups, strata)
    return _within(_cover_seeds(interval, mean_of(values, strata), [correct], strata), 0, 1)


def difference_interval(
    first: np.ndarray,
    second: np.ndarray,
    groups: Groups = None,
    strata: np.ndarray | None = None,
    same_runs: bool = False,
    level: float = 0.95,
) -> Interval:
    """For the paired difference between two sets of flags, or of shares, on the same specimens.

    It is Agresti and Min's (2005) interval, which stays wide when there are few specimens or
    few disagreements. With `same_runs`, the luck of each seed is in both, and cancels.
    """
    differences = np.atleast_2d(first).mean(0) - np.atleast_2d(second).mean(0)
    mean, count = _by_stratum(differences, strata)
    square = _by_stratum(differences**2, strata)[0]
    added = min(0.5, 1 / len(count))  # imagined specimens, for each of a class's four outcomes
    total = count + 4 * added
    centre = mean * count / total
    variance = ((square * count + 2 * added) / total - centre**2) / total
    top = (1 + level) / 2
    half = ndtri(top) * variance.sum() ** 0.5 / len(count)
    interval = _widen(
        (centre.mean() - half, centre.mean() + half), differences, groups, strata, top
    )
    varying = [first.astype(float) - second] if same_runs else [first, second]
    return _within(_cover_seeds(interval, mean.mean(), varying, strata, top), -1, 1)


def auc_and_interval(
    scores: np.ndarray, positive: np.ndarray, groups: Groups = None
) -> tuple[float, Interval]:
    """The area under the ROC curve, with Newcombe's (2006) score interval, which is never empty."""
    placements = np.empty(len(scores))  # the share of the other class that each is ranked right of
    for members in (positive, ~positive):
        others = np.sort(scores[~members])
        ranks = others.searchsorted(scores[members]) + others.searchsorted(scores[members], "right")
        placements[members] = ranks / (2 * len(others))
    placements[~positive] = 1 - placements[~positive]
    auc = float(placements[positive].mean())

    area = np.append(np.linspace(0, 1, 10_001), auc)
    shape = 1 + (len(scores) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    variance = area * (1 - area) * shape / (positive.sum() * (~positive).sum())
    plausible = area[(area - auc) ** 2 <= Z**2 * variance]
    # To first order, the area varies as the balanced mean of these values does (DeLong).
    interval = _widen((plausible.min(), plausible.max()), 2 * placements - auc, groups, positive)
    return auc, _within(interval, 0, 1)


def _numbered(names: Sequence[str] | np.ndarray | None, count: int) -> np.ndarray:
    return np.zeros(count, int) if names is None else np.unique(names, return_inverse=True)[1]


def _by_stratum(values: np.ndarray, strata: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the size of each."""
    stratum = _numbered(strata, len(values))
    sizes = np.bincount(stratum)
    return np.bincount(stratum, weights=values) / sizes, sizes


def _within(interval: Interval, lowest: float, highest: float) -> Interval:
    return float(max(interval[0], lowest)), float(min(interval[1], highest))


def _widen(
    interval: Interval,
    values: np.ndarray,
    groups: Groups,
    strata: np.ndarray | None,
    top: float = 0.975,
) -> Interval:
    """Stretch an interval for the mean of `values` over those that treat patients as the unit."""
    ends = [*interval, mean_of(values, strata)]
    if groups is not None:
        cell = _numbered(groups, len(values)), _numbered(strata, len(values))
        totals, sizes = np.zeros((2, cell[0].max() + 1, cell[1].max() + 1))  # (patients, strata)
        np.add.at(totals, cell, values)
        np.add.at(sizes, cell, 1)
        if np.count_nonzero(sizes, axis=0).min() == 1:  # one patient says nothing of the next
            return -np.inf, np.inf
        ends += _jackknife(totals, sizes, top)
        ends += _bootstrap(totals, sizes, top) if len(sizes) <= MAX_RESAMPLED else ()
    return min(ends), max(ends)


@lru_cache(maxsize=4)
def _draws(patients: int, resamples: int) -> np.ndarray:
    """(resamples, patients), how often each is drawn."""
    shares = np.full(patients, 1 / patients)
    return np.random.default_rng(0).multinomial(patients, shares, resamples).astype(float)


def _bootstrap(totals: np.ndarray, sizes: np.ndarray, top: float) -> Interval:
    """The percentile interval when whole patients are drawn again."""
    draws = _draws(len(sizes), RESAMPLES)
    drawn = draws @ sizes
    means = (draws @ totals / drawn.clip(min=1)).sum(1) / np.count_nonzero(drawn, axis=1)
    low, high = np.quantile(means, [1 - top, top])
    return low, high


def _jackknife(totals: np.ndarray, sizes: np.ndarray, top: float) -> Interval:
    """Student's interval from leaving out each patient. With few, the bootstrap is too narrow."""
    without_each = ((totals.sum(0) - totals) / (sizes.sum(0) - sizes)).mean(1)
    fewest = np.count_nonzero(sizes, axis=0).min()  # the patients who have the rarest class
    half = stdtrit(fewest - 1, top) * ((len(sizes) - 1) * without_each.var()) ** 0.5
    mean = (totals.sum(0) / sizes.sum(0)).mean()
    return mean - half, mean + half


def _cover_seeds(
    interval: Interval,
    mean: float,
    policies: Sequence[np.ndarray],
    strata: np.ndarray | None,
    top: float = 0.975,
) -> Interval:
    """Add the variance between each policy's seeds, with Welch's degrees of freedom."""
    by_seed = [[mean_of(row, strata) for row in np.atleast_2d(x)] for x in policies]
    spreads = [(np.var(x, ddof=1) / len(x), len(x) - 1) for x in by_seed if np.ptp(x) > 0]
    if not spreads or np.isinf(interval).any():
        return interval
    variance = ((np.array(interval) - mean) / ndtri(top)) ** 2 + sum(
        spread for spread, _ in spreads
    )
    freedom = variance**2 / sum(spread**2 / degrees for spread, degrees in spreads)
    below, above = stdtrit(freedom, top) * variance**0.5
    return mean - below, mean + above
