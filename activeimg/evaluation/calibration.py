"""Choosing the confidence at which to stop."""

import numpy as np

from activeimg.agents.stopping import ConfidenceStop
from activeimg.evaluation.outcomes import Outcomes

THRESHOLDS = 1 - np.geomspace(1e-4, 0.5, 80)  # from cautious to bold
UNCALIBRATED = ConfidenceStop(0.99)


def calibrate_stop(outcomes: Outcomes, tolerance: float) -> ConfidenceStop:
    """The boldest rule under which few early answers differ from the full-budget ones.

    Counting one difference more than was seen allows for the next specimen. Where there are too
    few specimens for that to fit in the tolerance, the rule is no bolder than `UNCALIBRATED`.
    """
    answers = outcomes.probabilities.argmax(2)
    count = len(answers)
    allowed = int(tolerance * (count + 1)) - 1
    chosen = ConfidenceStop(1.0)
    for threshold in THRESHOLDS:
        rule = ConfidenceStop(round(float(threshold), 6))
        early = answers[np.arange(count), outcomes.stop_steps(rule)]
        if (early != answers[:, -1]).sum() > max(allowed, 0):
            break
        if allowed < 0 and rule.confidence < UNCALIBRATED.confidence:
            break
        chosen = rule
    return chosen
