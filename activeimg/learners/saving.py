"""From a fitted learner to a run folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lightning import LightningDataModule

from activeimg.agents.stopping import ConfidenceStop, StopRule
from activeimg.errors import UserError
from activeimg.evaluation.calibration import UNCALIBRATED, calibrate_stop
from activeimg.evaluation.outcomes import Outcomes
from activeimg.learners.base import Learner
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.runs.folder import RunFolder
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord


def save_run(
    out: str | Path,
    learner: Learner,
    data: LightningDataModule | Iterable[Any] | None = None,
    *,
    overwrite: bool = False,
) -> Run:
    """Write a run folder from a learner that any Trainer has fitted.

    Args:
        data: Where to calibrate the stop rule: a data module, by default that of the fit, or a
            loader of held-out images. Without either, the rule stops at a confidence of 0.99.
    """
    learner.check_finite()
    folder, config, record = RunFolder(out), learner.config, SplitRecord()
    if data is None:
        data = learner.fitted_on
    if isinstance(data, SpecimenDataModule):
        config = config.model_copy(update={"data": data.config.data})
        record = SplitRecord.of(data.specimens, data.splits)
        data = data.calibration_dataloader()
    elif isinstance(data, LightningDataModule):
        validates = type(data).val_dataloader is not LightningDataModule.val_dataloader
        data = data.val_dataloader() if validates else None
    stop_rule = choose_stop_rule(learner, data)
    _check_built_in(learner)
    folder.create(config, overwrite)
    record.write(folder.split)
    return _write(folder, learner, stop_rule)


def choose_stop_rule(learner: Learner, batches: Iterable[Any] | None) -> StopRule:
    settings = learner.config.stop
    if settings.confidence is not None:
        return ConfidenceStop(settings.confidence)
    learned = learner.agent.exit_policy.rules if learner.agent.exit_policy else {}
    if (cost := settings.cost or learner.config.reward.cost) in learned:
        return learned[cost]
    if batches is None:
        return UNCALIBRATED
    parts = [learner.predict_step(batch, number) for number, batch in enumerate(batches)]
    return calibrate_stop(Outcomes.join(parts), settings.tolerance, learned.values())


def finish_run(folder: RunFolder, learner: Learner, data: SpecimenDataModule | None) -> Run:
    """Set the stop rule on the calibration split, complete a claimed folder, and read it back."""
    return _write(
        folder, learner, choose_stop_rule(learner, data and data.calibration_dataloader())
    )


def _write(folder: RunFolder, learner: Learner, stop_rule: StopRule) -> Run:
    Run(folder, learner.config, learner.task, learner.agent, stop_rule).save()
    folder.write_metrics(learner.history)
    folder.checkpoint.unlink(missing_ok=True)
    return load_run(folder.path)


def _check_built_in(learner: Learner) -> None:
    """A run folder names its parts, so it would silently lose a replaced one."""
    built_in = dict(type(learner)(learner.config, learner.task.summary).agent.named_modules())
    for name, part in learner.agent.named_modules():
        if type(part) is not type(built_in.get(name)):
            raise UserError(
                f"agent.{name} is not the built-in part, and a run folder holds only those. "
                "Keep this agent with trainer.save_checkpoint instead."
            )
