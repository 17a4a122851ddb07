"""Cluttered, translated digits, after Mnih et al. 2014, "Recurrent Models of Visual Attention"."""

from collections.abc import Iterator

import numpy as np

CANVAS_SIDE = 60
FRAGMENT_SIDE = 8
FRAGMENT_COUNT = 4
CANVASES_AT_ONCE = 2000


def clutter(digits: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield one (60, 60) canvas for each of (N, H, W) digits, with fragments of the others."""
    random = np.random.default_rng(seed)
    count, side = digits.shape[:2]
    for start in range(0, count, CANVASES_AT_ONCE):
        own = np.arange(start, min(start + CANVASES_AT_ONCE, count))
        canvases = np.zeros((len(own), CANVAS_SIDE, CANVAS_SIDE), dtype=np.uint8)
        _paste(canvases, digits[own], random)
        for _ in range(FRAGMENT_COUNT):
            donors = (own + random.integers(1, max(count, 2), len(own))) % count
            _paste(canvases, digits[_random_windows(donors, FRAGMENT_SIDE, side, random)], random)
        yield from canvases


def _paste(canvases: np.ndarray, pieces: np.ndarray, random: np.random.Generator) -> None:
    """Put one square piece on each canvas. The brighter pixel wins, so none erases a stroke."""
    windows = _random_windows(np.arange(len(canvases)), pieces.shape[-1], CANVAS_SIDE, random)
    canvases[windows] = np.maximum(canvases[windows], pieces)


def _random_windows(
    images: np.ndarray, side: int, image_side: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An index that takes (n, side, side) from a stack: one window in each of `images` (n,)."""
    rows, columns = random.integers(0, image_side - side + 1, (2, len(images), 1)) + np.arange(side)
    return images[:, None, None], rows[:, :, None], columns[:, None, :]
