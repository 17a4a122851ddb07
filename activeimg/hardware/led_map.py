"""Which of an instrument's lights stands for each of a model's LEDs."""

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.protocol import Lighting
from activeimg.hardware.scope import ScopeLedsConfig
from activeimg.optics.geometry import LedArray, orientation
from activeimg.tasks.led_layout import positions_mm
from activeimg.tasks.settings import TaskConfig

SAME_COLOUR_NM = 45


def match_leds(
    config: TaskConfig,
    leds: LedArray,
    lighting: Lighting,
    settings: ScopeLedsConfig,
    in_order: np.ndarray | None,
) -> np.ndarray:
    """(L,) indices of lights.

    Args:
        in_order: (L,), the match if the instrument numbers its lights as the training stacks did.
            None if their counts differ.
    """
    colours = np.arange(lighting.count) * lighting.colours // lighting.count
    wanted = leds.colours if settings.map else _match_colours(config, lighting)[leds.colours]
    if in_order is not None:
        positions = lighting.count // lighting.colours
        is_alike = config.led_colours == lighting.colours
        in_order = wanted * positions + in_order % positions if is_alike else None
    turn = orientation(settings.mirror, settings.rotation_deg)
    seen = (
        None if lighting.sines is None else np.tile(lighting.sines, (lighting.colours, 1)) @ turn.T
    )
    if settings.map is not None:
        lights = np.array(settings.map)
        if len(set(settings.map)) != len(leds) or len(lights) != len(leds):
            raise UserError(f"leds.map must name {len(leds)} different lights, one for each LED.")
        if lights.max() >= lighting.count:
            raise UserError(f"leds.map names light {lights.max()} of only {lighting.count}.")
    elif leds.sines is not None and seen is not None:
        distances = np.linalg.norm(leds.sines[:, None] - seen, axis=2)
        lights = np.where(wanted[:, None] == colours, distances, np.inf).argmin(axis=1)
    elif in_order is None:
        raise UserError(
            f"The run has {len(leds)} LEDs and the instrument {lighting.count}, and they cannot be "
            "matched by position. Give leds.map in the scope file."
        )
    elif np.allclose(turn, np.eye(2)):
        lights = in_order
    elif (order := leds.permutation(turn.T)) is not None:
        lights = in_order[order]
    else:
        raise UserError(
            "leds.mirror and leds.rotation_deg need an array whose known positions fall on one "
            "another when it is turned so. Align the array, or give leds.map."
        )
    if leds.sines is not None and seen is not None:
        errors = np.linalg.norm(leds.sines - seen[lights], axis=1)
        limit, setting = _tolerance_na(config, settings)
        if errors.max() > limit or len(set(lights.tolist())) < len(lights):
            x, y = leds.sines[errors.argmax()]
            raise UserError(
                f"The instrument has no light of its own for the run's LED {errors.argmax()}, at "
                f"NA ({x:.3f}, {y:.3f}): the nearest is {errors.max():.3f} away, and "
                f"{setting} allows {limit:.2g}. Check the array's distance, or train with its "
                "geometry."
            )
    return lights


def _tolerance_na(config: TaskConfig, settings: ScopeLedsConfig) -> tuple[float, str]:
    """How far a light may be from the LED that it stands for, and the setting that says so."""
    shift_mm, positions = config.tolerance.led_shift_mm, positions_mm(config.leds)
    if not shift_mm or positions is None:
        return settings.tolerance_na, "leds.tolerance_na"
    # Sideways on two axes, and along the third, which turns only an oblique LED
    distances = np.linalg.norm(positions, axis=1)
    turns = (2**0.5 + np.linalg.norm(positions[:, :2], axis=1) / distances) / distances
    return shift_mm * float(turns.max()), f"the run's augment.led_shift_mm of {shift_mm:g}"


def _match_colours(config: TaskConfig, lighting: Lighting) -> np.ndarray:
    """The instrument's colour for each of the run's: by wavelength where both know it."""
    wanted, offered = np.array(config.leds.wavelengths_nm), lighting.wavelengths_nm
    is_unstated = config.leds.wavelengths_nm == type(config.leds)().wavelengths_nm
    if offered is None or (
        is_unstated and config.data.source == "led-stacks" and not config.camera.colour
    ):
        if config.led_colours == lighting.colours:
            return np.arange(lighting.colours)
    elif not config.camera.colour:
        gaps = np.abs(wanted[:, None] - offered)
        if gaps.min(axis=1).max() <= SAME_COLOUR_NM and len(set(gaps.argmin(axis=1))) == len(
            wanted
        ):
            return gaps.argmin(axis=1)
    needed = "white" if config.camera.colour else f"{wanted.tolist()} nm"
    found = f", of about {list(offered)} nm" if offered else ""
    raise UserError(
        f"The run's LEDs have {config.led_colours} colour(s), {needed}, but the instrument's have "
        f"{lighting.colours}{found}. Choose its colours in the scope file, or give leds.map."
    )
