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


def calibrate_stop(
    outcomes: Outcomes, tolerance: float, learned: Iterable[StopRule] = ()
) -> StopRule:
    """The boldest rule under which few early answers differ from the full-budget ones.

    Counting one difference more than was seen allows for the next specimen. Where there are too
    few specimens for that to fit in the tolerance, the rule is no bolder than `UNCALIBRATED`.

    Args:
        learned: Rules from cautious to bold, to use instead of a threshold if any will do.
    """
    answers = outcomes.answers
    count = len(answers)
    allowed = int(tolerance * (count + 1)) - 1

    def is_tolerated(rule: StopRule) -> bool:
        early = answers[np.arange(count), outcomes.stop_steps(rule)]
        differing = (early != answers[:, -1]).sum()
        return bool(differing <= max(allowed, 0)) and spares_rare_answers(outcomes, rule, tolerance)

    lowest = UNCALIBRATED.confidence if allowed < 0 else 0
    thresholds = thresholds_down_to(lowest)
    tolerated = list(takewhile(is_tolerated, learned if allowed >= 0 else ()))
    return (tolerated or [NEVER, *takewhile(is_tolerated, thresholds)])[-1]
