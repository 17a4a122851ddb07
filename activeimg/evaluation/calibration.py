"""Estimating the confidence, or the cost, at which to stop. It carries no guarantee."""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from activeimg.agents.stopping import ConfidenceStop, StopRule
from activeimg.evaluation.outcomes import Outcomes

NEVER = ConfidenceStop(1.0)
UNCALIBRATED = ConfidenceStop(0.99)


def thresholds_down_to(lowest: float) -> list[ConfidenceStop]:
    """From cautious to bold."""
    thresholds = 1 - np.geomspace(1e-4, 0.5, 80)
    return [ConfidenceStop(round(float(x), 6)) for x in thresholds if x >= lowest]


def spares_rare_answers(outcomes: Outcomes, rule: StopRule, tolerance: float) -> bool:
    """Whether no class loses more of its full-budget answers than an even share of classes could.

    A tolerance of 2% alone would let a rule drop every answer of a class that is rarer than that.
    """
    answers, classes = outcomes.answers, outcomes.probabilities.shape[2]
    early, full = answers[np.arange(len(answers)), outcomes.stop_steps(rule)], answers[:, -1]
    lost, given = (np.bincount(x, minlength=classes) for x in (full[early != full], full))
    return bool((lost <= classes * tolerance * given).all())


def is_cautious(rule: StopRule) -> bool:
    return (rule.confidence or 0) >= UNCALIBRATED.confidence


def is_tolerated(outcomes: Outcomes, rule: StopRule, tolerance: float) -> bool:
    """Whether few early answers differ from the full-budget ones.

    Counting one difference more than was seen allows for the next specimen. Where there are too
    few specimens for that to fit in the tolerance, none may differ, and the rule must be cautious.
    """
    answers = outcomes.answers
    allowed = int(tolerance * (len(answers) + 1)) - 1
    early = answers[np.arange(len(answers)), outcomes.stop_steps(rule)]
    if (early != answers[:, -1]).sum() > max(allowed, 0):
        return False
    return spares_rare_answers(outcomes, rule, tolerance) if allowed >= 0 else is_cautious(rule)


def calibrate_stop(
    outcomes: Outcomes, tolerance: float, learned: Iterable[StopRule] = ()
) -> StopRule:
    """The boldest rule that is tolerated.

    Args:
        learned: Rules from cautious to bold, to use instead of a threshold if any will do.
    """

    def tolerated(rules: Iterable[StopRule]) -> list[StopRule]:
        return list(takewhile(lambda rule: is_tolerated(outcomes, rule, tolerance), rules))

    return (tolerated(learned) or [NEVER, *tolerated(thresholds_down_to(0))])[-1]
