"""Confidence intervals, 95% by default, of which each end misses at most about 2.5% of the time.

Values are (N,), one for each specimen, or (S, N) for S training seeds, whose variation is then
covered too. With `strata`, an (N,) array of classes, each class counts equally in the mean.
With `groups`, each specimen's patient, the interval is for new patients.

Every score is a weighted mean of values from 0 to 1, so one bound serves them all.
docs/intervals.md has the method. After any change, run experiments/interval_coverage.py.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri, stdtrit

Interval = tuple[float, float]
Groups = Sequence[str] | np.ndarray | None

TAIL = 0.025
USUAL_CORRELATION = 0.1  # between the errors of one patient's specimens


def mean_of(values: np.ndarray, strata: np.ndarray | None = None) -> float:
    means = _over_seeds(values)
    if strata is None:
        return float(means.mean())
    stratum = _numbered(strata)
    return float((np.bincount(stratum, means) / np.bincount(stratum)).mean())


def accuracy_interval(
    correct: np.ndarray,
    groups: Groups = None,
    strata: np.ndarray | None = None,
    level: float = 0.95,
) -> Interval:
    """For the mean of flags or of shares. For independent flags, it is Clopper and Pearson's."""
    weights, mean = _weights(correct, strata), mean_of(correct, strata)
    tail = (1 - level) / 2
    margins = _Sample(weights, groups, tail).margins(_over_seeds(correct))
    return _around(mean, *np.hypot(margins, _luck(correct, weights, tail)))


