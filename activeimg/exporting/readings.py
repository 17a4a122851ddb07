"""From the numbers that an instrument reads to those that an agent was trained on."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from activeimg.sensors.own import OwnSensor
from activeimg.tasks.base import Task
from activeimg.tasks.leds import LedTask


class RawScale(NamedTuple):
    """The unit of a graph's measurements, and the raw values that stand for 0 and a step of 1."""

    unit: str
    zero: float
    step: float

    def to_agent(self, raw: Tensor) -> Tensor:
        return (raw - self.zero) / self.step


def raw_scale(task: Task) -> RawScale:
    if isinstance(task, LedTask):
        camera = task.sensor.camera
        return RawScale("camera counts", camera.offset, 1 / camera.electrons_per_count)
    files = task.summary.preprocessing
    if isinstance(task.sensor, OwnSensor):
        return RawScale("the sensor's values", 0, 1)
    if files is None or files.dtype == "float32":
        return RawScale("training values", 0, 1)
    return RawScale(f"{files.dtype} levels", 0, np.iinfo(files.dtype).max)
