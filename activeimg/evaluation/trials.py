"""One policy over seeds and folds, and the thresholds at which to compare it with another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from activeimg.agents.stopping import ConfidenceStop
from activeimg.evaluation.scores import Scored

THRESHOLDS = np.append(1 - np.geomspace(1, 1e-6, 100), 1).round(7)  # from bold to never stopping
EQUAL_WITHIN = 0.01  # the largest loss of accuracy that an interval may leave open
ROOM = 3  # standard errors

Grid = Sequence[Sequence[Scored]]
"""By seed, then by fold."""


class _Curve(NamedTuple):
    """One fold's N tuning specimens under each of `THRESHOLDS`, as means over the seeds."""

    correct: np.ndarray
    """(thresholds, N)."""
    spent: np.ndarray
    """(thresholds,)."""
    weights: np.ndarray
    """(N,), each specimen's share of the accuracy."""


@dataclass(frozen=True)
class Trials:
    """A policy's episodes on the scored split, and on the data that may choose its threshold."""

    scored: Grid
    tuning: Grid
    balanced: bool
    """Whether accuracy means balanced accuracy."""

    @cached_property
    def pooled(self) -> list[Scored]:
        """One for each seed."""
        return [Scored.pool(folds) for folds in self.scored]

    def correct(self, early: bool = False) -> np.ndarray:
        """(seeds, N), at the full budget or under each run's own stop rule."""
        return np.array([scored.correct(early) for scored in self.pooled])

    def at(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is right and what is spent, (seeds, N), at one of `THRESHOLDS` for each fold."""
        rules = [ConfidenceStop(float(threshold)) for threshold in THRESHOLDS[choices]]
        pooled = [Scored.pool([*map(Scored.under, folds, rules)]) for folds in self.scored]
        return np.array([x.correct(True) for x in pooled]), np.array(
            [x.spent(True) for x in pooled]
        )

    def tuning_accuracy(self) -> float:
        """At the full budget."""
        return float(np.mean([curve.correct[-1] @ curve.weights for curve in self._curves]))

    def cheapest_matching(self, reference: Self) -> tuple[np.ndarray, np.ndarray]:
        """For each fold, the boldest threshold that matches another's full budget in tuning.

        Where it can, it matches with enough room for other specimens to show that too. Returns
        the thresholds' indices, and what each spends.
        """
        choices = []
        for own, other in zip(self._curves, reference._curves, strict=True):
            differences = own.correct - other.correct[-1]
            gain = differences @ own.weights
            error = np.linalg.norm((differences - gain[:, None]) * own.weights, axis=1)
            matches = gain >= -1e-9
            has_room = matches & (gain - ROOM * error >= -EQUAL_WITHIN)
            choices.append([*has_room.nonzero()[0], *matches.nonzero()[0], len(THRESHOLDS) - 1][0])
        spending = [curve.spent[x] for curve, x in zip(self._curves, choices, strict=True)]
        return np.array(choices), np.array(spending)

    def correct_when_spending(self, amounts: np.ndarray) -> np.ndarray:
        """(seeds, N) chances, when each fold mixes two thresholds to spend its amount in tuning."""
        curves = np.array([curve.spent for curve in self._curves])
        above = (curves < amounts[:, None]).sum(1).clip(1, len(THRESHOLDS) - 1)
        shares = [
            np.interp(amount, curve[index - 1 : index + 1], (0, 1))
            for amount, curve, index in zip(amounts, curves, above, strict=True)
        ]
        share = np.repeat(shares, [len(fold.labels) for fold in self.scored[0]])
        return (1 - share) * self.at(above - 1)[0] + share * self.at(above)[0]

    @cached_property
    def _curves(self) -> list[_Curve]:
        return [_curve(seeds, self.balanced) for seeds in zip(*self.tuning, strict=True)]


def _curve(seeds: Sequence[Scored], balanced: bool) -> _Curve:
    stopped = [[x.under(ConfidenceStop(float(level))) for x in seeds] for level in THRESHOLDS]
    labels = seeds[0].labels
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    return _Curve(
        np.array([np.mean([x.correct(True) for x in row], axis=0) for row in stopped]),
        np.array([np.mean([x.spent(True) for x in row]) for row in stopped]),
        weights / weights.sum(),
    )
