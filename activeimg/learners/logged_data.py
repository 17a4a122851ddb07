"""The data modules of the `offline` learner. Their training batches are logged episodes."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch

from activeimg.agents.agent import predicting
from activeimg.agents.policies import RandomPolicy
from activeimg.data.name_index import NameIndex
from activeimg.episodes.loop import rollout
from activeimg.episodes.trajectory import Trajectory
from activeimg.errors import UserError
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.hardware.logged import EpisodeLog, check_same_sensor, read_log
from activeimg.learners.batches import (
    Batch,
    EvaluationBatches,
    TrainingBatches,
    derive_seed,
)
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.replay_memory import Rows
from activeimg.runs.config import Config
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.choose import new_task
from activeimg.tasks.summary import DataSummary

MAX_LOG_BYTES = 8e9


def offline_data(config: Config) -> TrainingData:
    """The episodes in `offline.records` or, with none, those of a simulated random policy."""
    return RecordedLog(config) if config.offline.records else SimulatedLog(config)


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
    """The episodes in acquisition records. A fifth of their specimens or patients is held out."""

    @cached_property
    def logged_by(self) -> Run:
        return load_run(str(self.config.offline.logged_by))

    @cached_property
    def summary(self) -> DataSummary:
        summary = self.logged_by.task.summary
        check_same_sensor(new_task(self.config, summary), self.logged_by)
        return summary

    @cached_property
    def episodes(self) -> EpisodeLog:
        settings = self.config.offline
        episodes = read_log(settings.records, self.logged_by, settings.labels)
        if len(set(episodes.is_held_out)) < 2:
            raise UserError("The records hold too few specimens or patients to hold some out.")
        return episodes

    @cached_property
    def rows(self) -> Rows:
        return self.episodes.trajectory.as_rows() | {"labels": self.episodes.labels}

    @property
    def training_count(self) -> int:
        return int((~self.episodes.is_held_out).sum())

    def split_record(self) -> SplitRecord:
        """That of the logging run, with every specimen that is learned from moved to `train`."""
        record = SplitRecord.read(self.logged_by.folder.split)
        rows = [
            (split, label, key)
            for split, x in record.specimens.items()
            for label in x
            for key in x[label]
        ]
        index = NameIndex(key.partition(" ")[2] for _, _, key in rows)
        learned = compress(self.episodes.names, ~self.episodes.is_held_out)
        used = {found for name in learned for found in index.find(name)}
        for keys in (keys for split in record.specimens.values() for keys in split.values()):
            keys.clear()
        for split, label, key in rows:
            record.specimens["train" if key.partition(" ")[2] in used else split][label].append(key)
        return record

    def train_dataloader(self) -> TrainingBatches:
        return _training_batches(self, self.rows, np.flatnonzero(~self.episodes.is_held_out))

    def val_dataloader(self) -> EvaluationBatches:
        held_out = np.flatnonzero(self.episodes.is_held_out)
        return self.held_out_batches(lambda indices: _take(self.rows, indices), held_out)


def _training_batches(data: TrainingData, rows: Rows, indices: np.ndarray) -> TrainingBatches:
    labels = rows["labels"].numpy()[indices]
    return data.training_batches(lambda chosen: _take(rows, chosen), indices, labels)


def _take(rows: Rows, indices: np.ndarray) -> Batch:
    taken = {name: x.index_select(0, torch.from_numpy(indices)) for name, x in rows.items()}
    return Trajectory.from_rows(taken), taken["labels"]
