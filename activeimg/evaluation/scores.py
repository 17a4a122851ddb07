"""Scores of one policy, and paired differences between two."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from activeimg.agents.stopping import StopRule
from activeimg.evaluation.intervals import accuracy_interval, difference_interval
from activeimg.evaluation.outcomes import Outcomes
from activeimg.tasks.base import Task


@dataclass(frozen=True)
class Scored:
    """Full-budget episodes on labelled specimens, with the rule that would stop them early."""

    outcomes: Outcomes
    labels: np.ndarray
    groups: list[str] | None
    stop_rule: StopRule
    task: Task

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
        acquisitions, dose = self.task.acquisitions_by_step, self.task.dose
        return {
            "n": len(self.labels),
            "groups": None if self.groups is None else len(set(self.groups)),
            **self._accuracy(early=False),
            "accuracy_by_step": self.correct_by_step.mean(0).tolist(),
            "acquisitions_by_step": acquisitions.tolist(),
            "pixel_fraction_by_step": self._fractions.mean(0).tolist(),
            "dose_by_step": None if dose is None else (dose * acquisitions).tolist(),
            "early_stop": {
                **self._accuracy(early=True),
                **self._spending(),
                "confidence": self.stop_rule.confidence,
                "cost": self.stop_rule.cost,
            },
        }

    def exit_curve(self, rules: Iterable[StopRule]) -> list[dict[str, Any]]:
        """Accuracy against what is spent, under each of an agent's learned rules."""
        return [
            {"cost": x.stop_rule.cost, "accuracy": float(x.correct(True).mean()), **x._spending()}
            for x in (replace(self, stop_rule=rule) for rule in rules)
        ]

    @property
    def _fractions(self) -> np.ndarray:
        return self.outcomes.samples.astype(float) / self.task.full_samples

    def _spending(self) -> dict[str, float | None]:
        steps, dose = self.stop_steps, self.task.dose
        acquisitions = float(self.task.acquisitions_by_step[steps].mean())
        return {
            "mean_acquisitions": acquisitions,
            "mean_pixel_fraction": float(self._fractions[np.arange(len(steps)), steps].mean()),
            "mean_dose": None if dose is None else dose * acquisitions,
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
