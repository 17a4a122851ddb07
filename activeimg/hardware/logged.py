"""The episodes in acquisition records, as training would have seen them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.state import Action
from activeimg.data import read_label_table
from activeimg.data.name_index import NameIndex
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.trajectory import PER_EPISODE, Trajectory
from activeimg.errors import UserError
from activeimg.evaluation.held_out import class_number
from activeimg.hardware.live_sensors import LiveSensor, live_sensor
from activeimg.hardware.pixels import Box
from activeimg.hardware.records import Event, Record
from activeimg.runs.run import Run
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.base import Task

LEARNED = "logged"
"""In a run's record of patients: the specimens and patients that it learned from in a log."""


@dataclass(frozen=True)
class EpisodeLog:
    """N labelled episodes. One that stopped early counts as cut short."""

    trajectory: Trajectory
    labels: Tensor
    names: Sequence[str]
    units: Sequence[str]
    """Each episode's patient or, where that is not known, its specimen."""
    answers: Tensor
    """(N,), the class that was answered at the time."""

    def among(self, record: SplitRecord, splits: Sequence[str]) -> np.ndarray:
        """(N,) bool, whether a specimen or its patient is in some of a run's splits, by name."""
        classes = (keys for split in splits for keys in record.specimens.get(split, {}).values())
        index = NameIndex(key.partition(" ")[2] for keys in classes for key in keys)
        others = {name for split in splits for name in record.patients.get(split, ())}
        pairs = zip(self.names, self.units, strict=True)
        return np.array([bool({name, unit} & others or index.find(name)) for name, unit in pairs])


def read_log(
    records: Sequence[str | Path], logged_by: Run, labels: str | Path | None
) -> EpisodeLog:
    """Read every answered specimen. `labels` is a table to use instead of the records' own."""
    episodes, visits, answers = [], [], []
    for record in map(Record, dict.fromkeys(Path(path).resolve() for path in records)):
        record.check_acquired_by(logged_by)
        sensor = live_sensor(logged_by, record.read_rig())
        if sensor.num_actions is None or not logged_by.task.looks:
            raise UserError(
                f"{record.path} holds no choices among patches or a codebook's patterns."
            )
        sampled = record.exploring_seed is not None or logged_by.config.policy == "random"
        for events in record.finished_visits():
            if events[-1]["event"] == "answer":
                episodes.append(_episode(sensor, logged_by.task.looks, record, events, sampled))
                visits.append(events[0])
                answers.append(logged_by.classes.index(events[-1]["label"]))
    if not episodes:
        raise UserError("The records hold no answered specimen.")
    names = [visit["name"] for visit in visits]
    given, units = [visit["label"] for visit in visits], names
    if labels is not None:
        given, units = _look_up(labels, names)
    joined: dict[str, Any] = {
        name: None if parts[0] is None else torch.cat(parts, int(name not in PER_EPISODE))
        for name, *parts in zip(Trajectory._fields, *episodes, strict=True)
    }
    numbers = _class_numbers(given, names, logged_by.classes)
    return EpisodeLog(Trajectory(**joined), numbers, names, units, torch.tensor(answers))


def check_same_sensor(task: Task, logged_by: Run) -> None:
    """Refuse a task in which a logged action or frame would mean something else."""
    ours, theirs = (x.config.model_dump() for x in (task, logged_by.task))
    for settings in (ours, theirs):
        del settings["light"]["actions"]
    for key in ("budget", "sensor", "leds", "optics", "specimen", "camera", "light"):
        if ours[key] != theirs[key]:
            raise UserError(
                f"{key} is {ours[key]}, but the records were acquired with {theirs[key]}. "
                f"Train from {logged_by.folder.config}, with --policy adaptive."
            )


def _episode(
    sensor: LiveSensor, looks: int, record: Record, events: list[Event], sampled: bool
) -> Trajectory:
    """A batch of one, from the record's frames in their order."""
    frames, box = iter(record.read_frames(events[0]["file"])), events[0]["box"]
    sensor.begin(lambda *_: next(frames), box and Box(*box))
    decisions = [x for x in events if x["event"] == "decision" and not x["stop"]]
    environment = SensorEnvironment(sensor, torch.zeros(1), looks, repeats=sensor.repeats)
    seen = [environment.reset()]
    actions, alive = (
        torch.zeros(looks, 1, dtype=torch.long),
        torch.zeros(looks, 1, dtype=torch.bool),
    )
    measurements = torch.zeros(looks, 1, *sensor.measurement_shape)
    probabilities = torch.zeros(looks, 1, sensor.num_actions or 0)
    for step, decision in enumerate(decisions):
        actions[step], alive[step] = decision["choice"], True
        seen.append(environment.step(Action(actions[step], ~alive[step])))
        assert seen[-1].measurement is not None
        measurements[step] = seen[-1].measurement
        # Without exploring, the likeliest action was certain.
        probabilities[step, 0, decision["choice"]] = 1
        if sampled:
            probabilities[step, 0] = torch.tensor(decision["action_probabilities"])
    seen += seen[-1:] * (looks - len(decisions))
    masks = [x.mask for x in seen[:-1] if x.mask is not None]
    is_over = torch.arange(1, looks + 1)[:, None] >= len(decisions)
    return Trajectory(
        preview=seen[0].measurement,
        preview_cost=seen[0].cost,
        remaining=seen[0].remaining,
        actions=actions,
        measurements=measurements,
        masks=torch.stack(masks) if masks else None,
        probabilities=probabilities,
        log_probs=probabilities.gather(2, actions[..., None])[..., 0].where(alive, 1).log(),
        costs=torch.stack([x.cost for x in seen[1:]]) * alive,
        alive=alive,
        terminated=is_over & alive[-1],
        truncated=is_over & ~alive[-1],
    )


def _look_up(table: str | Path, names: list[str]) -> tuple[list[str | None], list[str]]:
    """Each specimen's label, and its patient or else its own name."""
    rows = read_label_table(table)
    index, labels, units = NameIndex(rows), list[str | None](), []
    for name in names:
        if len(found := index.find(name)) != 1:
            raise UserError(f"{table} has {len(found)} rows that fit {name}. Give it exactly one.")
        labels.append(rows[found[0]].label)
        units.append(rows[found[0]].patient or name)
    return labels, units


def _class_numbers(given: list[str | None], names: list[str], classes: tuple[str, ...]) -> Tensor:
    numbers = []
    for name, label in zip(names, given, strict=True):
        if label is None:
            raise UserError(f"{name} has no label. Give a table of each specimen's name and label.")
        if (number := class_number(label, classes)) is None:
            raise UserError(f"{name} is labelled '{label}'. The classes are {', '.join(classes)}.")
        numbers.append(number)
    return torch.tensor(numbers)
