"""Frames and LED patterns as colours, for figures and for the terminal."""

import math
from collections.abc import Sequence

import numpy as np

from activeimg.optics.geometry import LedArray

# Roughly how light of each wavelength in nm looks, as red, green and blue
HUES = {
    440: (0.3, 0.3, 1),
    480: (0.2, 0.5, 1),
    510: (0.1, 1, 0.4),
    580: (1, 1, 0),
    630: (1, 0.2, 0.2),
}
UNLIT = 0.18


def led_places(leds: LedArray) -> np.ndarray:
    """(L, 2): NA in x and y or, where those are not known, a square in the order of the frames."""
    if leds.sines is not None:
        return leds.sines
    numbers = np.concatenate([np.arange(count) for count in np.bincount(leds.colours)])
    rows, columns = np.divmod(numbers, math.ceil(math.sqrt(numbers.max() + 1)))
    return np.stack([columns, rows], axis=1).astype(float)


def led_colours(
    weights: np.ndarray, leds: LedArray, wavelengths_nm: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct place (P, 2), and the mixed colour of its LEDs (P, 3), from 0 to 1."""
    places, place_of = np.unique(led_places(leds), axis=0, return_inverse=True)
    place_of = place_of.ravel()  # numpy 2.0.0 alone gives it a second axis
    hues = [np.interp(wavelengths_nm, list(HUES), x) for x in zip(*HUES.values(), strict=True)]
    light = np.zeros((len(places), 3))
    np.add.at(light, place_of, weights[:, None] * np.transpose(hues)[leds.colours])
    return places, UNLIT + (1 - UNLIT) * (light / (light.max() or 1))


def led_spacing(places: np.ndarray, along_an_axis: bool = False) -> float:
    """The smallest gap between (P, 2) places."""
    gaps = np.linalg.norm(places[:, None] - places, np.inf if along_an_axis else 2, axis=2)
    return float(gaps[gaps > 0].min(initial=1))


def stretched(frame: np.ndarray) -> np.ndarray:
    """(C, H, W) to (H, W, 3) from 0 to 1."""
    return coloured(frame, *np.quantile(frame, [0.005, 0.995]))


def display_range(image: np.ndarray) -> tuple[float, float]:
    """The values shown as black and white: all of 8 bits, or else up to the image's peak."""
    return (0, 255) if image.dtype == np.uint8 else (min(float(image.min()), 0), float(image.max()))


def coloured(frame: np.ndarray, black: float, white: float) -> np.ndarray:
    """(C, H, W) to (H, W, 3) from 0 to 1, of its first three channels."""
    channels = frame[[min(channel, len(frame) - 1) for channel in range(3)]].astype(np.float32)
    return ((channels - black) / ((white - black) or 1)).clip(0, 1).transpose(1, 2, 0)
