"""`activeimg calibrate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.alignment import check_centre, check_orientation, describe_centre
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.led_drive import lamp_levels
from activeimg.hardware.live_sensors import LiveLeds
from activeimg.hardware.measuring import Bench, measure_diffuser, measure_field
from activeimg.hardware.opening import Model, load_model, opened, settings_of
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.rig import Rig
from activeimg.hardware.scope import Scope, ScopeConfig, load_scope
from activeimg.hardware.tolerance import TrainedLight
from activeimg.hardware.virtual import Slide
from activeimg.optics.geometry import LedArray
from activeimg.runs.inputs import Given
from activeimg.runs.run import Run
from activeimg.tasks.leds import LedTask

TARGET_LEDS = 24
TARGET_FRAMES = 4


def calibrate(
    config: str | Path | Model,
    *,
    scope: Scope,
    slide: Slide = "field",
    out: str | Path | None = None,
    time_stage: bool = False,
    data: Given | None = None,
    instrument: Instrument | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow_import: bool = False,
) -> dict[str, Any]:
    """Measure an instrument, time its devices, and check its LED array against the frames.

    Args:
        config: A run folder, preset or YAML file, which says what lights are used.
        slide: What is in view. An empty `field` comes first. A `diffuser` then gives the dark-field
            LEDs' brightness, and a defocused `target` shows the array's rotation and mirroring.
        out: The file to write. None is the scope file's `calibration`.
        time_stage: Also move the stage about the middle of its limits, at the end.

    The other arguments are as in `acquire`.
    """
    settings, model = load_scope(scope, overrides), load_model(config, allow_import)
    task_config = settings_of(model)
    if slide not in get_args(Slide):
        raise UserError(f"--slide is '{slide}'. Use one of {', '.join(get_args(Slide))}.")
    if slide != "field" and task_config.sensor.kind != "leds":
        raise UserError(f"--slide {slide} is for LED arrays. A patch run needs only the field.")
    path = _destination(out, settings, slide)
    with opened(settings, model, instrument, data, needs_specimens=False) as scope_in_use:
        if scope_in_use.virtual is not None:
            scope_in_use.virtual.slide = slide
        bench = Bench(scope_in_use.guard)
        description, settings = bench.description, scope_in_use.guard.scope
        leds: LedArray | None = None
        if task_config.sensor.kind == "leds":
            leds, lights = Rig(description, settings, None).all_leds(task_config)
        else:
            lights = np.flatnonzero(lamp_levels(description.lighting, settings.leds.lamp))
        colours = lights * description.lighting.colours // description.lighting.count
        findings: dict[str, Any] = {}
        if slide == "field":
            calibration = measure_field(bench, lights, colours, lit_together=leds is None)
            if leds is not None:
                findings = _check_field(model, bench, calibration, lights)
        elif slide == "diffuser":
            before = Calibration.read(path, description)
            calibration = measure_diffuser(bench, before, lights, colours)
        else:
            assert leds is not None
            calibration = Calibration.read(path, description)
            findings = _check_target(bench, calibration, leds, lights)
        calibration.write(path)
        if time_stage:
            bench.time_stage()
    rates = calibration.counts_per_ms[lights]
    return {
        "calibration": str(path),
        "slide": slide,
        "dark_counts": float(calibration.dark.mean()),
        "flat_range": np.quantile(calibration.flat, [0.01, 0.99]).tolist(),
        "bright_field": np.flatnonzero(calibration.bright_field[lights]).tolist(),
        "counts_per_ms": rates.tolist(),
        "call_ms": bench.timings(),
        **findings,
    }


def _destination(out: str | Path | None, scope: ScopeConfig, slide: Slide) -> Path:
    chosen = out or scope.calibration
    if chosen is None:
        raise UserError("Name the file to write: `calibration` in the scope file, or --out.")
    path = Path(chosen)
    if path.suffix != ".npz" or not path.absolute().parent.is_dir():
        raise UserError(
            f"The calibration file is {path}. Give a .npz name in a folder that exists."
        )
    if slide != "field" and not path.exists():
        raise UserError(f"{path} does not exist yet. Calibrate on an empty field first.")
    if path.exists():
        Calibration.read(path)  # only a calibration may be replaced
    return path


def _check_field(
    model: Model, bench: Bench, calibration: Calibration, lights: np.ndarray
) -> dict[str, Any]:
    config, bright = settings_of(model), calibration.bright_field[lights]
    check_centre(config, bright, ~bright)
    if isinstance(model, Run) and isinstance(model.task, LedTask) and not model.task.simulation:
        # Measured stacks show where their LEDs really were.
        rig = Rig(bench.description, bench.guard.scope, calibration)
        kept = LiveLeds(model.task, rig).rig.drive.lights
        TrainedLight(model.task).check_calibration(calibration, kept)
    return describe_centre(config, bright)


def _check_target(
    bench: Bench, calibration: Calibration, leds: LedArray, lights: np.ndarray
) -> dict[str, Any]:
    if leds.sines is None:
        raise UserError("Checking the orientation needs the LEDs' positions. Set leds.layout.")
    bright = np.flatnonzero(calibration.bright_field[lights] & (leds.colours == leds.colours[0]))
    bright = bright[np.unique(np.linspace(0, len(bright) - 1, TARGET_LEDS).astype(int))]
    exposure_ms = bench.good_exposure(lights[bright[:1]], calibration.dark)
    dark, flat = bench.middle(calibration.dark), bench.middle(calibration.flat)
    frames = [
        ((bench.frame(light, exposure_ms, bench.centre, TARGET_FRAMES) - dark) / flat).sum(0)
        for light in lights[bright, None]
    ]
    return check_orientation(leds.sines[bright], np.array(frames), bench.guard.scope.leds)
