"""`activeimg collect`."""

import logging
import math
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from activeimg.errors import UnreadableError, UserError
from activeimg.files import atomic_path
from activeimg.hardware.guard import check_exposure
from activeimg.hardware.opening import (
    Model,
    Positions,
    load_model,
    opened,
    read_places,
    settings_of,
)
from activeimg.hardware.plausibility import NO_LIGHT, SATURATED
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.records import Record, write_ome
from activeimg.hardware.rig import LedRig, Rig
from activeimg.hardware.scope import Scope, load_scope
from activeimg.hardware.sites import Detector
from activeimg.hardware.survey import Survey, Visit, totals
from activeimg.runs.inputs import Given

WELL_SHARE = 0.25  # of the camera's range that a clear bright field fills, by default
DARK_FIELD_FACTOR = 8
SATURATED_SHARE = 0.001
DIMMEST_STACK = 0.01  # the share of the light sent that the best frame must show
NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')

log = logging.getLogger(__name__)


def collect(
    config: str | Path | Model,
    *,
    scope: Scope,
    out: str | Path,
    label: str | None = None,
    dose: float | None = None,
    data: Given | None = None,
    positions: Positions | None = None,
    detector: str | Detector | None = None,
    instrument: Instrument | None = None,
    limit: int | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Record every single-LED frame of each specimen, as `led-stacks` trains on them.

    Stacks go to `out/stacks/<label>`, or without a label to `out/unlabelled`.

    Args:
        config: A preset, YAML file or run folder, which gives the LEDs and the frame's size.
        label: The class of every specimen that the table of positions gives none.
        dose: Photons a pixel for each bright-field frame. None fills a quarter of the camera's
            range. Dark-field frames get up to eight times as much.

    The other arguments are as in `acquire`.
    """
    record, settings, model = Record(out), load_scope(scope, overrides), load_model(config)
    task_config = settings_of(model)
    if task_config.sensor.kind != "leds":
        raise UserError("collect records LED stacks. Give it led-stacks, or settings built on it.")
    if dose is not None and not 0 < dose < math.inf:
        raise UserError(f"--dose is {dose}. Give the photons a pixel, above zero.")
    record.check_free(resume)
    sites, detector = read_places(positions, detector, limit)
    with opened(settings, model, instrument, data) as scope_in_use:
        guard = scope_in_use.guard
        sites = [x._replace(label=x.label or label) for x in sites or scope_in_use.own_sites]
        for name in {site.label for site in sites}:
            if name and NOT_IN_FILE_NAMES.search(name):
                raise UserError(f"The label '{name}' cannot name a folder. Use a plain word.")
        rig = Rig.of(guard.description, guard.scope)
        leds, lights = rig.all_leds(task_config)
        led_rig = LedRig(rig, task_config, lights, task_config.optics.frame)
        bright = (
            leds.bright_field if rig.calibration is None else rig.calibration.bright_field[lights]
        )
        doses = _doses(led_rig, bright, dose)
        finding_light = partial(led_rig.finding_light, bright, float(doses[bright].min()))
        survey = Survey(guard, record, sites, detector)
        survey.check_boxes(led_rig.pixels, finding_light)
        record.begin({"command": "collect", "doses": doses.tolist(), **survey.fingerprint}, rig)
        with record.writing():
            for key, site in survey.remaining(finding_light, limit):
                with survey.visit(key, site) as visit:
                    _collect_stack(visit, led_rig, doses)
    return totals(record)


def _doses(rig: LedRig, bright: np.ndarray, dose: float | None) -> np.ndarray:
    """(L,) photons a pixel. Defaults stay within the longest exposure that is allowed."""
    most = 0.999 * rig.scope.limits.exposure_ms[1] * rig.drive.rates
    full = (rig.pixels.max_count - rig.pixels.offset) * rig.electrons_per_count
    doses = np.minimum(WELL_SHARE * full, most) if dose is None else np.full(len(bright), dose)
    doses = np.where(bright, doses, np.minimum(DARK_FIELD_FACTOR * doses, np.maximum(most, doses)))
    for exposure_ms in doses / rig.drive.rates:
        check_exposure(exposure_ms, rig.scope)
    return doses


def _collect_stack(visit: Visit, rig: LedRig, doses: np.ndarray) -> None:
    try:
        stack = _expose_stack(visit, rig, doses)
    except UnreadableError as reason:
        visit.note("unreadable", file=visit.site.name, reason=str(reason))
        log.warning("%s is unreadable: %s.", visit.site.name, reason)
        return
    site, pixel_um = visit.site, rig.pixels.description.pixel_um
    folder = Path("stacks", site.label) if site.label else Path("unlabelled")
    name = NOT_IN_FILE_NAMES.sub("_", Path(site.name).name[-80:])
    path = visit.record.path / folder / f"{visit.key}_{name}.ome.tif"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Readers refuse negative values, and clipping the noise at zero would bias dark frames.
    pedestal = np.float32(max(-stack.min(), 0))
    notes = {"MapAnnotation": {"dark_offset": repr(float(pedestal)), "clear_level": "1"}}
    with visit.guard.interruptions.held():
        with atomic_path(path) as unfinished, tifffile.TiffWriter(unfinished, ome=True) as tiff:
            write_ome(tiff, stack + pedestal, "T", pixel_um and pixel_um * rig.pixels.scale, notes)
        visit.note("stack", file=(folder / path.name).as_posix())


def _expose_stack(visit: Visit, rig: LedRig, doses: np.ndarray) -> np.ndarray:
    """(L, C, H, W) float32, as shares of the light sent. A saturated frame is taken again."""
    readout, frames = rig.pixels.readout(rig.pixels.checked(rig.pixels.field(visit.site.box))), []
    for weights, first_dose in zip(np.eye(len(doses)), doses.tolist(), strict=True):
        for dose in (first_dose, first_dose / 4, first_dose / 16):
            counts = visit.expose(rig.drive.light(weights, dose), readout.region, "look")
            if (counts >= rig.pixels.max_count).mean() <= SATURATED_SHARE:
                break
        else:
            raise UnreadableError(SATURATED)
        frames.append(rig.electrons(counts, readout) / dose)
    if max(frame.mean() for frame in frames) < DIMMEST_STACK:
        raise UnreadableError(NO_LIGHT)
    return np.stack(frames)
