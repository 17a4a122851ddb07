"""One policy over seeds and folds, as saved and when it is held to another's spending."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from activeimg.agents.stopping import ConfidenceStop, StopRule
from activeimg.evaluation.held_out import Evaluation
from activeimg.evaluation.intervals import mean_of
from activeimg.evaluation.scores import Scored
from activeimg.runs.split_record import SplitRecord

THRESHOLDS = np.append(1 - np.geomspace(1, 1e-6, 100), 1).round(7)  # from at once to never

Grid = Sequence[Sequence[Scored]]
"""By seed, then by fold."""


@dataclass(frozen=True)
class Trials:
    """A policy's episodes on the scored split, and what is known of its training.

    Attributes:
        tuning_accuracy: Balanced, at the full budget, on other specimens than the scored ones.
        episodes: How many it was trained on.
        exits: Its learned stop rules, if it has any.
        halved: The same policy after half the training, where that has been tried.
    """

    scored: Grid
    tuning_accuracy: float = 0.0
    episodes: int = 0
    exits: Sequence[StopRule] = ()
    halved: "Trials | None" = None

    @classmethod
    def of(cls, grid: Sequence[Sequence[Evaluation]], tuning_splits: Sequence[str] = ()) -> Self:
        tuned = [x.rescored(tuning_splits) for folds in grid for x in folds if tuning_splits]
        run = grid[0][0].run
        settings, exits = run.config.training, run.agent.exit_policy
        trained_on = SplitRecord.read(run.folder.split).specimens["train"].values()
        return cls(
            [[evaluation.scored for evaluation in folds] for folds in grid],
            float(np.mean([mean_of(x.correct(), x.labels) for x in tuned] or 0)),
            settings.episodes_on(sum(map(len, trained_on))),
            list(exits.rules.values()) if exits else (),
        )

    @cached_property
    def pooled(self) -> list[Scored]:
        """One for each seed."""
        return [Scored.pool(folds) for folds in self.scored]

    def correct(self, early: bool = False) -> np.ndarray:
        """(seeds, N), at the full budget or under each run's own stop rule."""
        return np.array([scored.correct(early) for scored in self.pooled])

    def spent(self, early: bool = False) -> np.ndarray:
        """(seeds, N), likewise."""
        return np.array([scored.spent(early) for scored in self.pooled])

    def correct_at_cost_of(self, other: Self) -> np.ndarray:
        """(seeds, N) chances, when each run spends as much as the other's does as saved."""
        by_seed = zip(self.scored, other.scored, strict=True)
        return np.array([np.concatenate([*map(self._held_to, *folds)]) for folds in by_seed])

    def _held_to(self, own: Scored, other: Scored) -> np.ndarray:
        """Mix the two nearest rules of the other's kind. No label has a say in which they are."""
        if other.stop_rule.cost is not None and self.exits:
            rules = [ConfidenceStop(0), *self.exits, ConfidenceStop(1)]
        else:
            thresholds = [*THRESHOLDS.tolist(), other.stop_rule.confidence or 0]
            rules = [*map(ConfidenceStop, thresholds)]
        stopped = sorted(map(own.under, rules), key=lambda x: x.spent(True).mean())
        spending = [x.spent(True).mean() for x in stopped]
        place = np.interp(other.spent(True).mean(), spending, range(len(stopped)))
        below, above = stopped[int(place)], stopped[int(np.ceil(place))]
        return (1 - place % 1) * below.correct(True) + place % 1 * above.correct(True)
