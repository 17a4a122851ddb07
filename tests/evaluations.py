"""Evaluations of untrained agents, on specimens that tests choose."""

import numpy as np

from activeimg.agents.stopping import ConfidenceStop
from activeimg.data import Specimens
from activeimg.evaluation.held_out import Evaluation
from activeimg.evaluation.outcomes import play
from activeimg.evaluation.scores import Scored
from activeimg.runs.run import Run


def evaluation_of(task, agent, images, names=None, groups=None):
    """Classes in turn, the specimens in reverse, and a rule that stops about half at once."""
    classes, count = task.summary.classes, len(images)
    labels, indices = np.arange(count) % len(classes), np.arange(count)[::-1]
    names = tuple(names or map(str, range(count)))
    specimens = Specimens(images, labels, classes, names, groups, names, None, None)
    outcomes = play(agent.eval(), task, images, indices)
    rule = ConfidenceStop(float(np.median(outcomes.probabilities[:, 0].max(1))))
    patients = groups and [groups[index] for index in indices]
    scored = Scored(outcomes, labels[indices], patients, rule, task)
    run = Run(None, task.config, task, agent, rule, {"statement": "At most 1% differ."})
    return Evaluation(run, specimens, indices, "test", 0, scored)
