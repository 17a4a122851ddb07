"""The scores of a task with two classes, of which one is to be detected."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from activeimg.errors import UserError
from activeimg.evaluation.intervals import accuracy_interval, auc_and_interval
from activeimg.evaluation.scores import Scored

NEGATIVE_NAME = re.compile(
    r"\b(un(infect|parasit|affect)\w*|no|non\w*|not|neg|negative|normal|healthy|benign|control"
    r"|clean|background|absent|false)\b|^0$"
)
POSITIVE_NAME = re.compile(
    r"\b(infect\w*|parasit\w*|pos|positive|abnormal|malignant|tumou?r|cancer|diseased?|yes|true)\b"
)


def check_detection(classes: Sequence[str], prevalence: float | None, positive: str | None) -> None:
    """Refuse options that do not suit these classes."""
    if (prevalence, positive) != (None, None) and len(classes) != 2:
        raise UserError(
            f"--prevalence and --positive need two classes, and there are {len(classes)}. "
            "Leave them out."
        )
    if prevalence is not None and not 0 <= prevalence <= 1:
        raise UserError(f"--prevalence is {prevalence}. Give a share from 0 to 1, such as 0.02.")
    if positive is not None and positive.casefold() not in map(str.casefold, classes):
        raise UserError(f"--positive is '{positive}'. Use {' or '.join(classes)}.")


@dataclass(frozen=True)
class Detection:
    """The label that counts as positive, and its share of the specimens met in practice."""

    positive: int
    prevalence: float | None = None

    @classmethod
    def choose(
        cls,
        sizes: Mapping[str, int],
        error_costs: np.ndarray,
        prevalence: float | None = None,
        positive: str | None = None,
    ) -> Self:
        """Go by the classes' names, then the costlier miss, then the rarer, then the second."""

        def evidence(label: int) -> tuple[float, ...]:
            name = list(sizes)[label]
            words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).casefold()
            return (
                name == positive,
                positive is not None and name.casefold() == positive.casefold(),
                -1 if NEGATIVE_NAME.search(words) else bool(POSITIVE_NAME.search(words)),
                error_costs[label, 1 - label],
                -sizes[name],
            )

        return cls(max((1, 0), key=evidence), prevalence)

    def summary(self, scored: Scored, early: bool) -> dict[str, Any]:
        """A score is None where the specimens that it needs are missing."""
        positive, correct = scored.labels == self.positive, scored.correct(early)
        groups = None if scored.groups is None else np.array(scored.groups)

        def share(name: str, flags: np.ndarray, among: np.ndarray) -> dict[str, Any]:
            if not among.any():
                return {name: None, f"{name}_ci": None}
            patients = None if groups is None else groups[among].tolist()
            interval = accuracy_interval(flags[among], patients)
            return {name: float(flags[among].mean()), f"{name}_ci": list(interval)}

        scores = share("sensitivity", correct, positive) | share("specificity", correct, ~positive)
        scores |= dict.fromkeys(("auc", "auc_ci", "negative_patients", "at_prevalence"))
        if groups is not None and (spared := ~np.isin(groups, groups[positive])).any():
            scores["negative_patients"] = {
                "patients": len(set(groups[spared])),
                "flagged": len(set(groups[spared & ~correct])),
                **share("false_positive_rate", ~correct, spared),
            }
        if positive.any() and not positive.all():
            # Odds keep confident answers apart, where a probability has rounded to one.
            logs = np.log(scored.beliefs(early).astype(float).clip(min=1e-300))
            odds = logs[:, self.positive] - logs[:, 1 - self.positive]
            auc, interval = auc_and_interval(odds, positive, scored.groups)
            scores |= {"auc": auc, "auc_ci": list(interval)}
            scores["at_prevalence"] = self._at_prevalence(scored, early)
        return scores

    def _at_prevalence(self, scored: Scored, early: bool) -> dict[str, float | None] | None:
        if self.prevalence is None:
            return None
        positive, answers = scored.labels == self.positive, scored.answers(early)
        weights = np.where(positive, self.prevalence, 1 - self.prevalence)
        weights /= np.bincount(scored.labels)[scored.labels]
        errors = float(weights @ scored.task.error_costs[scored.labels, answers])
        acquiring = float(weights @ scored.acquiring_costs(early))
        called = weights * (answers == self.positive)
        return {
            "prevalence": self.prevalence,
            "expected_cost": errors + acquiring,
            "error_cost": errors,
            "acquisition_cost": acquiring,
            "precision": float(called @ positive / called.sum()) if called.any() else None,
        }
