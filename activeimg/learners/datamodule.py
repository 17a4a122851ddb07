"""The LightningDataModule."""

import math
from functools import cached_property

import numpy as np
import torch
from lightning import LightningDataModule

from activeimg.data import Specimens, load_specimens, split_specimens
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.learners.batches import (
    Batch,
    EvaluationBatches,
    Take,
    TrainingBatches,
    balanced,
    take_from_device,
    take_specimens,
)
from activeimg.learners.simulated_batches import POOL_BYTES, SimulatedBatches
from activeimg.runs.config import Config
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.base import Task
from activeimg.tasks.choose import new_task
from activeimg.tasks.leds import LedTask
from activeimg.tasks.summary import DataSummary


class TrainingData(LightningDataModule):
    """What `train` asks of its data.

    Attributes:
        batches_per_epoch: None makes an epoch one pass over the training split.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.batches_per_epoch: int | None = None

    @property
    def summary(self) -> DataSummary:
        raise NotImplementedError

    @property
    def training_count(self) -> int:
        """The size of one pass."""
        raise NotImplementedError

    def split_record(self) -> SplitRecord:
        raise NotImplementedError

    @cached_property
    def task(self) -> Task:
        return new_task(self.config, self.summary)

    def training_batches(
        self, take: Take, indices: np.ndarray, labels: np.ndarray, parts: int = 1
    ) -> TrainingBatches:
        """This rank's batches, or one of so many equal parts of each, from where the fit stands."""
        settings, trainer = self.config.training, self.trainer
        rank, world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        batches = TrainingBatches(
            take,
            balanced(indices, labels) if settings.balance else indices,
            settings.batch_size // parts,
            self.config.seed,
            self.batches_per_epoch or math.ceil(len(indices) / (settings.batch_size * world_size)),
            rank,
            world_size,
        )
        if trainer:
            # Lightning restores a loader's position in mid-epoch only.
            batches.position = getattr(trainer.lightning_module, "batches_seen", 0)
        return batches

    def held_out_batches(
        self, take: Take, indices: np.ndarray, in_place: bool = False
    ) -> EvaluationBatches:
        """This rank's share while a Trainer runs, and otherwise all."""
        trainer, size = self.trainer, evaluation_batch_size(self.task, in_place)
        if trainer is None or trainer.state.stopped:
            return EvaluationBatches(take, indices, size)
        return EvaluationBatches(take, indices, size, trainer.global_rank, trainer.world_size)


class SpecimenDataModule(TrainingData):
    """The data that a configuration names, read on first use and split four ways."""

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

    @property
    def training_count(self) -> int:
        return len(self.splits["train"])

    def split_record(self) -> SplitRecord:
        return SplitRecord.of(self.specimens, self.splits)

    def train_dataloader(self) -> TrainingBatches | SimulatedBatches:
        """Batches of images or, behind simulated optics, of their (B, L, C, H, W) stacks."""
        settings, task = self.config.training, self.task
        simulated = isinstance(task, LedTask) and task.simulation is not None
        # The largest divisor of the batch size that is no more than was asked
        reuse = max(n for n in range(1, settings.stack_reuse + 1) if settings.batch_size % n == 0)
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        stays_on_gpu = settings.cuda_graph and device.type == "cuda"
        reuse = reuse if simulated and not stays_on_gpu else 1  # a GPU simulates within its step
        take: Take = self._take
        train = self.splits["train"]
        if stays_on_gpu and self.specimens.images.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            take = take_from_device(self.specimens, device)
        batches = self.training_batches(take, train, self.specimens.labels[train], reuse)
        if isinstance(task, LedTask) and reuse > 1:
            return SimulatedBatches(batches, task, reuse)
        return batches

    def val_dataloader(self) -> EvaluationBatches:
        """Behind simulated optics, it gives stacks, which are kept if they are not too large."""
        task, indices = self.task, self.splits["val"]
        if not isinstance(task, LedTask) or task.simulation is None:
            return self._in_order("val")
        if 4 * task.values_per_specimen * len(indices) > POOL_BYTES:
            return self._in_order("val")

        def take(chosen: np.ndarray) -> Batch:
            if (key := chosen.tobytes()) not in self._stacks:
                images, labels = take_specimens(self.specimens, chosen)
                self._stacks[key] = task.stacks(images), labels
            return self._stacks[key]

        return self.held_out_batches(take, indices)

    @cached_property
    def _stacks(self) -> dict[bytes, Batch]:
        return {}

    def calibration_dataloader(self) -> EvaluationBatches:
        return self._in_order("calibration")

    def test_dataloader(self) -> EvaluationBatches:
        return self._in_order("test")

    def predict_dataloader(self) -> EvaluationBatches:
        return self._in_order("test")

    def _in_order(self, split: str) -> EvaluationBatches:
        return self.held_out_batches(self._take, self.splits[split], self._in_place)

    @property
    def _in_place(self) -> bool:
        trainer = self.trainer
        if trainer is None or trainer.strategy.root_device.type != "cpu":
            return False
        return self.task.reads_in_place and not getattr(
            trainer.lightning_module, "needs_whole_images", True
        )

    def _take(self, indices: np.ndarray) -> Batch:
        if not self._in_place:
            return take_specimens(self.specimens, indices)
        images, labels = self.specimens.images, self.specimens.labels
        return self.task.take(images, indices), torch.from_numpy(labels[indices])
