"""Choosing a stop rule by fixed-sequence testing, and saying what is known of it.

Rules are tested from cautious to bold, in an order that no calibration specimen has influenced,
until one fails. The chance that any rule which passed breaks the limit is then at most one less
the confidence level, however many were tried.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from activeimg.agents.stopping import StopRule
from activeimg.errors import UserError
from activeimg.evaluation.calibration import (
    NEVER,
    UNCALIBRATED,
    calibrate_stop,
    is_cautious,
    is_tolerated,
    spares_rare_answers,
    thresholds_down_to,
)
from activeimg.evaluation.outcomes import Outcomes
from activeimg.evaluation.risk import Units, units_needed
from activeimg.tasks.stop_settings import StopConfig

CAUTIOUS_THRESHOLDS = thresholds_down_to(0.999)  # they lead, in case no learned exit passes

Verdict = tuple[StopRule, dict[str, Any]]
"""A rule, and the run's `stop_guarantee`."""


class Goal:
    """The user's limit, and the calibration specimens that bear on it.

    Args:
        labels: (N,), or None where they are not known.
        patients: Each specimen's, where they are known.
        digests: Specimens that share one are copies, and count once.

    Attributes:
        tolerance: The goal for early answers that differ. It holds beside a sensitivity.
    """

    def __init__(
        self,
        settings: StopConfig,
        classes: Sequence[str],
        count: int,
        labels: np.ndarray | None = None,
        patients: Sequence[str] | None = None,
        digests: Sequence[str] | None = None,
    ) -> None:
        self.settings, self.level, self.limit = settings, settings.level, settings.tolerance
        self.wanted = class_index(settings, classes)
        self.rows, self.tolerance = np.arange(count), self
        if digests is not None and self.level is not None:
            self.rows = np.sort(np.unique(digests, return_index=True)[1])
        if settings.sensitivity is not None:
            if labels is None and count:
                raise UserError("stop.sensitivity needs held-out images with their labels.")
            alone = settings.model_copy(update={"sensitivity": None, "sensitivity_class": None})
            self.tolerance = Goal(alone, classes, count, labels, patients, digests)
            self.limit = round(1 - settings.sensitivity, 12)
            self.rows = self.rows if labels is None else self.rows[labels[self.rows] == self.wanted]
        if settings.unit == "patient" and patients is None:
            raise UserError(
                "stop.unit is patient, but the patients are not known. Name them with "
                "data.group_pattern or a table, or use stop.unit specimen."
            )
        by_patient = patients is not None and settings.unit != "specimen" and self.level is not None
        self.unit = "patient" if by_patient else "specimen"
        self.shares_patients = patients is not None and not by_patient
        self.units = Units(np.asarray(patients)[self.rows] if by_patient else self.rows)

    @property
    def needed(self) -> int | None:
        """The fewest units that can give the guarantee."""
        return units_needed(self.limit, self.level) if self.level and self.limit else None

    @property
    def is_too_small(self) -> bool:
        return len(self.units) < (self.needed or 0)

    def failures(self, outcomes: Outcomes, rule: StopRule) -> np.ndarray:
        """For each of `rows`, whether its answer under the rule counts against the limit."""
        answers = outcomes.answers[self.rows]
        early = answers[np.arange(len(answers)), outcomes.stop_steps(rule)[self.rows]]
        return early != (answers[:, -1] if self.wanted is None else self.wanted)

    def allows(self, outcomes: Outcomes, rule: StopRule) -> bool:
        if self.level is None:
            return is_tolerated(outcomes, rule, self.limit)
        failed = self.failures(outcomes, rule)
        if self.wanted is not None:
            shown = self.units.shows(failed, self.limit, self.level)
            return shown and (rule == NEVER or self.tolerance.allows(outcomes, rule))
        if self.is_too_small:
            # The number of units fixes a limit in advance, which just the faultless rules pass.
            return is_cautious(rule) and not failed.any()
        # Ending the sequence sooner keeps its guarantee.
        is_even = spares_rare_answers(outcomes, rule, self.limit)
        return is_even and self.units.shows(failed, self.limit, self.level)

    def shortfall(self) -> str:
        """Why the data is too small, as a clause."""
        return (
            f"{self._wish(self.limit)} with {_percent(self.level)} confidence needs "
            f"{self.needed:,} calibration {self.unit}s{self._with_class()} "
            f"and there are {len(self.units):,}"
        )

    def best_case(self) -> str:
        """The tightest limit that this many units can show, as a clause."""
        assert self.level is not None
        return self._wish(_round_up(self.units.bound(np.zeros(len(self.rows)), self.level)))

    def promise(self, limit: float) -> str:
        """What a limit bounds, as a clause."""
        if self.wanted is None:
            share = f"at most {_percent(limit)} of"
            what = "early answers differ from the full-budget answers"
        else:
            share = f"at least {_percent(1 - limit)} of"
            what = f"'{self.settings.sensitivity_class}' specimens are answered as such"
        if self.unit == "patient":
            what = f"a new patient's {what}, on average over patients"
        elif self.shares_patients:
            what += ", if specimens of one patient are independent"
        return (
            f"with {_percent(self.level)} confidence, {share} {what} "
            f"(tested on {len(self.units):,} {self.unit}s{self._with_class()})"
        )

    def _wish(self, limit: float) -> str:
        if self.wanted is None:
            return f"a tolerance of {_percent(limit)}"
        return f"a sensitivity of {_percent(1 - limit)}"

    def _with_class(self) -> str:
        name = self.settings.sensitivity_class
        return "" if name is None else f" {'with' if self.unit == 'patient' else 'of'} '{name}'"


