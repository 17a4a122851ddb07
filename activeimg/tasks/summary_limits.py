"""The limits of what is readable, for a run that has only the summary of its data to go by.

That says too little to tell a blank or noisy image from a class that looks so, so they are wide.
"""

import math
from collections.abc import Iterator

import numpy as np

from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.base import Task
from activeimg.tasks.episode_statistics import PARTS
from activeimg.tasks.leds import LedTask
from activeimg.tasks.readability import Limit

SOURCES_WITH_DETAIL = ("synthetic", "malaria", "mnist")
"""Each of their images shows a cell or a digit."""


def summary_limits(task: Task) -> list[Limit]:
    if isinstance(task, LedTask):
        return list(_of_frames(task))
    if not isinstance(sensor := getattr(task, "sensor", None), PatchSensor):
        return []
    limits = _of_preview(task, sensor) if sensor.preview_size else _of_patches(task, sensor)
    return list(limits)


def _of_frames(task: LedTask) -> Iterator[Limit]:
    assert task.summary.frames is not None
    error = task.config.tolerance.gain + task.config.tolerance.led_brightness
    slack = 2 + 100 / task.summary.frames.count  # by which a specimen may leave so few's range
    for part in PARTS:
        yield Limit(fault="saturated", above={f"{part}.saturated": 0.9})
        yield Limit(fault="dark", below={f"{part}.dim": (1 - error) / slack})
        yield Limit(fault="bright", above={f"{part}.bright": (1 + error) * (3 + slack) / 4})


def _of_preview(task: Task, sensor: PatchSensor) -> Iterator[Limit]:
    summary = task.summary
    mean, std = float(np.mean(summary.mean)), float(np.mean(summary.std))
    lowest, highest = summary.field_range or (mean - 4 * std, mean + 4 * std)
    width = highest - lowest
    has_detail = task.config.data.source in SOURCES_WITH_DETAIL
    # No more of an image can be saturated than its mean allows.
    saturated = 0.4 if has_detail else max(highest + 0.15, 0.5)
    yield Limit(fault="saturated", above={"preview.saturated": saturated})
    darkest, brightest = lowest - width - std, highest + width + std
    if lowest > 0:
        factor = min(max(math.sqrt(highest / lowest), 1.5), 3)
        darkest, brightest = lowest / factor, highest * factor
    yield Limit(fault="dark", below={"preview.level": darkest})
    yield Limit(fault="bright", above={"preview.level": brightest})

    if sensor.preview_cost < 100:  # too few samples to tell detail from noise
        signs = [Limit(fault="blank", below={"preview.contrast": 0.01})]
    else:
        signs = [
            Limit(fault="blank", below={"preview.contrast": 0.07}),
            Limit(fault="noise", below={"preview.correlation": 0.2}),
        ]
    if has_detail and sensor.preview_cost >= 16:
        yield from signs
        yield Limit(fault="blank", below={"preview.edges": 0.22})
        if sensor.preview_cost >= 100:
            yield Limit(fault="noise", below={"preview.weaker": 0.15})
        return
    # A class of featureless images would have lain within the range of levels.
    margin = width / 2 + std / 10
    for sign in signs:
        yield Limit(fault=sign.fault, below=sign.below | {"preview.level": lowest - margin})
        yield Limit(fault=sign.fault, below=sign.below, above={"preview.level": highest + margin})


def _of_patches(task: Task, sensor: PatchSensor) -> Iterator[Limit]:
    """A dark patch is often normal, so a black image cannot be told from a miss."""
    mean, std = float(np.mean(task.summary.mean)), float(np.mean(task.summary.std))
    # As far as a patch could stray if it held all the variance of an image with 16 times the usual
    reach = 4 * std * math.sqrt(task.full_samples) / sensor.patch
    yield Limit(fault="dark", below={"looks.level": mean - reach})
    yield Limit(fault="bright", above={"looks.level": mean + reach})
    if task.config.data.source in SOURCES_WITH_DETAIL and sensor.patch >= 8:
        lit = {"looks.level": mean / 2}
        yield Limit(fault="blank", below={"looks.contrast": 0.001}, above=lit)
        noisy = lit | {"looks.contrast": 0.3}
        yield Limit(fault="noise", below={"looks.correlation": 0.2}, above=noisy)
