"""Whether an LED instrument is within the errors that a run was trained for.

A few single-LED frames show how bright the light is, and which LEDs are inside the pupil. They
are taken wherever the stage stands, so each bound allows for an empty field and for any specimen.
"""

import math
from typing import NamedTuple

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.alignment import check_centre
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.guard import Guard, Light, lit_ms
from activeimg.hardware.pixels import Box
from activeimg.hardware.rig import LedRig
from activeimg.hardware.sites import Site
from activeimg.hardware.survey import Survey, Visit
from activeimg.optics.geometry import BRIGHT_FIELD_SHARE, looks_bright_field
from activeimg.optics.pupil_edge import outside_mm
from activeimg.tasks.episode_statistics import NOISE_MARGIN
from activeimg.tasks.led_layout import led_positions_mm
from activeimg.tasks.leds import LedTask

KEY = "instrument"
"""In a record, it stands where a specimen's number would."""
EDGE_LEDS = 12
FRAME_PHOTONS = 750
FRAME_COUNTS = 10
LEAST_SPREAD = 0.1  # no instrument's brightness is known better
MOST_SCATTERED = 0.5  # of a bright-field LED's light, into a pupil that is all to one side


class Readings(NamedTuple):
    """(L,) each, as shares of the light sent. An LED that was not lit has infinite noise."""

    light: np.ndarray
    noise: np.ndarray
    """The most by which the camera may have got it wrong."""


class TrainedLight:
    """What each LED gave the camera in training, as a share of the light sent.

    Attributes:
        bright, dark: (L,) bool, the LEDs that keep to one side of the pupil's edge.
        lowest, highest: (L,), with or without a specimen, before any error in brightness.
    """

    def __init__(self, task: LedTask) -> None:
        frames, self.task, self.tolerance = task.summary.frames, task, task.config.tolerance
        assert frames is not None
        share, channels = task.sensor.photons / task.dose, task.sensor.shape[1]
        mean = share * np.sum(frames.mean, axis=1)
        lowest, highest = (share * channels * np.array(x) for x in (frames.lowest, frames.highest))
        inside = task.leds.bright_field
        looks_inside = inside if task.simulation else looks_bright_field(mean, task.leds.colours)
        self.bright = inside & looks_inside & ~task.crossing
        self.dark = ~(inside | looks_inside | task.crossing)
        # A new specimen may be darker than any in the sample that these figures are from.
        self.lowest = np.clip(lowest - (mean - lowest) / 2, 0, 1) * self.bright
        self.highest = np.maximum(highest + (highest - mean) / 2, ~self.dark)

    def telling_leds(self) -> np.ndarray:
        """The brightest of each colour, then those that are nearest the pupil's edge."""
        colours, config = self.task.leds.colours, self.task.config
        brightest = [np.where(colours == x, self.lowest, -1).argmax() for x in np.unique(colours)]
        nearness = np.abs(self.task.frame_mean.sum(1).numpy() / self.task.dose - BRIGHT_FIELD_SHARE)
        if self.task.simulation and config.optics.na:
            nearness = np.abs(outside_mm(np.asarray(led_positions_mm(config)), config.optics.na))
        candidates = np.flatnonzero(colours == colours[0])
        nearest = candidates[nearness[candidates].argsort(kind="stable")[:EDGE_LEDS]]
        return np.array(list(dict.fromkeys([*brightest, *nearest])))

    def check_calibration(self, calibration: Calibration, lights: np.ndarray) -> None:
        """Its brightness is corrected for, which leaves the side that each LED is on."""
        bright = calibration.bright_field[lights]
        self._check_sides(bright, ~bright)

    def check_readings(self, readings: Readings) -> None:
        (light, noise), colours = readings, self.task.leds.colours
        least, most = light - noise, light + noise
        # Against the brightest LED of each colour, so that the overall brightness cancels
        at_least, at_most = (
            np.array([x[(colours == colour) & np.isfinite(x)].max(initial=0) for colour in colours])
            for x in (least, most)
        )
        unevenness = (1 + self.tolerance.led_brightness) / (1 - self.tolerance.led_brightness)
        scattered = np.maximum(
            MOST_SCATTERED * unevenness * at_most, self.dark * self.highest * self._gains(1)[1]
        )
        self._check_sides(least > scattered, most < BRIGHT_FIELD_SHARE / unevenness * at_least)
        lit = np.flatnonzero(self.bright & np.isfinite(noise))
        for leds in [lit, *lit[:, None]] if len(lit) else []:
            self._check_brightness(leds, readings)

    def _check_sides(self, bright: np.ndarray, dark: np.ndarray) -> None:
        if self.task.simulation:
            check_centre(self.task.config, bright, dark)
        elif crossed := np.flatnonzero((bright & self.dark) | (dark & self.bright)).tolist():
            raise UserError(
                f"The LEDs {crossed} are on the other side of the pupil's edge than in the "
                "training stacks, which is outside this run's tolerance. Put the array back where "
                "it was, or collect stacks with it as it is now."
            )

    def _check_brightness(self, leds: np.ndarray, readings: Readings) -> None:
        light = readings.light[leds].mean()
        noise = np.linalg.norm(readings.noise[leds]) / len(leds)
        low, high = self._gains(len(leds))
        lowest, highest = self.lowest[leds].mean(), self.highest[leds].mean()
        if not low * lowest - noise <= light <= high * highest + noise:
            raise UserError(
                f"The LEDs {leds.tolist()} give {light:.0%} of the light that they should send. "
                f"The run's tolerance is {self.tolerance.gain:.0%} in all the light, and "
                f"{self.tolerance.led_brightness:.0%} in each LED's. Check that the light is on, "
                "with an empty field or a specimen in view, then run `activeimg calibrate`."
            )

    def _gains(self, count: int) -> tuple[float, float]:
        """The range of the mean brightness of so many LEDs, whose own errors partly cancel."""
        overall = max(self.tolerance.gain, LEAST_SPREAD)
        each = self.tolerance.led_brightness / math.sqrt(count)
        return (1 - overall) * (1 - each), (1 + overall) * (1 + each)


