"""Checking an LED array's centre, rotation and mirroring against its frames."""

import math
from typing import Any

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.scope import ScopeLedsConfig
from activeimg.optics.geometry import LedArray, orientation

EDGE_NA = 0.02  # an LED this near the pupil's edge may fall on either side of it
MAX_ROTATION_DEG = 8.0
MIN_PARALLAX = 0.5  # pixels
UPSAMPLING = 4


def check_centre(leds: LedArray, bright: np.ndarray, na: float | None) -> dict[str, Any]:
    """Compare the LEDs that lit an empty field, (L,) bool, with those that should have."""
    if leds.sines is None:
        return {"centre_na": None, "across_the_edge": []}
    expected = leds.sines[leds.bright_field].mean(0) if na and leds.bright_field.any() else 0
    # If the array is off to one side, the LEDs on its other side enter the pupil.
    x, y = expected - leds.sines[bright].mean(0)
    radii = np.linalg.norm(leds.sines, axis=1)
    changed = np.flatnonzero(bright != leds.bright_field) if na else np.array([], dtype=int)
    if wrong := [int(led) for led in changed if abs(radii[led] - na) > EDGE_NA]:
        raise UserError(
            f"The LEDs {wrong} are on the wrong side of the pupil, or dead. The array seems off "
            f"centre by NA ({x:.3f}, {y:.3f}). Check its centring, its distance and optics.na."
        )
    return {"centre_na": [float(x), float(y)], "across_the_edge": changed.tolist()}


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