def weighted_interval(values: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Interval:
    """For the mean of (N,) flags under (N,) weights, which are positive and sum to one."""
    mean = float(np.average(values, weights=weights))
    return _around(mean, *_Sample(weights, groups).margins(values.astype(float)))


def difference_interval(
    first: np.ndarray,
    second: np.ndarray,
    groups: Groups = None,
    strata: np.ndarray | None = None,
    same_runs: bool = False,
    level: float = 0.95,
) -> Interval:
    """For the paired difference between two sets of flags, or of shares, on the same specimens.

    The difference is the gains less the losses. Each has its own interval, and the two are joined
    as Zou and Donner (2008) do. With `same_runs`, the luck of each seed is in both, and cancels.
    """
    tail, weights = (1 - level) / 2, _weights(first, strata)
    sample, ours, theirs = _Sample(weights, groups, tail), _over_seeds(first), _over_seeds(second)
    gains, losses = (ours - theirs).clip(min=0), (theirs - ours).clip(min=0)
    # Losses are among the first's errors, which say how they may cluster where few are seen.
    # Where those are few too, the errors of both do, or a flawless policy could never win.
    both = max(sample.design_effect(np.minimum(ours, theirs)), sample.usual_effect)
    fewer_gains, more_gains = sample.margins(gains, min(sample.design_effect(theirs), both))
    fewer_losses, more_losses = sample.margins(losses, min(sample.design_effect(ours), both))
    # A positive correlation would narrow the interval, and few patients can show one by chance.
    correlation = min(sample.correlation(gains, losses), 0)
    sampling = [
        math.sqrt(a**2 + b**2 - 2 * correlation * a * b)
        for a, b in ((fewer_gains, more_losses), (more_gains, fewer_losses))
    ]
    if same_runs:
        luck = 2 * _luck((1.0 + first - second) / 2, weights, tail)
    else:
        luck = np.hypot(_luck(first, weights, tail), _luck(second, weights, tail)[::-1])
    below, above = np.hypot(sampling, luck)
    return _around(mean_of(first, strata) - mean_of(second, strata), below, above, lowest=-1)


def auc_and_interval(
    scores: np.ndarray, positive: np.ndarray, groups: Groups = None
) -> tuple[float, Interval]:
    """The area under the ROC curve. Ties count as half."""
    placements = np.empty(len(scores))  # the share of the other class that each is ranked right of
    for members in (positive, ~positive):
        others = np.sort(scores[~members])
        ranks = others.searchsorted(scores[members]) + others.searchsorted(scores[members], "right")
        placements[members] = ranks / (2 * len(others))
    placements[~positive] = 1 - placements[~positive]
    auc = float(placements[positive].mean())
    # Each class's mean placement is the area, and the errors of the two add up (DeLong).
    sample = _Sample(2 * _weights(scores, positive), groups)
    return auc, _around(auc, *sample.margins(placements))


class _Sample:
    """N specimens, each with a weight: how far the mean moves if its value goes from 0 to 1."""

    def __init__(self, weights: np.ndarray, groups: Groups, tail: float = TAIL) -> None:
        self.weights, self.tail = weights, tail
        self.owners = None if groups is None else _numbered(groups)
        self.unit_weights = self._by_unit(weights)
        size = _effective_count(weights) / _effective_count(self.unit_weights)
        self.usual_effect = 1 + USUAL_CORRELATION * (size - 1)

    def margins(self, values: np.ndarray, most_doubt: float = math.inf) -> tuple[float, float]:
        """How far the truth may lie below the mean, and above it.

        `most_doubt` limits the upper side's allowance for clustering that has not been seen.
        """
        return self._below(values, math.inf), self._below(1 - values, most_doubt)

    def correlation(self, first: np.ndarray, second: np.ndarray) -> float:
        """Between the errors of two means."""
        a, b = (self._by_unit(self._residuals(x)) for x in (first, second))
        return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))

    def design_effect(self, values: np.ndarray, most_doubt: float = math.inf) -> float:
        """The factor by which patients may raise the mean's variance (Korn and Graubard 1998).

        It is what the jackknife shows, times a factor for doubt. That is Student's, and only
        patients with an error count towards its degrees of freedom: the others do not show how
        errors cluster.
        """
        if self.owners is None:
            return 1.0
        residuals, units = self._residuals(values), self.unit_weights
        left_out = self._by_unit(residuals) / (1 - units).clip(min=1e-9)
        seen = max(left_out @ left_out / max(residuals @ residuals, 1e-24), 1)
        erring = np.average(self._by_unit(1 - values).clip(max=1), weights=units**2)
        # The second count takes over where a few patients carry nearly all the variance.
        freedom = erring * min(_effective_count(units) - 1, 1.5 * (_effective_count(units**2) - 1))
        doubt = (stdtrit(max(freedom, 0.1), self.tail) / ndtri(self.tail)) ** 2
        return float(seen * min(doubt, most_doubt))

    def _below(self, values: np.ndarray, most_doubt: float) -> float:
        """Clopper and Pearson's lower end is a quantile of the Beta distribution that fits the
        sample and one more error. Here that error has a weight, as in Fay and Feuer (1997).
        """
        weights, units = self.weights, self.unit_weights
        mean, residuals = self._mean(values), self._residuals(values)
        if mean < 1e-12:
            return mean
        variance, extra = residuals @ residuals, weights.max()
        if self.owners is not None:
            effect, shared = self.design_effect(values, most_doubt), self._by_unit(residuals)
            # At the worst, each patient is all right or all wrong.
            worst = max(variance, shared @ shared, mean * (1 - mean) * (units @ units))
            variance = min(variance * effect, worst)
            # Errors come in clumps of about `effect` specimens. Clumps vary, so the next may be
            # twice as far above one, though no larger than a large patient.
            clump = (2 * effect - 1) * (weights @ weights) / weights.sum()
            extra = max(extra, min(clump, np.average(units, weights=units**2)))
        centre = mean / (1 + extra)
        size = mean * (1 + extra - mean) / (variance + centre * mean * extra**2)
        return mean - float(betaincinv(size * centre, size * (1 - centre), self.tail))

    def _mean(self, values: np.ndarray) -> float:
        return min(float(self.weights @ values / self.weights.sum()), 1)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        # From the whole mean. A small class's own would hide errors that it has yet to show.
        return self.weights * (values - self._mean(values))

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        return values if self.owners is None else np.bincount(self.owners, values)


def _luck(values: np.ndarray, weights: np.ndarray, tail: float) -> np.ndarray:
    """Student's margins, below and above, for the mean over seeds.

    They add to other margins in squares. Welch's narrower rule misses too often with few seeds.
    """
    means = np.atleast_2d(values) @ weights
    seeds, mean = len(means), means.mean()
    if np.ptp(means) < 1e-12:
        return np.zeros(2)
    margin = -stdtrit(seeds - 1, tail) * means.std(ddof=1) / seeds**0.5
    # Near 0 or 1, luck has a long tail on one side, which log odds follow.
    ends = expit(logit(mean) + np.array([-margin, margin]) / (mean * (1 - mean)))
    return np.maximum(abs(ends - mean), margin)


def _effective_count(weights: np.ndarray) -> float:
    """Kish's: as many equal weights would give a mean the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _over_seeds(values: np.ndarray) -> np.ndarray:
    return np.atleast_2d(values).mean(0, dtype=float)


def _numbered(names: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1]


def _weights(values: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """(N,), each specimen's share of the mean."""
    stratum = np.zeros(values.shape[-1], int) if strata is None else _numbered(strata)
    sizes = np.bincount(stratum)
    return 1 / (len(sizes) * sizes[stratum])


def _around(mean: float, below: float, above: float, lowest: float = 0) -> Interval:
    return float(max(mean - below, lowest)), float(min(mean + above, 1))
