"""Classical illumination, as sets of LEDs that are equally bright. Each set is (L,) bool."""

import numpy as np

from activeimg.optics.geometry import LedArray

MAX_RINGS = 8
SAME_RADIUS = 2e-3  # NA
HALVES = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}


def halves(sines: np.ndarray) -> dict[str, np.ndarray]:
    """The LEDs on each side of the one nearest the axis. Those in line with it are in neither."""
    offsets = sines - sines[np.linalg.norm(sines, axis=1).argmin()]
    if np.linalg.norm(sines, axis=1).min() > np.linalg.norm(sines.mean(0)) + SAME_RADIUS:
        offsets = sines  # no LED is at the middle of the array
    return {name: offsets @ side > SAME_RADIUS for name, side in HALVES.items()}


def ring_edges(leds: LedArray) -> list[float]:
    """Radii in NA that part the array into a few rings, each all bright field or all dark."""
    assert leds.sines is not None
    radii = np.linalg.norm(leds.sines, axis=1)
    order = radii.argsort()
    radii, bright = radii[order], leds.bright_field[order]
    middles, gaps = (radii[1:] + radii[:-1]) / 2, np.diff(radii)
    pupil = middles[(bright[1:] != bright[:-1]) & (gaps > 1e-6)][:1]
    inner = middles[gaps > SAME_RADIUS]
    if len(inner) >= MAX_RINGS:
        wanted = np.linspace(0, radii[-1], MAX_RINGS)[1:-1]
        inner = inner[np.abs(inner[:, None] - wanted).argmin(axis=0)]
    return sorted({0.0, *np.round([*inner, *pupil], 6).tolist(), 1.0})


def annulus(sines: np.ndarray, inner_na: float, outer_na: float) -> np.ndarray:
    radii = np.linalg.norm(sines, axis=1)
    return (inner_na <= radii) & (radii < outer_na)


def centre(leds: LedArray, brightness: np.ndarray) -> np.ndarray:
    """For each colour, the LED nearest the axis, or the brightest if positions are not known."""
    nearness = brightness if leds.sines is None else -np.linalg.norm(leds.sines, axis=1)
    chosen = np.zeros(len(leds), dtype=bool)
    for colour in np.unique(leds.colours):
        chosen[np.where(leds.colours == colour, nearness, -np.inf).argmax()] = True
    return chosen


def far_apart(leds: LedArray, among: np.ndarray, count: int) -> list[int]:
    """Up to `count` of the LEDs `among`, (L,) bool, each the farthest from those before it."""
    if leds.sines is None:
        return []
    chosen: list[int] = []
    distances = np.where(among, np.inf, -1)
    while len(chosen) < count and distances.max() > 0:
        chosen.append(int(distances.argmax()))
        apart = np.linalg.norm(leds.sines - leds.sines[chosen[-1]], axis=1)
        distances = np.minimum(distances, apart.round(6))
    return chosen