def class_index(settings: StopConfig, classes: Sequence[str]) -> int | None:
    """That of the class whose sensitivity is bounded."""
    if (name := settings.sensitivity_class) is None:
        return None
    if name not in classes:
        raise UserError(
            f"stop.sensitivity_class is '{name}', which is not a class. "
            f"The classes are {', '.join(classes)}."
        )
    return classes.index(name)


def choose_stop(
    goal: Goal, outcomes: Outcomes, learned: Sequence[StopRule] = (), given: StopRule | None = None
) -> Verdict:
    """The rule for full episodes on the calibration split.

    Args:
        learned: An agent's exits, from cautious to bold.
        given: A rule that the user set. It is tested and never replaced.
    """
    if goal.level is None:
        return _estimate(goal, outcomes, given or calibrate_stop(outcomes, goal.limit, learned))
    if goal.wanted is None and (
        outcomes.probabilities.shape[1] == 1 or given == NEVER or not (given or goal.limit)
    ):
        return _never_differs(goal, given or NEVER)
    rule, why_not = given, "the stop rule was set by hand and fails its test"
    if rule is None:
        may_exit = learned and not goal.tolerance.is_too_small
        rules = [*CAUTIOUS_THRESHOLDS, *learned] if may_exit else thresholds_down_to(0)
        rule = [NEVER, *takewhile(lambda x: goal.allows(outcomes, x), [NEVER, *rules])][-1]
        why_not = "even the full budget misses too many calibration specimens"
    if rule == NEVER and goal.wanted is None:
        return _never_differs(goal, rule)
    rule, record = _tested(goal, outcomes, rule, why_not)
    if goal.wanted is not None and rule != NEVER:
        record["statement"] += (
            " " + choose_stop(goal.tolerance, outcomes, given=rule)[1]["statement"]
        )
    return rule, record


def without_data(goal: Goal, given: StopRule | None) -> Verdict:
    """For a run that has no calibration split. One that wants a guarantee does not stop early."""
    rule = given or (UNCALIBRATED if goal.level is None else NEVER)
    consequence = "the run never stops early" if rule == NEVER else "the stop rule is untested"
    return rule, _record(goal, False, f"No guarantee: with no calibration data, {consequence}.")


def _estimate(goal: Goal, outcomes: Outcomes, rule: StopRule) -> Verdict:
    failed = goal.failures(outcomes, rule)
    statement = (
        f"An estimate, not a guarantee: on the calibration split, {failed.sum():,} of "
        f"{len(failed):,} early answers differed from the full-budget answers."
    )
    return rule, _record(goal, False, statement, observed=goal.units.risk(failed))


def _never_differs(goal: Goal, rule: StopRule) -> Verdict:
    statement = "Guaranteed: the run never stops early, so every answer is the full-budget answer."
    return rule, _record(goal, True, statement, bound=0.0, observed=0.0)


def _tested(goal: Goal, outcomes: Outcomes, rule: StopRule, why_not: str = "") -> Verdict:
    assert goal.level is not None
    failed = goal.failures(outcomes, rule)
    observed = goal.units.risk(failed) if len(failed) else None
    if goal.units.shows(failed, goal.limit, goal.level):
        statement = f"Guaranteed: {goal.promise(goal.limit)}."
        return rule, _record(goal, True, statement, goal.limit, observed)
    bound = _round_up(goal.units.bound(failed, goal.level))
    statement = (
        f"Not guaranteed as asked: {goal.shortfall() if goal.is_too_small else why_not}"
        f"{', so the run never stops early' if rule == NEVER else ''}"
        f"{f'; the tightest available is that, {goal.promise(bound)}' if bound < 1 else ''}."
    )
    return rule, _record(goal, False, statement, bound, observed)


def _record(
    goal: Goal,
    guaranteed: bool,
    statement: str,
    bound: float | None = None,
    observed: float | None = None,
) -> dict[str, Any]:
    return {
        "statement": statement,
        "guaranteed": guaranteed,
        "level": goal.level,
        "sensitivity_class": goal.settings.sensitivity_class,
        "limit": goal.limit,
        "bound": bound,
        "observed": observed,
        "unit": goal.unit,
        "units": len(goal.units),
        "units_needed": goal.needed,
    }


def _round_up(share: float) -> float:
    """To three significant digits, so that no more is promised than was shown."""
    scale = 10 ** (2 - math.floor(math.log10(share)))
    return math.ceil(share * scale) / scale


def _percent(share: float | None) -> str:
    return f"{100 * (share or 0):g}%"
