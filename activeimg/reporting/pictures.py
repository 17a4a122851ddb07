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
    hues = [np.interp(wavelengths_nm, list(HUES), x) for x in zip(*HUES.values(), strict=True)]
    light = np.zeros((len(places), 3))
    np.add.at(light, place_of, weights[:, None] * np.transpose(hues)[leds.colours])
    return places, UNLIT + (1 - UNLIT) * (light / (light.max() or 1))


def stretched(frame: np.ndarray) -> np.ndarray:
    """(C, H, W) to (H, W, 3) from 0 to 1."""
    low, high = np.quantile(frame, [0.005, 0.995])
    scaled = ((frame - low) / ((high - low) or 1)).clip(0, 1)
    return scaled[[min(channel, len(frame) - 1) for channel in range(3)]].transpose(1, 2, 0)
