"""From a fitted learner to a run folder."""

import logging
from collections.abc import Iterator
from pathlib import Path

from lightning import LightningDataModule

from activeimg.errors import UserError
from activeimg.files import locked
from activeimg.learners.base import Learner
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.reference import limits_from
from activeimg.learners.stop_choice import (
    Batches,
    Stopping,
    calibrated,
    goal_of_split,
    stopping_from_loaders,
    stopping_from_splits,
)
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord

log = logging.getLogger(__name__)


def save_run(
    out: str | Path,
    learner: Learner,
    data: LightningDataModule | Batches | None = None,
    *,
    validation: Batches | None = None,
    overwrite: bool = False,
) -> Run:
    """Write a run folder from a learner that any Trainer has fitted. Call it on every rank.

    Args:
        data: Where to choose the stop rule: a data module, by default that of the fit, or a
            loader of held-out images. Without either, the rule stops at a confidence of 0.99.
        validation: Other held-out images and labels, on which to calibrate confidences. Without
            them your own loader serves for both, unless that would void a guarantee.
    """
    trainer = learner._trainer
    if trainer is None or trainer.is_global_zero:
        _save(out, learner, data, validation, overwrite)
    if trainer is not None:
        trainer.strategy.barrier()
    return load_run(out, allow_import=True)  # training has imported the same classes


def _save(
    out: str | Path,
    learner: Learner,
    data: LightningDataModule | Batches | None,
    validation: Batches | None,
    overwrite: bool,
) -> None:
    learner.check_finite()
    folder, config, record = RunFolder(out), learner.config, SplitRecord()
    if data is None:
        data = learner.fitted_on
    if isinstance(data, TrainingData):
        config, record = config.model_copy(update={"data": data.config.data}), data.split_record()
        # Logged episodes are another policy's, and say nothing of where this one may stop.
        specimens = data if isinstance(data, SpecimenDataModule) else None
        stopping = stopping_from_splits(learner, specimens, validation)
        held_out = None
    else:
        specimens, held_out = None, _held_out(data)
        if validation is None and config.stop.level is None:
            validation = held_out
        stopping = stopping_from_loaders(learner, validation, held_out)
    _check_built_in(learner)
    with locked(folder.path):
        folder.check_free(overwrite)
        new = folder.begin(config)
        record.write(new.split)
        _write(new, learner, stopping, specimens or held_out)
        folder.complete(new)


def finish_run(folder: RunFolder, learner: Learner, data: SpecimenDataModule | None) -> None:
    """Calibrate confidences, choose the stop rule, and complete a claimed folder."""
    _write(folder, learner, stopping_from_splits(learner, data), data)


def check_stop_settings(config: Config, data: SpecimenDataModule | None) -> None:
    """Before training, refuse what the data cannot give, and say if it is too small."""
    if data is None or not (goal := goal_of_split(config.stop, data)).is_too_small:
        return
    can_stop = len(data.task.acquisitions_by_step) > 1 and config.stop.confidence != 1
    if can_stop or goal.wanted is not None:
        log.info(
            "The data is too small for the guarantee: %s, which can show at best %s. Add data, "
            "or raise data.calibration_fraction.",
            goal.shortfall(),
            goal.best_case(),
        )


def _held_out(data: LightningDataModule | Batches | None) -> Batches | None:
    """A user's own held-out batches, in a form that can be read twice."""
    if isinstance(data, LightningDataModule):
        validates = type(data).val_dataloader is not LightningDataModule.val_dataloader
        data = data.val_dataloader() if validates else None
    return list(data) if isinstance(data, Iterator) else data


def _write(
    folder: RunFolder,
    learner: Learner,
    stopping: Stopping,
    data: SpecimenDataModule | Batches | None,
) -> None:
    calibration, rule, guarantee = stopping
    folder.write_metrics(learner.history)
    with calibrated(learner.agent, calibration):
        limits = limits_from(learner.agent, learner.task, rule, data)
        Run(folder, learner.config, learner.task, learner.agent, rule, guarantee, *limits).save()
    folder.checkpoint.unlink(missing_ok=True)
    log.info("%s", guarantee["statement"])


def _check_built_in(learner: Learner) -> None:
    """A run folder names its parts, so it would silently lose a replaced one."""
    built_in = dict(type(learner)(learner.config, learner.task.summary).agent.named_modules())
    for name, part in learner.agent.named_modules():
        if type(part) is not type(built_in.get(name)):
            raise UserError(
                f"agent.{name} is not the built-in part, and a run folder holds only those. "
                "Keep this agent with trainer.save_checkpoint instead."
            )
