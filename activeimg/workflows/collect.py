"""`activeimg collect`."""

import logging
import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from activeimg.errors import UnreadableError, UserError
from activeimg.files import atomic_path
from activeimg.hardware.frame_files import write_ome
from activeimg.hardware.live_sensors import Expose
from activeimg.hardware.opening import (
    Model,
    Positions,
    load_model,
    opened,
    read_places,
    settings_of,
)
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.records import Event, Record
from activeimg.hardware.rig import LedRig, Rig
from activeimg.hardware.scope import Scope, load_scope
from activeimg.hardware.sites import Detector
from activeimg.hardware.stacks import StackRecipe
from activeimg.hardware.survey import Survey, Visit, totals
from activeimg.runs.inputs import Given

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
    allow_import: bool = False,
) -> dict[str, Any]:
    """Record every single-LED frame of each specimen, as `led-stacks` trains on them.

    Stacks go to `out/stacks/<label>`, or without a label to `out/unlabelled`.

    Args:
        config: A preset, YAML file or run folder, which gives the LEDs and the frame's size.
        label: The class of every specimen that the table of positions gives none.
        dose: Photons a pixel for each bright-field frame. None fills a quarter of the camera's
            range, if the limits allow. Dark-field frames get up to eight times as much.

    The other arguments are as in `acquire`.
    """
    record, settings, model = (
        Record(out),
        load_scope(scope, overrides),
        load_model(config, allow_import),
    )
    task_config = settings_of(model)
    if task_config.sensor.kind != "leds":
        raise UserError("collect records LED stacks. Give it led-stacks, or settings built on it.")
    if dose is not None and not 0 < dose < math.inf:
        raise UserError(f"--dose is {dose}. Give the photons a pixel, above zero.")
    sites, detector = read_places(positions, detector, limit)
    with record.claimed(resume), opened(settings, model, instrument, data) as scope_in_use:
        guard = scope_in_use.guard
        sites = [x._replace(label=x.label or label) for x in sites or scope_in_use.own_sites]
        for name in {site.label for site in sites}:
            if name and NOT_IN_FILE_NAMES.search(name):
                raise UserError(f"The label '{name}' cannot name a folder. Use a plain word.")
        rig = Rig.of(guard.description, guard.scope)
        leds, lights = rig.all_leds(task_config)
        led_rig = LedRig(rig, task_config, lights, task_config.optics.frame)
        measured = None if rig.calibration is None else rig.calibration.bright_field[lights]
        bright = leds.bright_field if measured is None else measured
        sharing = max(Counter(site.position for site in sites).values())
        recipe = StackRecipe(led_rig, bright, measured is not None, dose, sharing)
        finding_light = partial(led_rig.finding_light, bright, float(recipe.doses.min()))
        survey = Survey(guard, record, sites, detector)
        survey.check_boxes(led_rig.pixels, finding_light)
        record.begin(
            {"command": "collect", "doses": recipe.doses.tolist(), **survey.fingerprint}, rig
        )
        with record.writing():
            for key, site in survey.remaining(finding_light, limit):
                with survey.visit(key, site) as visit:
                    _collect_stack(visit, recipe)
    return totals(record)


def _collect_stack(visit: Visit, recipe: StackRecipe) -> None:
    def take(expose: Expose) -> Event:
        try:
            return {"stack": recipe.take(expose, visit.site.box)}
        except UnreadableError as reason:
            return {"reason": str(reason)}

    result = visit.watched(take)
    if (stack := result.get("stack")) is None:
        visit.note("unreadable", file=visit.site.name, reason=result["reason"])
        log.warning("%s is unreadable: %s.", visit.site.name, result["reason"])
        return
    site, pixels = visit.site, recipe.rig.pixels
    pixel_um = pixels.description.pixel_um
    folder = Path("stacks", site.label) if site.label else Path("unlabelled")
    name = NOT_IN_FILE_NAMES.sub("_", Path(site.name).name[-80:])
    # The record's id keeps apart the stacks of several slides that are moved into one folder.
    path = visit.record.path / folder / f"{visit.record.id}_{visit.key}_{name}.ome.tif"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Readers refuse negative values, and clipping the noise at zero would bias dark frames.
    pedestal = np.float32(max(-stack.min(), 0))
    notes = {"MapAnnotation": {"dark_offset": repr(float(pedestal)), "clear_level": "1"}}
    with visit.guard.interruptions.held():
        with atomic_path(path) as unfinished, tifffile.TiffWriter(unfinished, ome=True) as tiff:
            write_ome(tiff, stack + pedestal, "T", pixel_um and pixel_um * pixels.scale, notes)
        visit.note("stack", file=(folder / path.name).as_posix())
