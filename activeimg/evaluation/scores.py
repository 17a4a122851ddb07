"""Scores of one policy, and paired differences between two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from activeimg.agents.stopping import StopRule
from activeimg.evaluation.intervals import Groups, accuracy_interval, difference_interval, mean_of
from activeimg.evaluation.outcomes import Outcomes
from activeimg.tasks.base import Task

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Scored:
    """Full-budget episodes on labelled specimens, with the rule that would stop them early."""

    outcomes: Outcomes
    labels: np.ndarray
    groups: list[str] | None
    stop_rule: StopRule
    task: Task
    folds: tuple["Scored", ...] = ()
    """The parts that these were pooled from. Each stops by its own rule."""

    @classmethod
    def pool(cls, folds: Sequence[Self]) -> Self:
        first = folds[0]
        return replace(
            first,
            outcomes=Outcomes.join([fold.outcomes for fold in folds]),
            labels=np.concatenate([fold.labels for fold in folds]),
            groups=first.groups and [group for fold in folds for group in fold.groups or ()],
            folds=tuple(folds),
        )

    def under(self, rule: StopRule) -> Self:
        """The same episodes, stopped by another rule."""
        return replace(self, stop_rule=rule, folds=())

    @property
    def correct_by_step(self) -> np.ndarray:
        """(N, K) bool."""
        return self.outcomes.answers == self.labels[:, None]

    @cached_property
    def stop_steps(self) -> np.ndarray:
        if self.folds:
            return np.concatenate([fold.stop_steps for fold in self.folds])
        return self.outcomes.stop_steps(self.stop_rule)

    def beliefs(self, early: bool = False) -> np.ndarray:
        """(N, classes), at the full budget or when stopping early."""
        return self._at_end(self.outcomes.probabilities, early)

    def answers(self, early: bool = False) -> np.ndarray:
        """(N,) classes."""
        return self._at_end(self.outcomes.answers, early)

    def confidences(self, early: bool = False) -> np.ndarray:
        """(N,), the stated chance that each answer is right."""
        return self._at_end(self.outcomes.confidences, early)

    def correct(self, early: bool = False) -> np.ndarray:
        """(N,) bool."""
        return self.answers(early) == self.labels

    def spent(self, early: bool = False) -> np.ndarray:
        """(N,) seconds where the settings give them, or else acquisitions."""
        seconds = self._seconds
        return self._at_end(self._acquisitions if seconds is None else seconds, early)

    def acquiring_costs(self, early: bool = False) -> np.ndarray:
        """(N,), the reward's price for what each episode acquired."""
        settings, acquisitions = self.task.config, self._at_end(self._acquisitions, early)
        return settings.reward.cost * acquisitions + settings.seconds.price * self.spent(early)

    def summary(self) -> dict[str, Any]:
        """The scores, as plain values."""
        acquisitions, dose, seconds = self.task.acquisitions_by_step, self.task.dose, self._seconds
        return {
            "n": len(self.labels),
            "groups": None if self.groups is None else len(set(self.groups)),
            "classes": list(self.task.summary.classes),
            **self._accuracy(early=False),
            "accuracy_by_step": self.correct_by_step.mean(0).tolist(),
            "acquisitions_by_step": acquisitions.tolist(),
            "pixel_fraction_by_step": self._fractions.mean(0).tolist(),
            "dose_by_step": None if dose is None else (dose * acquisitions).tolist(),
            "seconds_by_step": None if seconds is None else seconds.mean(0).tolist(),
            "full_frame_seconds": None if seconds is None else self.task.full_frame_seconds,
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
            for x in map(self.under, rules)
        ]

    def _at_end(self, by_step: np.ndarray, early: bool) -> np.ndarray:
        return by_step[np.arange(len(by_step)), self.stop_steps if early else -1]

    @property
    def _acquisitions(self) -> np.ndarray:
        return np.broadcast_to(self.task.acquisitions_by_step, self.outcomes.samples.shape)

    @property
    def _fractions(self) -> np.ndarray:
        return self.outcomes.samples.astype(float) / self.task.full_samples

    @property
    def _seconds(self) -> np.ndarray | None:
        if not self.task.config.seconds.given:
            return None
        return self.task.seconds_by_step(self.outcomes.actions, self.outcomes.samples)

    def _spending(self) -> dict[str, float | None]:
        acquisitions, dose = float(self._at_end(self._acquisitions, True).mean()), self.task.dose
        return {
            "mean_acquisitions": acquisitions,
            "mean_pixel_fraction": float(self._at_end(self._fractions, True).mean()),
            "mean_dose": None if dose is None else dose * acquisitions,
            "mean_seconds": None if self._seconds is None else float(self.spent(True).mean()),
        }

    def _accuracy(self, early: bool) -> dict[str, Any]:
        correct, faults = self.correct(early), self.outcomes.unreadable
        confusion = np.zeros((len(self.task.summary.classes),) * 2, int)
        np.add.at(confusion, (self.labels, self.answers(early)), 1)
        return {
            **accuracies(correct, self.labels, self.groups),
            "confusion": confusion.tolist(),
            "calibration_error": calibration_error(self.confidences(early), correct),
            "unreadable": 0 if faults is None else int(self._at_end(faults > 0, early).sum()),
        }


def accuracies(correct: np.ndarray, labels: np.ndarray, groups: Groups) -> dict[str, Any]:
    """Plain and balanced accuracy with their intervals, from (N,) or (seeds, N) flags."""
    scores: dict[str, Any] = {}
    for name, strata in (("accuracy", None), ("balanced_accuracy", labels)):
        scores[name] = mean_of(correct, strata)
        scores[f"{name}_ci"] = list(accuracy_interval(correct, groups, strata))
    return scores


def calibration_error(confidences: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights=confidences - correct)).sum() / len(bins))


def paired_difference(
    first: np.ndarray,
    second: np.ndarray,
    groups: Groups,
    strata: np.ndarray | None = None,
    same_runs: bool = False,
    level: float = 0.95,
) -> dict[str, Any]:
    """The mean of `first` less that of `second`, on the same specimens.

    Args:
        first, second: (N,) or (seeds, N) flags or chances.
        strata: The labels, for a difference in balanced accuracy.
        same_runs: Whether both come from one policy's runs, so that the seeds are paired too.
    """
    low, high = difference_interval(first, second, groups, strata, same_runs, level)
    return {
        "difference": mean_of(first, strata) - mean_of(second, strata),
        "ci": [low, high],
        "clear": low > 0 or high < 0,
    }
