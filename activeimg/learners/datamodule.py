"""The LightningDataModule."""

from functools import cached_property

import numpy as np
from lightning import LightningDataModule

from activeimg.data import Specimens, load_specimens, split_specimens
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.learners.batches import EvaluationBatches, TrainingBatches
from activeimg.runs.config import Config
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
        return load_specimens(self.config.data)

    @cached_property
    def splits(self) -> dict[str, np.ndarray]:
        """Indices for train, val, calibration and test."""
        return split_specimens(self.specimens, self.config.data)

    @cached_property
    def summary(self) -> DataSummary:
        return DataSummary.from_specimens(self.specimens, self.splits["train"])

    def train_dataloader(self) -> TrainingBatches:
        batches = TrainingBatches(
            self.specimens,
            self.splits["train"],
            self.config.training.batch_size,
            self.config.seed,
            self.batches_per_epoch,
            rank=self.trainer.global_rank if self.trainer else 0,
            world_size=self.trainer.world_size if self.trainer else 1,
        )
        if self.trainer:
            # Lightning restores a loader's position in mid-epoch only.
            batches.position = getattr(self.trainer.lightning_module, "batches_seen", 0)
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
        size = evaluation_batch_size(self.specimens.preprocessing.shape)
        return EvaluationBatches(self.specimens, self.splits[split], size)
