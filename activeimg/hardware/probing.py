"""Whether the first specimens show a shift of the array, or a focus, outside a run's tolerance."""

import logging
import math
from collections.abc import Iterator

import numpy as np
import torch

from activeimg.errors import UserError
from activeimg.hardware.rig import LedRig
from activeimg.hardware.sites import Site
from activeimg.hardware.survey import Survey
from activeimg.hardware.tolerance import KEY, affordable_ms, reserved_frames
from activeimg.tasks.led_probe import Probe, Ranges
from activeimg.tasks.leds import LedTask

MOST_SPECIMENS = 3
LONE_MARGIN = 0.25  # of a range's width, where there is only one specimen to go by

Specimen = tuple[str, Site]
"""Its key and its place."""

log = logging.getLogger(__name__)


def checked_on_specimens(
    task: LedTask, ranges: Ranges, rig: LedRig, survey: Survey, specimens: Iterator[Specimen]
) -> Iterator[Specimen]:
    """Pass the specimens on, but none that shows something until the instrument has passed.

    One specimen within the ranges is enough. An odd one may be outside, so several must agree.
    """
    probe, held, found = Probe(task), list[Specimen](), list[dict[str, float]]()
    for specimen in specimens:
        if not rig.pixels.holds(rig.pixels.field(specimen[1].box)):
            yield specimen  # which is unreadable
            continue
        readings = _read(probe, rig, survey, specimen[1])
        if readings and readings.pop("detail") < ranges["detail"][0] / 4:
            yield specimen
            continue
        held.append(specimen)
        if readings is None:
            log.warning("The limits leave too little light to check the array's place and focus.")
            break
        found.append(readings)
        is_within = all(ranges[name][0] <= x <= ranges[name][1] for name, x in readings.items())
        if is_within or len(found) == MOST_SPECIMENS:
            break
    for name in found[0] if found else ():
        low, high = ranges[name]
        margin = LONE_MARGIN * (high - low) * (len(found) == 1)
        if all(not low - margin <= x[name] <= high + margin for x in found):
            raise UserError(_refusal(task, name))
    yield from held
    yield from specimens


def _read(probe: Probe, rig: LedRig, survey: Survey, site: Site) -> dict[str, float] | None:
    """None where the limits do not allow its frames."""
    readout = rig.pixels.readout(rig.pixels.field(site.box))
    lights = [rig.drive.light(*x) for x in zip(probe.weights, probe.doses, strict=True)]
    shortest, longest = survey.guard.scope.limits.exposure_ms
    # A long exposure is taken in parts.
    parts = [math.ceil(light.exposure_ms / longest) for light in lights]
    times = [max(x.exposure_ms / n, shortest) for x, n in zip(lights, parts, strict=True)]
    usual = rig.drive.light(probe.weights[0], probe.task.dose)
    usual = usual._replace(photons_per_ms=max(light.photons_per_ms for light in lights))
    reserved, frames = reserved_frames(probe.task, survey, site), []
    with survey.visit(KEY, site._replace(name=KEY, label=None)) as visit:
        each_ms = affordable_ms(survey.guard, usual, sum(parts), reserved)
        if np.average(times, weights=parts) > each_ms:
            return None
        for light, count, exposure_ms in zip(lights, parts, times, strict=True):
            part = light._replace(exposure_ms=exposure_ms)
            counts = (visit.expose(part, readout.region, "check") for _ in range(count))
            frame = np.mean([rig.electrons(x, readout).sum(0) for x in counts], axis=0)
            frames.append(frame * light.exposure_ms / exposure_ms)
    readings = probe.read(torch.from_numpy(np.stack(frames)).float()[None])
    return {name: float(value) for name, value in readings.items()}


def _refusal(task: LedTask, reading: str) -> str:
    tolerance = task.config.tolerance
    if reading == "parallax":
        return (
            "The specimens are further out of focus than the run's tolerance of "
            f"{tolerance.defocus_um:g} µm: their image moves as the light changes sides. Focus, "
            "or train with a larger augment.defocus_um."
        )
    return (
        f"The array is further off centre in {reading[-1]} than the run's tolerance of "
        f"{tolerance.led_shift_mm:g} mm: one side of its dark field is much the brighter. Centre "
        "it, calibrate its LEDs on a diffuser, or train with a larger augment.led_shift_mm."
    )
