"""Scoring a run on one of its splits, or on new data."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from activeimg.data import DataConfig, Specimens, detect_source, load_specimens
from activeimg.errors import UserError
from activeimg.evaluation.outcomes import play
from activeimg.evaluation.scores import Scored
from activeimg.runs.run import Run
from activeimg.runs.split_record import SplitRecord

SPLITS = ("test", "val", "calibration", "train", "all")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A run's episodes on `specimens[indices]`."""

    run: Run
    specimens: Specimens
    indices: np.ndarray
    split: str
    n_trained_on: int
    scored: Scored

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.run.config.policy,
            "split": self.split,
            "synthetic": self.specimens.synthetic,
            "n_trained_on": self.n_trained_on,
            **self.scored.summary(),
        }


def score_run(run: Run, data: str | Path | None, split: str) -> Evaluation:
    """Play one episode for each specimen of a split."""
    if split not in SPLITS:
        raise UserError(f"--split is '{split}'. Use one of {', '.join(SPLITS)}.")
    record = SplitRecord.read(run.folder.split)
    specimens = load_specimens(_data_config(run, data, bool(record)), run.preprocessing)
    labels = _labels_of_run(specimens, run.classes)
    trained_on, _ = record.locate("train", specimens)
    split, indices = _choose(record, specimens, split, len(trained_on))
    n_trained_on = int(np.isin(indices, trained_on).sum())
    if n_trained_on and split != "train":
        log.warning("%d of these %d specimens were used in training.", n_trained_on, len(indices))

    groups = None if specimens.groups is None else [specimens.groups[i] for i in indices]
    outcomes = play(run.agent, run.task, specimens.images, indices)
    scored = Scored(outcomes, labels[indices], groups, run.stop_rule, run.task.summary.shape[1:])
    return Evaluation(run, specimens, indices, split, n_trained_on, scored)


def _data_config(run: Run, data: str | Path | None, knows_its_data: bool) -> DataConfig:
    config = run.config.data
    if data is not None:
        source = detect_source(data)
        if (source, config.source) == ("mnist", "mnist-cluttered"):
            source = config.source
        return config.model_copy(update={"path": str(data), "source": source})
    if not knows_its_data:
        raise UserError("This run was fitted on your own DataLoader. Name the images with --data.")
    if config.path is not None and not Path(config.path).exists():
        raise UserError(f"The run's data is no longer at {config.path}. Name it with --data.")
    return config


def _choose(
    record: SplitRecord, specimens: Specimens, split: str, n_trained_on: int
) -> tuple[str, np.ndarray]:
    """The run's own split where the data holds it, or else all of data that is new to the run."""
    everything = "all", np.arange(len(specimens))
    if split == "all":
        return everything
    indices, missing = record.locate(split, specimens)
    if len(indices) and not missing:
        return split, indices
    if n_trained_on:
        raise UserError(
            f"This data holds {n_trained_on} of the run's training images, but lacks {missing} of "
            f"its {split} split. Restore them, give --data only new images, or use --split all."
        )
    if split != "test":
        raise UserError(f"This data does not hold the run's {split} split. Use --split all.")
    log.warning("This is not the run's own data, so all %d specimens are scored.", len(specimens))
    return everything


def _labels_of_run(specimens: Specimens, classes: tuple[str, ...]) -> np.ndarray:
    """Labels as indices into the run's classes, matched by name."""
    known = {name.casefold(): label for label, name in enumerate(classes)}
    known |= {name: label for label, name in enumerate(classes)}
    labels = []
    for name in specimens.classes:
        if (label := known.get(name, known.get(name.casefold()))) is None:
            raise UserError(
                f"The data has a class '{name}' that the run does not know. "
                f"Its classes are {', '.join(classes)}."
            )
        labels.append(label)
    return np.array(labels)[specimens.labels]
