"""The data modules of the `offline` learner. Their training batches are logged episodes."""

import zlib
from functools import cached_property, partial
from itertools import chain, compress
from typing import Any

import numpy as np
import torch

from activeimg.agents.agent import predicting
from activeimg.agents.policies import RandomPolicy
from activeimg.episodes.loop import rollout
from activeimg.episodes.trajectory import Trajectory
from activeimg.errors import UserError
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.hardware.logged import LEARNED, EpisodeLog, check_same_sensor, read_log
from activeimg.learners.batches import (
    Batch,
    EvaluationBatches,
    TrainingBatches,
    derive_seed,
)
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.replay_memory import Rows
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder, with_logged_data
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.choose import new_task
from activeimg.tasks.summary import DataSummary

MAX_LOG_BYTES = 8e9
HELD_OUT_SHARE = 0.2


def offline_data(config: Config) -> TrainingData:
    """The episodes in `offline.records` or, with none, those of a simulated random policy."""
    return RecordedLog(with_logged_data(config)) if config.offline.records else SimulatedLog(config)


class SimulatedLog(SpecimenDataModule):
    """A random policy's episodes on the training split. The other splits stay specimens."""

    @cached_property
    def rows(self) -> Rows:
        task, total, seed = self.task, self.config.offline.episodes, self.config.seed
        with torch.random.fork_rng(devices=[]):
            agent: Any = task.new_agent()
        actions = len(agent.policy.action_features)
        agent.policy, agent.classifier = RandomPolicy(actions), None
        generator = torch.Generator().manual_seed(derive_seed(seed, "log"))
        train, size = self.splits["train"], evaluation_batch_size(task, stored=True)
        rows: Rows = {}
        for start in range(0, total, size):
            chosen = train[np.arange(start, min(start + size, total)) % len(train)]
            images = task.take(self.specimens.images, chosen)
            labels = torch.from_numpy(self.specimens.labels[chosen])
            with predicting(agent):
                environment = task.training_environment(images, labels, generator)
                played = rollout(agent, environment, generator=generator).trajectory
            new = played.as_rows() | {"labels": labels}
            if (needed := total * sum(x[0].nbytes for x in new.values())) > MAX_LOG_BYTES:
                raise UserError(
                    f"A log of {total:,} episodes needs {needed / 1e9:.0f} GB, and the limit is "
                    f"{MAX_LOG_BYTES / 1e9:.0f}. Lower offline.episodes."
                )
            rows = rows or {name: x.new_empty(total, *x.shape[1:]) for name, x in new.items()}
            for name, values in new.items():
                rows[name][start : start + size] = values
        return rows

    def split_record(self) -> SplitRecord:
        _ = self.rows  # so that a log which is too large is refused before a folder is written
        return super().split_record()

    def train_dataloader(self) -> TrainingBatches:
        return _training_batches(self, self.rows, np.arange(self.config.offline.episodes))


class RecordedLog(TrainingData):
    """The episodes in acquisition records, less the logging run's held-out splits and a fifth."""

    @cached_property
    def logged_by(self) -> Run:
        folder, ours = RunFolder(str(self.config.offline.logged_by)), self.config
        theirs = folder.read_config()
        # Training imports the classes that its own settings name in any case.
        is_named = (theirs.classifier.model, theirs.custom) == (ours.classifier.model, ours.custom)
        return load_run(folder.path, allow_import=is_named)

    @cached_property
    def summary(self) -> DataSummary:
        summary = self.logged_by.task.summary
        check_same_sensor(new_task(self.config, summary), self.logged_by)
        return summary

    @cached_property
    def episodes(self) -> EpisodeLog:
        settings = self.config.offline
        return read_log(settings.records, self.logged_by, settings.labels)

    @cached_property
    def is_held_out(self) -> np.ndarray:
        """(N,) bool. It depends on names alone, so it holds as records are added."""
        hashes = np.array([zlib.crc32(unit.encode()) for unit in self.episodes.units])
        splits = SplitRecord.read(self.logged_by.folder.split)
        held_out = self.episodes.among(splits, ("val", "calibration", "test"))
        if held_out.all():
            raise UserError(
                "The records hold only specimens that the logging run held out, so there is "
                "nothing to learn from. Acquire others, as with --split train."
            )
        held_out |= hashes < HELD_OUT_SHARE * 2**32
        if len(set(held_out)) < 2:
            raise UserError("The records hold too few specimens or patients to hold some out.")
        return held_out

    @cached_property
    def rows(self) -> Rows:
        return self.episodes.trajectory.as_rows() | {"labels": self.episodes.labels}

    @property
    def training_count(self) -> int:
        return int((~self.is_held_out).sum())

    def split_record(self) -> SplitRecord:
        """That of the logging run, and the names of all that is learned from."""
        record, log = SplitRecord.read(self.logged_by.folder.split), self.episodes
        learned = (compress(names, ~self.is_held_out) for names in (log.names, log.units))
        record.patients[LEARNED] = sorted(set(chain(*learned)))
        return record

    def train_dataloader(self) -> TrainingBatches:
        return _training_batches(self, self.rows, np.flatnonzero(~self.is_held_out))

    def val_dataloader(self) -> EvaluationBatches:
        return self.held_out_batches(partial(_take, self.rows), np.flatnonzero(self.is_held_out))


def _training_batches(data: TrainingData, rows: Rows, indices: np.ndarray) -> TrainingBatches:
    labels = rows["labels"].numpy()[indices]
    return data.training_batches(partial(_take, rows), indices, labels)


def _take(rows: Rows, indices: np.ndarray) -> Batch:
    taken = {name: x.index_select(0, torch.from_numpy(indices)) for name, x in rows.items()}
    return Trajectory.from_rows(taken), taken["labels"]
