"""What follows training: calibrating confidences, and then choosing when to stop."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from activeimg.agents.agent import Agent
from activeimg.agents.confidence import Calibration
from activeimg.agents.stopping import ConfidenceStop, StopRule
from activeimg.evaluation.calibration import NEVER
from activeimg.evaluation.confidence import fit_calibration
from activeimg.evaluation.guarantee import Goal, choose_stop, without_data
from activeimg.evaluation.outcomes import Outcomes
from activeimg.learners.base import Learner
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.tasks.stop_settings import StopConfig

Batches = Iterable[Any]
"""Of images, or of images and labels."""


class Stopping(NamedTuple):
    calibration: Calibration | None
    rule: StopRule
    guarantee: dict[str, Any]


def stopping_from_splits(
    learner: Learner, data: SpecimenDataModule | None, validation: Batches | None = None
) -> Stopping:
    """Fit on the validation split, and test rules on the calibration split."""
    if data is None or learner.agent.classifier is None:
        return stopping_from_loaders(learner, validation, None)
    goal = goal_of_split(learner.config.stop, data)
    validation = data.val_dataloader() if validation is None else validation
    labels, classes = data.specimens.labels[data.splits["train"]], len(data.specimens.classes)
    counts = np.bincount(labels, minlength=classes)
    return stopping_from_loaders(learner, validation, data.calibration_dataloader(), goal, counts)


def stopping_from_loaders(
    learner: Learner,
    validation: Batches | None,
    held_out: Batches | None,
    goal: Goal | None = None,
    counts: np.ndarray | None = None,
) -> Stopping:
    """Confidences are fitted on `validation`, and rules are tested on `held_out`.

    Args:
        counts: The training specimens of each class, where they are known.
    """
    settings, agent, classes = learner.config.stop, learner.agent, learner.task.summary.classes
    if agent.classifier is None:
        statement = "No guarantee: the agent has no classifier, and so no early answers."
        return Stopping(None, NEVER, {"statement": statement, "guaranteed": False})
    calibration = None
    if settings.calibrate and validation is not None:
        with calibrated(agent, None):
            outcomes, labels = _play(learner, validation)
        if labels is not None:
            calibration = fit_calibration(outcomes, labels, counts, learner.config.training.balance)

    learned = agent.exit_policy.rules if agent.exit_policy else {}
    given: StopRule | None = learned.get(settings.cost or learner.task.reward.cost)
    if settings.confidence is not None:
        given = ConfidenceStop(settings.confidence)
    if held_out is None:
        return Stopping(calibration, *without_data(Goal(settings, classes, 0), given))
    with calibrated(agent, calibration):
        outcomes, labels = _play(learner, held_out)
    goal = goal or Goal(settings, classes, len(outcomes.probabilities), labels)
    return Stopping(calibration, *choose_stop(goal, outcomes, list(learned.values()), given))


def goal_of_split(settings: StopConfig, data: SpecimenDataModule) -> Goal:
    specimens, rows = data.specimens, data.splits["calibration"]
    patients = None if specimens.groups is None else [specimens.groups[x] for x in rows]
    digests = [specimens.digests[x] for x in rows]
    return Goal(settings, specimens.classes, len(rows), specimens.labels[rows], patients, digests)


@contextmanager
def calibrated(agent: Agent, calibration: Calibration | None) -> Iterator[None]:
    """For a while only, since the learner may train on."""
    before = agent.calibration
    agent.calibration = calibration and calibration.to(next(agent.parameters()).device)
    try:
        yield
    finally:
        agent.calibration = before


def _play(learner: Learner, batches: Batches) -> tuple[Outcomes, np.ndarray | None]:
    """Full episodes, and the labels if the batches have them."""
    parts, labels = [], []
    for number, batch in enumerate(batches):
        parts.append(learner.predict_step(batch, number))
        if not isinstance(batch, Tensor) and len(batch) > 1:
            labels.append(learner.unpack(batch)[1].numpy(force=True))
    return Outcomes.join(parts), np.concatenate(labels) if labels else None