def check_instrument(task: LedTask, rig: LedRig, survey: Survey) -> None:
    """Refuse an instrument that its calibration or its frames put outside the run's tolerance."""
    trained, calibration = TrainedLight(task), rig.pixels.calibration
    if calibration is not None:
        trained.check_calibration(calibration, rig.drive.lights)
    # A resumed job finds the stage where it last was, and that place is charged for the light.
    position, is_known = None, calibration is not None
    for event in survey.record.events():
        if event["event"] == "visit":
            position = event["position"] and tuple(event["position"])
        elif event["event"] == "frame":
            is_known = event["key"] != KEY  # a specimen follows only a check that passed
    reserved = reserved_frames(task, survey, here := Site(KEY, position))
    with survey.visit(KEY, here) as visit:
        readings = _measure(task, rig, visit, trained.telling_leds(), reserved)
    if not is_known and np.isinf(readings.noise).all():
        raise UserError(
            "The limits leave no light with which to check the instrument against the run. Raise "
            "limits.dose or limits.light_ms, or run `activeimg calibrate` on an empty field."
        )
    trained.check_readings(readings)


def _measure(task: LedTask, rig: LedRig, visit: Visit, leds: np.ndarray, reserved: int) -> Readings:
    count, channels, height, width = task.sensor.shape
    readings, pixels = Readings(np.zeros(count), np.full(count, np.inf)), rig.pixels
    field = pixels.field(Box(0, 0, *pixels.description.frame))
    if pixels.settings.field is not None:
        field = pixels.field()
    readout, step = pixels.readout(field), channels * rig.electrons_per_count
    wanted = max(task.dose, FRAME_PHOTONS / (height * width), FRAME_COUNTS * step)
    wanted = min(wanted, (pixels.max_count - pixels.offset) * step / 4)
    for number, led in enumerate(leds):
        light = rig.drive.light(np.eye(1, count, led)[0], task.dose)
        shortest, longest = visit.guard.scope.limits.exposure_ms
        longest = min(longest, affordable_ms(visit.guard, light, len(leds) - number, reserved))
        if longest <= 0 or longest < shortest:
            continue
        exposure_ms = float(np.clip(wanted / light.photons_per_ms, shortest, longest))
        counts = visit.expose(light._replace(exposure_ms=exposure_ms), readout.region, "check")
        frame = rig.electrons(counts, readout).sum(0)
        # A frame with no photon has no spread, and rounding to counts need not average out.
        noise = NOISE_MARGIN * math.sqrt((frame.var() + 4 / frame.size) / frame.size) + step / 2
        sent = exposure_ms * light.photons_per_ms
        readings.light[led], readings.noise[led] = frame.mean() / sent, noise / sent
    return readings


def reserved_frames(task: LedTask, survey: Survey, site: Site) -> int:
    """Light is set aside for each specimen at a site, and for one frame more than its episode."""
    specimens = sum(other.position == site.position for other in survey.sites)
    return specimens * (int(task.acquisitions_by_step[-1]) + 1)


def affordable_ms(guard: Guard, light: Light, frames: int, reserved: int) -> float:
    """The exposure of each of so many frames that leaves enough for `reserved` like `light`."""
    scope, spent = guard.scope, guard.spent[guard.position]
    left_ms = scope.limits.light_ms - spent.light_ms
    if scope.limits.dose is not None:
        left_ms = min(left_ms, (scope.limits.dose - spent.dose) / light.photons_per_ms)
    each_ms = (left_ms - reserved * lit_ms(light, scope)) / frames
    return (each_ms - scope.timing.settle_ms) / (scope.camera.discard_frames + 1)
