"""The LightningDataModule."""

import math
from functools import cached_property

import numpy as np
from lightning import LightningDataModule

from activeimg.data import Specimens, load_specimens, split_specimens
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.learners.batches import EvaluationBatches, TrainingBatches
from activeimg.learners.simulated_batches import SimulatedBatches
from activeimg.runs.config import Config
from activeimg.tasks.base import Task
from activeimg.tasks.choose import new_task
from activeimg.tasks.leds import LedTask
from activeimg.tasks.summary import DataSummary


class SpecimenDataModule(LightningDataModule):
    """The data that a configuration names, read on first use and split four ways.

    Attributes:
        batches_per_epoch: None makes an epoch one pass over the training split.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.batches_per_epoch: int | None = None

    @cached_property
    def specimens(self) -> Specimens:
        return load_specimens(self.config.data_to_read)

    @cached_property
    def splits(self) -> dict[str, np.ndarray]:
        """Indices for train, val, calibration and test."""
        return split_specimens(self.specimens, self.config.data)

    @cached_property
    def summary(self) -> DataSummary:
        return DataSummary.from_specimens(self.specimens, self.splits["train"])

    @cached_property
    def task(self) -> Task:
        return new_task(self.config, self.summary)

    def train_dataloader(self) -> TrainingBatches | SimulatedBatches:
        """Batches of images or, behind simulated optics, of their (B, L, C, H, W) stacks."""
        settings, task = self.config.training, self.task
        simulated = isinstance(task, LedTask) and task.simulation is not None
        # The largest divisor of the batch size that is no more than was asked
        reuse = max(n for n in range(1, settings.stack_reuse + 1) if settings.batch_size % n == 0)
        reuse = reuse if simulated else 1
        world_size = self.trainer.world_size if self.trainer else 1
        one_pass = math.ceil(len(self.splits["train"]) / (settings.batch_size * world_size))
        batches = TrainingBatches(
            self.specimens,
            self.splits["train"],
            settings.batch_size // reuse,
            self.config.seed,
            self.batches_per_epoch or one_pass,
            rank=self.trainer.global_rank if self.trainer else 0,
            world_size=world_size,
        )
        if self.trainer:
            # Lightning restores a loader's position in mid-epoch only.
            batches.position = getattr(self.trainer.lightning_module, "batches_seen", 0)
        if isinstance(task, LedTask) and reuse > 1:
            return SimulatedBatches(batches, task, reuse)
        return batches

    def val_dataloader(self) -> EvaluationBatches:
        return self._in_order("val")

    def calibration_dataloader(self) -> EvaluationBatches:
        return self._in_order("calibration")

    def test_dataloader(self) -> EvaluationBatches:
        return self._in_order("test")

    def predict_dataloader(self) -> EvaluationBatches:
        return self._in_order("test")

    def _in_order(self, split: str) -> EvaluationBatches:
        size = evaluation_batch_size(self.task)
        return EvaluationBatches(self.specimens, self.splits[split], size)
