"""The clean specimens that say what a finished run can read. The test split is never among them."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.stopping import StopRule
from activeimg.errors import UserError
from activeimg.evaluation.limits import fit_limits, reference_rows, reference_size
from activeimg.learners.base import Learner
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.learners.stop_choice import Batches
from activeimg.tasks.readability import Limit
from activeimg.tasks.summary import as_fields


def limits_from(
    learner: Learner, rule: StopRule, data: SpecimenDataModule | Batches | None
) -> list[Limit] | None:
    """None for an agent that gives no answers, or where no image is at hand."""
    agent, task = learner.agent, learner.task
    if agent.classifier is None:
        return None
    if isinstance(data, SpecimenDataModule):
        specimens, rows = data.specimens, [x for name, x in data.splits.items() if name != "test"]
        chosen = reference_rows(task, np.concatenate(rows), specimens.labels)
        patients = len({specimens.groups[x] for x in chosen}) if specimens.groups else None
        return fit_limits(agent, task, rule, specimens.images, chosen, patients)
    held_out = (x if isinstance(x, Tensor) else x[0] for x in data or ())
    images = _thinned(held_out, reference_size(task))
    with suppress(UserError):
        images += _thinned([task.summary.sample()], reference_size(task))
    if not images:
        return None
    return fit_limits(agent, task, rule, torch.stack(images).numpy(), np.arange(len(images)))


def _thinned(batches: Iterable[Tensor], most: int) -> list[Tensor]:
    """Evenly from first to last, since a loader may go class by class."""
    kept, every = list[Tensor](), 1
    for number, image in enumerate(image for batch in batches for image in batch):
        if number % every == 0:
            kept.append(as_fields(image.detach().cpu().clone()))
        if len(kept) > most:
            kept, every = kept[::2], 2 * every
    return kept
