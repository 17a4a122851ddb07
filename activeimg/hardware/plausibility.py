"""What only an instrument can show: a camera at its ceiling, and a light that has just failed.

Whether the measurements suit the run is for `ReadabilityCheck`, as it is without an instrument.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from activeimg.errors import UnreadableError
from activeimg.hardware.pixels import Box
from activeimg.tasks.episode_statistics import NOISE_MARGIN
from activeimg.tasks.leds import LedTask
from activeimg.tasks.summary import DataSummary

PROBE_PHOTONS = 25
PROBE_SLACK = 2
SATURATED_SHARE = 0.02
BLANK_SHARE = 0.9
NO_LIGHT = "a frame is far darker than its exposure should give, so the light may have failed"
SATURATED = "the camera is saturated"


class LedExpectation:
    """Brightness adds over LEDs, so the training frames' range bounds that of any pattern."""

    def __init__(self, task: LedTask, max_count: int) -> None:
        frames, sensor, limits = task.summary.frames, task.sensor, task.config.tolerance
        assert frames is not None
        spread = limits.gain + limits.led_brightness
        self.max_count = max_count
        self.lowest = sensor.photons * np.clip(frames.lowest, 0, None) * max(1 - spread, 0)
        self.pixels = math.prod(sensor.shape[1:])
        self.dark_noise = NOISE_MARGIN * (sensor.camera.read_variance / self.pixels) ** 0.5
        # The brightest LED, with enough doses that neither noise can take it for a failing light
        self.probe_weights = (np.arange(len(self.lowest)) == self.lowest.argmax()).astype(float)
        needed = 2 * PROBE_SLACK * max(self.dark_noise, PROBE_PHOTONS / self.pixels)
        self.probe_doses = max(needed / max(self.lowest.max(), 1e-9), 1)
        peaks = (task.frame_mean + 4 * task.frame_std).amax(1).numpy()
        self.saturates = peaks * (1 + spread) / sensor.camera.full_well

    def check_counts(self, weights: np.ndarray, counts: np.ndarray) -> None:
        if weights @ self.saturates < 1:
            _check_saturation(counts, self.max_count, SATURATED_SHARE)

    def shows_light(self, weights: np.ndarray, electrons: np.ndarray) -> bool:
        """A faint frame may not."""
        mean = float(electrons.sum()) / self.pixels
        return mean > max(self.dark_noise, float(weights @ self.lowest))

    def check_probe(self, electrons: np.ndarray) -> None:
        if electrons.mean() <= self.probe_doses * self.lowest.max() / PROBE_SLACK:
            raise UnreadableError(NO_LIGHT)


class Sighting(NamedTuple):
    part: Box | None
    """None is the whole field."""
    counts: np.ndarray
    values: np.ndarray
    """On the scale of the training images."""


class PatchExpectation:
    """Only a whole field has a known range of brightness.

    Args:
        white, dark: The counts that stand for 1, and that are read without light.
    """

    def __init__(self, summary: DataSummary, white: float, dark: float, max_count: int) -> None:
        typical = float(np.mean(summary.mean))
        lowest, highest = summary.field_range or (typical / 5, 1.0)
        self.max_count, self.dark = max_count, dark / white
        self.too_dark = self.dark + (lowest - self.dark) / 2 if lowest > self.dark else -np.inf
        # Fields of white background are saturated in the training images too.
        filled = highest * white / max_count
        self.saturated_share = 0.5 if filled < 0.5 else 0.999 if filled < 0.99 else 1.0

    def is_blank(self, seen: Sighting) -> bool:
        is_saturated = (seen.counts >= self.max_count).mean() > BLANK_SHARE
        return bool(is_saturated or seen.values.mean() < self.too_dark)

    def is_doubtful(self, seen: Sequence[Sighting], size: tuple[int, int]) -> bool:
        """Whether a patch is blank where the preview was not or, without one, the last is blank."""
        first, *later = seen
        if first.part is not None:
            return self.is_blank(seen[-1])
        bins_per_pixel = np.divide(first.values.shape[1:], size)
        for patch in filter(self.is_blank, later):
            corner, sides = np.reshape(patch.part or (0, 0, *size), (2, 2))
            top, left = np.floor(corner * bins_per_pixel).astype(int).clip(min=0)
            bottom, right = np.ceil((corner + sides) * bins_per_pixel).astype(int)
            foreseen = first.values[:, top:bottom, left:right].mean() - self.dark
            if not foreseen / 4 <= patch.values.mean() - self.dark <= foreseen * 1.25:
                return True
        return False

    def check_counts(self, field: Sighting) -> None:
        _check_saturation(field.counts, self.max_count, self.saturated_share)

    def check_field(self, field: Sighting) -> None:
        self.check_counts(field)
        if field.values.mean() < self.too_dark:
            raise UnreadableError(NO_LIGHT)

    def check_repeat(self, first: Sighting, second: Sighting) -> None:
        """The same part of a specimen must look much the same twice."""
        if (first.counts >= self.max_count).mean() < BLANK_SHARE / 2:
            _check_saturation(second.counts, self.max_count, BLANK_SHARE)
        if second.values.mean() - self.dark < (first.values.mean() - self.dark) / 3:
            raise UnreadableError(NO_LIGHT)


def _check_saturation(counts: np.ndarray, max_count: int, share: float) -> None:
    if (counts >= max_count).mean() > share:
        raise UnreadableError(SATURATED)
