"""Scores of one policy, and paired differences between two."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from activeimg.agents.stopping import ConfidenceStop
from activeimg.evaluation.intervals import accuracy_interval, difference_interval
from activeimg.evaluation.outcomes import Outcomes


@dataclass(frozen=True)
class Scored:
    """Full-budget episodes on labelled specimens, with the rule that would stop them early."""

    outcomes: Outcomes
    labels: np.ndarray
    groups: list[str] | None
    stop_rule: ConfidenceStop
    field_size: tuple[int, int]

    @property
    def correct_by_step(self) -> np.ndarray:
        """(N, K) bool."""
        return self.outcomes.probabilities.argmax(2) == self.labels[:, None]

    @property
    def stop_steps(self) -> np.ndarray:
        return self.outcomes.stop_steps(self.stop_rule)

    def correct(self, early: bool = False) -> np.ndarray:
        """(N,) bool, at the full budget or when stopping early."""
        return self.correct_by_step[np.arange(len(self.labels)), self.stop_steps if early else -1]

    def summary(self) -> dict[str, Any]:
        """The scores, as plain values."""
        stop_steps = self.stop_steps
        fractions = self.outcomes.samples.astype(float) / math.prod(self.field_size)
        return {
            "n": len(self.labels),
            "groups": None if self.groups is None else len(set(self.groups)),
            **self._accuracy(early=False),
            "accuracy_by_step": self.correct_by_step.mean(0).tolist(),
            "pixel_fraction_by_step": fractions.mean(0).tolist(),
            "early_stop": {
                **self._accuracy(early=True),
                "mean_acquisitions": float(stop_steps.mean() + 1),
                "mean_pixel_fraction": float(
                    fractions[np.arange(len(fractions)), stop_steps].mean()
                ),
                "confidence": self.stop_rule.confidence,
            },
        }

    def _accuracy(self, early: bool) -> dict[str, Any]:
        correct = self.correct(early)
        interval = accuracy_interval(correct, self.groups)
        return {"accuracy": float(correct.mean()), "accuracy_ci": list(interval)}


def paired_difference(
    first: np.ndarray, second: np.ndarray, groups: list[str] | None
) -> dict[str, Any]:
    """The accuracy of `first` less that of `second`, from (N,) flags on the same specimens."""
    low, high = difference_interval(first, second, groups)
    return {
        "difference": float(first.mean() - second.mean()),
        "ci": [low, high],
        "clear": low > 0 or high < 0,
    }
