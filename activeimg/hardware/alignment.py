"""Checking an LED array's centre, rotation and mirroring against its frames."""

import math
from typing import Any

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.scope import ScopeLedsConfig
from activeimg.optics.geometry import orientation
from activeimg.optics.pupil_edge import outside_mm, possible_shifts
from activeimg.tasks.led_layout import led_positions_mm
from activeimg.tasks.settings import TaskConfig

EDGE_NA = 0.02  # how far off the geometry of measured stacks may be, since it only names LEDs
MAX_ROTATION_DEG = 8.0
MIN_PARALLAX = 0.5  # pixels
UPSAMPLING = 4


def check_centre(config: TaskConfig, bright: np.ndarray, dark: np.ndarray) -> None:
    """Refuse an array whose LEDs no shift within the tolerance would put where they were seen.

    Args:
        bright, dark: (L,) bool, the LEDs seen inside the pupil and outside it. Some are neither.
    """
    positions, na = led_positions_mm(config), config.optics.na
    if positions is None or na is None:
        return
    limit = _shift_limit(config, positions)
    if possible_shifts(positions[bright], positions[dark], na, np.full(3, limit)) is not None:
        return
    crossed = np.flatnonzero(np.where(outside_mm(positions, na) <= 0, dark, bright)).tolist()
    cells = _all_shifts(config, positions, bright, dark)
    measured = "No shift of the array explains that, so some may be dead or misnumbered"
    if cells is not None:
        (x_low, y_low, _), (x_high, y_high, _) = cells.min((0, 1)), cells.max((0, 1))
        measured = "The array is off centre"
        if bright.any():  # which bounds the shift
            measured += (
                f" by {x_low:.2f} to {x_high:.2f} mm in x and {y_low:.2f} to {y_high:.2f} mm in y"
            )
    retrain = "" if _is_measured(config) else ", or train with a larger augment.led_shift_mm"
    raise UserError(
        f"The LEDs {crossed} are on the wrong side of the pupil's edge. {measured}, and the "
        f"tolerance is {limit:.2g} mm. Centre the array, and check leds.offset_mm, "
        f"leds.height_mm and optics.na{retrain}."
    )


def describe_centre(config: TaskConfig, bright: np.ndarray) -> dict[str, Any]:
    """What the LEDs that lit an empty field, (L,) bool, say of an array that `check_centre` passed.

    They change only as one crosses the pupil's edge, so they give a range and no one offset.
    """
    positions, na = led_positions_mm(config), config.optics.na
    if positions is None or na is None:
        return {"centre_na": None, "shift_range_mm": None, "across_the_edge": []}
    cells = _all_shifts(config, positions, bright, ~bright)
    assert cells is not None
    nearest = np.clip(0, cells[:, 0, :2], cells[:, 1, :2])
    least = nearest[np.linalg.norm(nearest, axis=1).argmin()]
    return {
        "centre_na": (least / positions[:, 2].mean()).tolist(),
        "shift_range_mm": np.transpose([cells.min((0, 1)), cells.max((0, 1))])[:2].tolist(),
        "shift_tolerance_mm": _shift_limit(config, positions),
        "across_the_edge": np.flatnonzero(bright != (outside_mm(positions, na) <= 0)).tolist(),
    }


def _all_shifts(
    config: TaskConfig, positions: np.ndarray, bright: np.ndarray, dark: np.ndarray
) -> np.ndarray | None:
    """However far to the side, at a distance that is within the tolerance."""
    assert config.optics.na is not None
    limit = _shift_limit(config, positions)
    far = max(np.abs(positions).max(), limit)
    limits = np.array([far, far, limit])
    return possible_shifts(positions[bright], positions[dark], config.optics.na, limits)


def _shift_limit(config: TaskConfig, positions: np.ndarray) -> float:
    if _is_measured(config):
        return EDGE_NA * float(positions[:, 2].mean())
    return config.tolerance.led_shift_mm


def _is_measured(config: TaskConfig) -> bool:
    return config.data.source == "led-stacks"


def check_orientation(
    sines: np.ndarray, frames: np.ndarray, settings: ScopeLedsConfig
) -> dict[str, Any]:
    """A specimen beyond the focus seems to move away from the LED that lights it.

    Args:
        sines: (N, 2) of bright-field LEDs, as the scope file maps them.
        frames: (N, H, W), of an absorbing specimen with the objective drawn back from it.
    """
    sines = sines - sines.mean(0)
    if np.linalg.matrix_rank(sines, tol=1e-3) < 2:
        raise UserError("Checking the orientation needs three bright-field LEDs not in a line.")
    reference = frames[np.linalg.norm(sines, axis=1).argmin()]
    shifts = np.array([_shift(frame, reference) for frame in frames])
    shifts -= shifts.mean(0)
    fit = np.linalg.lstsq(sines, -shifts, rcond=None)[0].T
    left, stretches, right = np.linalg.svd(fit)
    parallax = stretches[1] * np.linalg.norm(sines, axis=1).max()
    misfit = np.linalg.norm(sines @ fit.T + shifts) / max(float(np.linalg.norm(shifts)), 1e-9)
    if parallax < MIN_PARALLAX or stretches[0] > 2 * stretches[1] or misfit > 0.5:
        raise UserError(
            "The frames show no steady parallax. Use a stained specimen with fine detail, and draw "
            "the objective back until it moves by a few pixels from LED to LED."
        )
    error = left @ right
    actual = error @ orientation(settings.mirror, settings.rotation_deg)
    mirror = bool(np.linalg.det(actual) < 0)
    rotation_deg = math.degrees(math.atan2(-actual[0, 1], actual[1, 1]))
    if np.trace(error) < 2 * math.cos(math.radians(MAX_ROTATION_DEG)):
        quarter = 90 * round(rotation_deg / 90)
        angle = quarter if abs(quarter - rotation_deg) < MAX_ROTATION_DEG else round(rotation_deg)
        raise UserError(
            "The frames show the array turned or mirrored. Set "
            f"leds.mirror: {str(mirror).lower()} and leds.rotation_deg: {angle % 360} in the scope "
            "file, or align it, then calibrate again."
        )
    return {"mirror": mirror, "rotation_deg": rotation_deg, "parallax_pixels": float(parallax)}


def _shift(frame: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The (x, y) in pixels by which `frame` is displaced, at the peak of their correlation."""
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in frame.shape))
    first, second = (np.fft.fft2((x / x.mean() - 1) * window) for x in (frame, reference))
    size = UPSAMPLING * np.array(frame.shape)
    padded = np.zeros(size, dtype=complex)
    padded[np.ix_(*(np.fft.fftfreq(n, 1 / n).round().astype(int) for n in frame.shape))] = (
        first * second.conj()
    )
    peak = np.array(np.unravel_index(np.fft.ifft2(padded).real.argmax(), padded.shape))
    return ((peak + size // 2) % size - size // 2)[::-1] / UPSAMPLING
