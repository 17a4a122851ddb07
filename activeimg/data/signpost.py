"""Signpost: 3×3 tiles, in which looking ahead pays.

The middle tile is the signpost. It points to the one corner that shows the class, and the other
corners show a coin toss. Each of the four edge tiles is a hint, which is right seven times in ten.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from activeimg.data.cache import Contents
from activeimg.data.config import DataConfig
from activeimg.data.drawn import drawn_specimens
from activeimg.data.preprocess import eight_bit
from activeimg.data.specimens import Preprocessing, Specimens

CLASSES = ("across", "down")
TILE = 4  # pixels
SIGNPOST, CORNERS, HINTS = 4, (0, 2, 6, 8), (1, 3, 5, 7)  # tiles, numbered row by row
HINT_ACCURACY = 0.7
GRAIN = 6  # grey levels of noise, so that no two specimens are identical


class Layouts(NamedTuple):
    """Every arrangement of the tiles."""

    symbols: np.ndarray
    """(N, 9). A class, or for the signpost the number of a corner."""
    labels: np.ndarray
    probabilities: np.ndarray


def layouts() -> Layouts:
    rows = []
    for label, corner, *shown in product(range(2), range(4), *[range(2)] * 8):
        symbols = np.insert(shown, SIGNPOST, corner)
        if symbols[CORNERS[corner]] == label:
            hints = np.where(symbols[list(HINTS)] == label, HINT_ACCURACY, 1 - HINT_ACCURACY)
            rows.append((symbols, label, hints.prod()))
    symbols, labels, weights = map(np.array, zip(*rows, strict=True))
    return Layouts(symbols, labels, weights / weights.sum())


def draw(symbols: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(N, 9) symbols as (N, 1, 12, 12) uint8: a bar for a class, a square towards a corner."""
    bars = np.zeros((2, TILE, TILE))
    bars[0, 1:3], bars[1, :, 1:3] = 1, 1
    pointers = np.kron(np.eye(4).reshape(4, 2, 2), np.ones((1, 2, 2)))
    tiles = bars[symbols % 2]
    tiles[:, SIGNPOST] = pointers[symbols[:, SIGNPOST]]
    fields = tiles.reshape(-1, 3, 3, TILE, TILE).swapaxes(2, 3).reshape(-1, 1, 3 * TILE, 3 * TILE)
    return (30 + 190 * fields + random.integers(GRAIN, size=fields.shape)).astype(np.uint8)


def load_signpost(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    def build() -> Contents:
        every, random = layouts(), np.random.default_rng(0)
        drawn = random.choice(len(every.labels), config.synthetic_count, p=every.probabilities)
        labels = every.labels[drawn].tolist()
        return Contents(
            images=draw(every.symbols[drawn], random),
            labels=labels,
            classes=CLASSES,
            names=[f"{CLASSES[label]}/signpost-{n:05}" for n, label in enumerate(labels)],
            preprocessing=eight_bit(1, (3 * TILE, 3 * TILE)),
        )

    return drawn_specimens(config, build, settings=None)
