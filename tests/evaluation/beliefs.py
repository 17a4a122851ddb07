"""Episodes whose answers are given, so that the truth of a score is known."""

import numpy as np
from scipy.special import expit
from support import small_config, summary

from activeimg.agents.stopping import ConfidenceStop
from activeimg.evaluation.outcomes import Outcomes
from activeimg.evaluation.scores import Scored
from activeimg.tasks.patches import PatchTask


def two_class_task(**overrides):
    return PatchTask(small_config(**overrides), summary(classes=("healthy", "sick")))


def scored_from(task, odds, labels, groups=None):
    """From (N, K) log-odds of the second class, for looks at the first K positions."""
    second = expit(odds)
    steps = np.tile(np.arange(odds.shape[1]), (len(odds), 1))
    beliefs, counts = np.stack([1 - second, second], 2), steps[:, -1] + 1
    outcomes = Outcomes(beliefs, steps, 16.0 * (steps + 1), counts)
    return Scored(outcomes, labels, groups, ConfidenceStop(0.99), task)
