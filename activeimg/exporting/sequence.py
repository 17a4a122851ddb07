"""The table of a policy that does the same for every specimen."""

import torch
from torch import Tensor

from activeimg.evaluation.outcomes import PREVIEW, play_batch
from activeimg.optics.levels import drive_levels
from activeimg.runs.run import Run
from activeimg.tasks.led_patterns import CLASSICAL
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

Table = list[list[str | float]]
"""The header, then the rows."""


def sequence_table(run: Run) -> Table | None:
    """Every acquisition of the budget in order, or None if the policy has no such sequence."""
    if run.policy not in ("fixed", "frozen", *CLASSICAL):
        return None
    task = run.task
    played = play_batch(run.agent, task, torch.zeros(1, *task.summary.shape), number=0)
    names, actions = played.answer(0, task)["actions"], torch.from_numpy(played.actions[0])
    if isinstance(task, LedTask):
        return _patterns(task, names, actions)
    if isinstance(task, PatchTask):
        return _regions(task, names, actions.tolist())
    rows: Table = [[number, name] for number, name in enumerate(names, start=1)]
    return [["acquisition", "action"], *rows]


def _patterns(task: LedTask, names: list[str], actions: Tensor) -> Table:
    levels = drive_levels(task.sensor.weights(actions), task.config.leds.levels).long().tolist()
    table: Table = [["acquisition", "action", "dose", *(f"led{n}" for n in range(len(task.leds)))]]
    for number, (name, pattern) in enumerate(zip(names, levels, strict=True), start=1):
        table.append([number, name, task.dose, *pattern])
    return table


def _regions(task: PatchTask, names: list[str], actions: list[int]) -> Table:
    sensor = task.sensor
    table: Table = [["acquisition", "action", "top", "left", "height", "width", "rows", "columns"]]
    for number, (name, action) in enumerate(zip(names, actions, strict=True), start=1):
        if action == PREVIEW and sensor.preview_size is not None:
            table.append([number, name, 0, 0, *sensor.shape[1:], *sensor.preview_size])
            continue
        for top, left, side in sensor.boxes(action):
            table.append([number, name, top, left, side, side, sensor.patch, sensor.patch])
    return table
