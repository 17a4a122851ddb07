"""The data modules of the `offline` learner. Their training batches are logged episodes."""

import logging
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from activeimg.agents.agent import predicting
from activeimg.agents.policies import RandomPolicy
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
    take_specimens,
)
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.replay_memory import Rows
from activeimg.runs.config import Config
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.summary import DataSummary

MAX_LOG_BYTES = 8e9

log = logging.getLogger(__name__)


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
        agent.policy, agent.classifier = RandomPolicy(len(agent.policy.action_features)), None
        generator = torch.Generator().manual_seed(derive_seed(seed, "log"))
        order, size = np.resize(self.splits["train"], total), evaluation_batch_size(task)
        rows: Rows = {}
        for start in range(0, total, size):
            images, labels = take_specimens(self.specimens, order[start : start + size])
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

    def train_dataloader(self) -> TrainingBatches:
        return _training_batches(self, self.rows, np.arange(self.config.offline.episodes))


class RecordedLog(TrainingData):
    """The episodes in acquisition records. A fifth of their specimens or patients is held out."""

    @cached_property
    def logged_by(self) -> Run:
        return load_run(str(self.config.offline.logged_by))

    @cached_property
    def summary(self) -> DataSummary:
        check_same_sensor(self.task_settings(), self.logged_by)
        return self.logged_by.task.summary

    def task_settings(self) -> Config:
        """The settings, with the sizes that the logging run chose for itself."""
        asked = self.logged_by.folder.read_config().sensor
        is_same = self.config.sensor == asked
        return self.config.model_copy(
            update={"sensor": self.logged_by.config.sensor} if is_same else {}
        )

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
        learned = (
            PurePath(x).parts for x in np.array(self.episodes.names)[~self.episodes.is_held_out]
        )
        # A record may name a specimen by a longer path than the split does.
        names = {"/".join(parts[start:]) for parts in learned for start in range(len(parts))}
        for split in record.specimens.keys() - {"train"}:
            for label, keys in record.specimens[split].items():
                used = {key for key in keys if key.partition(" ")[2] in names}
                record.specimens["train"][label] += sorted(used)
                keys[:] = [key for key in keys if key not in used]
        for keys in record.specimens.get("train", {}).values():
            keys.sort()
        return record

    def train_dataloader(self) -> TrainingBatches:
        return _training_batches(self, self.rows, np.flatnonzero(~self.episodes.is_held_out))

    def val_dataloader(self) -> EvaluationBatches:
        held_out, size = np.flatnonzero(self.episodes.is_held_out), evaluation_batch_size(self.task)
        return EvaluationBatches(lambda indices: _take(self.rows, indices), held_out, size)


def _training_batches(data: TrainingData, rows: Rows, indices: np.ndarray) -> TrainingBatches:
    labels = rows["labels"].numpy()[indices]
    return data.training_batches(lambda chosen: _take(rows, chosen), indices, labels)


def _take(rows: Rows, indices: np.ndarray) -> Batch:
    taken = {name: x.index_select(0, torch.from_numpy(indices)) for name, x in rows.items()}
    return Trajectory.from_rows(taken), taken["labels"]
