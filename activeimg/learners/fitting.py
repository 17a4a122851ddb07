"""The Trainer behind `activeimg train`."""

import logging
import math
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import torch
from lightning import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from activeimg.errors import UserError
from activeimg.learners.base import Learner
from activeimg.learners.callbacks import RunCheckpoint, TrainingProgress
from activeimg.learners.datamodule import TrainingData
from activeimg.runs.config import Config, TrainingConfig
from activeimg.runs.folder import RunFolder
from activeimg.runs.ranks import is_writer, under_torchrun

VALIDATIONS = 5
NO_KERNELS = ("no kernel image", "invalid device function")  # as CUDA and ROCm say it

log = logging.getLogger(__name__)


def fit(
    learner: Learner, data: TrainingData, folder: RunFolder, logger: Logger | None, resume: bool
) -> None:
    """Train to the end of the configured schedule, from the folder's checkpoint on `resume`."""
    settings = learner.config.training
    steps = training_steps(settings, data.training_count)
    # One long epoch: passes over a small data set would each pay Lightning's epoch overhead.
    data.batches_per_epoch = steps
    checkpoint = folder.readable_checkpoint() if resume else None
    with _quiet_lightning(), _real_interruptions():
        trainer = _trainer(
            learner.config,
            steps,
            val_check_interval=_validation_interval(steps),
            logger=logger or False,
            callbacks=[
                RunCheckpoint(folder, settings.checkpoint_seconds),
                *([TrainingProgress(learner.config.policy)] if is_writer(learner.config) else []),
            ],
            default_root_dir=folder.path,
        )
        trainer.fit(learner, datamodule=data, ckpt_path=checkpoint, weights_only=True)


def trial_loss(learner: Learner, data: TrainingData, share: float) -> float:
    """The validation loss after a share of the configured training. Nothing is written."""
    settings = learner.config.training
    steps = math.ceil(share * training_steps(settings, data.training_count))
    data.batches_per_epoch = steps
    with _quiet_lightning(), _real_interruptions():
        trainer = _trainer(learner.config.changed(training={"devices": 1}), steps, logger=False)
        trainer.fit(learner, datamodule=data)
    return float(trainer.callback_metrics["val/loss"])


def training_steps(settings: TrainingConfig, training_specimens: int) -> int:
    """The configured episodes in batches, rounded up so that the last step is validated."""
    episodes = settings.episodes
    if settings.max_epochs is not None:
        episodes = min(episodes, settings.max_epochs * training_specimens)
    steps = math.ceil(episodes / (settings.batch_size * settings.devices))
    return steps if steps < VALIDATIONS else _validation_interval(steps) * VALIDATIONS


def choose_device(config: Config) -> Literal["cpu", "cuda"]:
    settings = config.training
    if settings.device == "cpu" or (settings.device, config.learner) == ("auto", "a3c"):
        return "cpu"
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise UserError("training.device is cuda, but torch finds no GPU. Use cpu or auto.")
    if 0 < torch.cuda.device_count() < settings.devices and not under_torchrun():
        raise UserError(
            f"training.devices is {settings.devices}, but torch finds "
            f"{torch.cuda.device_count()} GPU(s). Lower it, or set training.device to cpu."
        )
    if not torch.cuda.is_available():
        return "cpu"
    if _has_kernels(int(os.environ.get("LOCAL_RANK", 0)) if settings.devices > 1 else 0):
        return "cuda"
    if settings.device == "cuda" or settings.devices > 1:  # ranks must not choose differently
        raise UserError(
            "This build of torch cannot run on this GPU. Install one that can, from "
            "pytorch.org/get-started, or set training.device to cpu."
        )
    return "cpu"


@cache
def _has_kernels(index: int) -> bool:
    """A GPU that is too old or too new for this torch counts as available until a kernel runs."""
    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:
        if not any(words in str(error) for words in NO_KERNELS):
            raise
        name = torch.cuda.get_device_name(index)
        log.warning(
            "torch %s has no kernels for the %s, so it is not used.", torch.__version__, name
        )
        return False
    return True


def choose_precision(settings: TrainingConfig, device: str) -> Literal["32-true", "bf16-mixed"]:
    if settings.precision != "auto":
        return settings.precision
    # Without these instructions bf16 is emulated, and many times slower than 32 bits.
    native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"


def _trainer(config: Config, steps: int, **options: Any) -> Trainer:
    device = choose_device(config)
    return Trainer(
        accelerator=device,
        **_placement(config.training.devices),
        precision=choose_precision(config.training, device),
        max_steps=steps,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


def _placement(devices: int) -> dict[str, Any]:
    """A cluster's job is not taken for a launcher: only torchrun is."""
    if devices == 1:
        return {"devices": 1, "plugins": [LightningEnvironment()]}
    here = int(os.environ["LOCAL_WORLD_SIZE"]) if under_torchrun() else devices
    return {
        "devices": here,
        "num_nodes": devices // here,
        "plugins": [TorchElasticEnvironment() if under_torchrun() else LightningEnvironment()],
        "strategy": "ddp_find_unused_parameters_true",  # a baseline leaves its critic unused
    }


def _validation_interval(steps: int) -> int:
    return math.ceil(steps / VALIDATIONS)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide advice about Trainer arguments that the user did not choose."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _real_interruptions() -> Iterator[None]:
    """Undo Lightning's handling of signals.

    It turns Ctrl-C into exit status 1 and ignores later ones, and SIGTERM into status 0.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise SystemExit(stop.code or 128 + signal.SIGTERM) from None
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None
