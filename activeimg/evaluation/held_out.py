"""Scoring a run on one of its splits, or on new data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from activeimg.data import Data, DataConfig, Specimens, load_specimens, name_patients
from activeimg.data.config import NO_GROUPS
from activeimg.errors import UserError
from activeimg.evaluation.detection import Detection, check_detection
from activeimg.evaluation.outcomes import play
from activeimg.evaluation.scores import Scored
from activeimg.evaluation.whole_images import whole_image_accuracy
from activeimg.runs.other_data import config_for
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
    n_trained_on: int | None
    """None where the run has no record of its training images."""
    scored: Scored
    kept_together: str = ""
    """What the run's split kept together, in a sentence. Empty where it has no record of one."""
    detection: Detection | None = None
    """Where there are two classes."""
    on_whole_images: float | None = None
    """The accuracy of a `classifier.model` that is shown every pixel."""
    caveats: tuple[str, ...] = ()
    """Why these specimens may flatter the run, or are not all that were given."""

    @classmethod
    def pool(cls, folds: Sequence[Self]) -> Self:
        """The episodes of several folds' runs on one data set, under the first fold's run."""
        if len(folds) == 1:
            return folds[0]
        sizes, wholes = zip(*((len(x.indices), x.on_whole_images) for x in folds), strict=True)
        return replace(
            folds[0],
            indices=np.concatenate([fold.indices for fold in folds]),
            n_trained_on=sum(fold.n_trained_on or 0 for fold in folds),
            scored=Scored.pool([fold.scored for fold in folds]),
            on_whole_images=None if None in wholes else float(np.average(wholes, weights=sizes)),
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        exit_policy = self.run.agent.exit_policy
        summary: dict[str, Any] = {
            "policy": self.run.policy,
            "split": self.split,
            "synthetic": self.specimens.synthetic,
            "optics": self.run.task.optics,
            "n_trained_on": self.n_trained_on,
            "kept_together": self.kept_together or None,
            "group_kind": self.specimens.groups and self.specimens.group_kind,
            **self.scored.summary(),
            "exit_curve": exit_policy and self.scored.exit_curve(exit_policy.rules.values()),
            "accuracy_by_class": self.accuracy_by_class(),
            "whole_image_accuracy": self.on_whole_images,
        }
        summary["early_stop"]["guarantee"] = self.run.stop_guarantee
        if self.detection is not None:
            summary["positive"] = self.run.classes[self.detection.positive]
            summary |= self.detection.summary(self.scored, early=False)
            summary["early_stop"] |= self.detection.summary(self.scored, early=True)
        return summary

    def rescored(self, splits: Sequence[str]) -> Scored:
        """The same run on other splits of its own data."""
        record = SplitRecord.read(self.run.folder.split)
        indices = np.concatenate([record.locate(split, self.specimens)[0] for split in splits])
        return _score(self.run, self.specimens, indices)

    def accuracy_by_class(self) -> dict[str, float]:
        """At the full budget, for each class that is present."""
        labels, correct = self.scored.labels, self.scored.correct()
        return {self.run.classes[x]: float(correct[labels == x].mean()) for x in np.unique(labels)}


def score_run(
    run: Run,
    data: Data | None,
    split: str,
    prevalence: float | None = None,
    positive: str | None = None,
) -> Evaluation:
    """Play one episode for each specimen of a split.

    Args:
        prevalence, positive: For two classes, the share in practice of the one to detect, and
            its name.
    """
    check_detection(run.classes, prevalence, positive)
    record, specimens, trained_on = _open_data(run, data, split)
    labels = labels_of_run(specimens, run.classes)
    split, indices = _choose(record, specimens, split, len(trained_on))
    n_trained_on = int(np.isin(indices, trained_on).sum()) if len(record) else None

    detection = None
    if len(run.classes) == 2:
        splits = record.specimens.values()
        sizes = {name: sum(len(x.get(name, ())) for x in splits) for name in run.classes}
        positive = positive or run.config.stop.sensitivity_class
        detection = Detection.choose(sizes, run.task.error_costs, prevalence, positive)
    caveats = tuple(_caveats(record, specimens, split, indices, trained_on))
    for caveat in caveats:
        log.warning(caveat)
    if split != "all" and specimens.grouping and not record.patients:
        specimens = name_patients(specimens, NO_GROUPS)  # as they were when the split was drawn
    evaluation = Evaluation(
        run,
        specimens,
        indices,
        split,
        n_trained_on,
        _score(run, specimens, indices),
        record.kept_together,
        detection,
        whole_image_accuracy(run, specimens.images, labels, indices),
        caveats,
    )
    if missed := [name for name, score in evaluation.accuracy_by_class().items() if score == 0]:
        log.warning("%s gets no specimen of %s right.", run.policy, ", ".join(missed))
    return evaluation


def choose_specimens(run: Run, data: Data | None, split: str) -> tuple[Specimens, np.ndarray]:
    """The data that `score_run` would read, and the indices that it would play."""
    record, specimens, trained_on = _open_data(run, data, split)
    return specimens, _choose(record, specimens, split, len(trained_on))[1]


def _score(run: Run, specimens: Specimens, indices: np.ndarray) -> Scored:
    labels = labels_of_run(specimens, run.classes)[indices]
    groups = None if specimens.groups is None else [specimens.groups[i] for i in indices]
    outcomes = play(run.agent, run.task, specimens.images, indices, check=run.check)
    return Scored(outcomes, labels, groups, run.stop_rule, run.task)


def _open_data(
    run: Run, data: Data | None, split: str
) -> tuple[SplitRecord, Specimens, np.ndarray]:
    """The last result is the indices of the specimens that the run was trained on."""
    if split not in SPLITS:
        raise UserError(f"--split is '{split}'. Use one of {', '.join(SPLITS)}.")
    record = SplitRecord.read(run.folder.split)
    specimens = _load(run, _data_config(run, data, knows_its_data=len(record) > 0))
    return record, specimens, record.locate("train", specimens)[0]


def _caveats(
    record: SplitRecord,
    specimens: Specimens,
    split: str,
    indices: np.ndarray,
    trained_on: np.ndarray,
) -> Iterator[str]:
    groups = np.array(specimens.groups or ())
    known = [*record.patients.get("train", ()), *(groups[trained_on] if len(groups) else ())]
    if not len(record):
        yield "The run has no record of its training images, so any among these go unnoticed."
    elif count := np.isin(indices, trained_on).sum():
        yield f"{count:,} of these specimens were used in training."
    elif len(groups) and (shared := set(groups[indices]) & set(known)):
        kinds = f"{specimens.group_kind}s"
        yield f"{len(shared)} of these {kinds} have the same names as training {kinds}."
    if split != "all" and (added := record.count_unknown(specimens)):
        yield f"{added} images were added after training. They are in no split, and not scored."


def _load(run: Run, config: DataConfig) -> Specimens:
    """Read the data, with patients if its names follow the run's pattern."""
    specimens = load_specimens(config.model_copy(update={"group_pattern": None}), run.preprocessing)
    try:
        return name_patients(specimens, config.group_pattern)
    except UserError:
        log.warning("These names do not all fit data.group_pattern, so patients are not known.")
        return specimens


def _data_config(run: Run, data: Data | None, knows_its_data: bool) -> DataConfig:
    config = run.config.data
    if data is not None:
        return config_for(run, data)
    if not knows_its_data:
        raise UserError("This run has no record of its data. Name the images with --data.")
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
    log.warning("The run's test split is not in this data, so all %d are scored.", len(specimens))
    return everything


def class_number(name: str, classes: tuple[str, ...]) -> int | None:
    """The class of that name, or else of that name in another letter case."""
    if name in classes:
        return classes.index(name)
    return {known.casefold(): number for number, known in enumerate(classes)}.get(name.casefold())


def labels_of_run(specimens: Specimens, classes: tuple[str, ...]) -> np.ndarray:
    """Labels as indices into the run's classes, matched by name."""
    labels = []
    for name in specimens.classes:
        if (label := class_number(name, classes)) is None:
            raise UserError(
                f"The data has a class '{name}' that the run does not know. "
                f"Its classes are {', '.join(classes)}."
            )
        labels.append(label)
    return np.array(labels)[specimens.labels]
