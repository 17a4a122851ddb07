"""The clean specimens that say what a finished run can read. The test split is never among them."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.agent import Agent
from activeimg.agents.stopping import StopRule
from activeimg.errors import UserError
from activeimg.evaluation.limits import fit_limits, reference_rows, reference_size
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.learners.stop_choice import Batches
from activeimg.tasks.base import Task
from activeimg.tasks.led_probe import Probe, Ranges
from activeimg.tasks.leds import LedTask
from activeimg.tasks.readability import Limit
from activeimg.tasks.summary import as_fields


def limits_from(
    agent: Agent, task: Task, rule: StopRule, data: SpecimenDataModule | Batches | None
) -> tuple[list[Limit] | None, Ranges | None]:
    """A run's `limits` and `probe_ranges`. None where it gives no answers, or has no images."""
    if agent.classifier is None:
        return None, None
    patients = None
    if isinstance(data, SpecimenDataModule):
        specimens, splits = data.specimens, [x for name, x in data.splits.items() if name != "test"]
        images, rows = (
            specimens.images,
            reference_rows(task, np.concatenate(splits), specimens.labels),
        )
        patients = len({specimens.groups[x] for x in rows}) if specimens.groups else None
    else:
        held_out = (x if isinstance(x, Tensor) else x[0] for x in data or ())
        kept = _thinned(held_out, reference_size(task))
        with suppress(UserError):
            kept += _thinned([task.summary.sample()], reference_size(task))
        if not kept:
            return None, None
        images, rows = torch.stack(kept).numpy(), np.arange(len(kept))
    ranges = None
    if isinstance(task, LedTask) and task.simulation and images.ndim == 4:
        ranges = Probe(task).fit(images, rows)
    return fit_limits(agent, task, rule, images, rows, patients), ranges


def _thinned(batches: Iterable[Tensor], most: int) -> list[Tensor]:
    """Evenly from first to last, since a loader may go class by class."""
    kept, every = list[Tensor](), 1
    for number, image in enumerate(image for batch in batches for image in batch):
        if number % every == 0:
            kept.append(as_fields(image.detach().cpu().clone()))
        if len(kept) > most:
            kept, every = kept[::2], 2 * every
    return kept
