"""Drawn tissue with one lesion, for the endoscope. It is not real data.

Two cues lead to the lesion: the tissue reddens towards it, under a mottling that often reverses
that slope within one window, and vessels converge on it. Without cues, both lead to a random place.
A scene's label is the camera position at which its lesion is in the middle of the window.
"""

import numpy as np

from activeimg.data.cache import Contents
from activeimg.data.config import DataConfig
from activeimg.data.drawn import drawn_specimens
from activeimg.data.preprocess import eight_bit
from activeimg.data.specimens import Preprocessing, Specimens

GRID = 9  # camera positions along each side
MOVE, WINDOW = 6, 12  # pixels
SIDE = WINDOW + (GRID - 1) * MOVE
VESSELS = 9
LESION_RADIUS = 2.5  # pixels

HEALTHY = np.array([0.88, 0.72, 0.66])[:, None, None]
INFLAMED = np.array([0.85, 0.22, 0.25])[:, None, None]
VESSEL_SHADE = np.array([0.2, 0.25, 0.05])[:, None, None]
LESION = np.array([0.97, 0.95, 0.55])[:, None, None]

# A position is the complex number x + iy, in pixels.
PIXELS = np.arange(SIDE)[None, :] + 1j * np.arange(SIDE)[:, None]


def load_tissue(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    def build() -> Contents:
        numbers = range(config.synthetic_count)
        places = [number % GRID**2 for number in numbers]
        return Contents(
            images=(
                _draw_scene(places[n], config.tissue_cues, np.random.default_rng((3, n)))
                for n in numbers
            ),
            labels=places,
            classes=[f"r{place // GRID}c{place % GRID}" for place in range(GRID**2)],
            names=[f"tissue-{n:05}" for n in numbers],
            preprocessing=eight_bit(3, (SIDE, SIDE)),
        )

    return drawn_specimens(config, build, settings=config.tissue_cues)


def _draw_scene(place: int, has_cues: bool, random: np.random.Generator) -> np.ndarray:
    """(3, 60, 60) uint8."""
    elsewhere = int(random.integers(GRID**2))
    outwards = PIXELS - _middle(place if has_cues else elsewhere)
    distance = abs(outwards)
    redness = random.uniform(0.8, 1) - distance / 75 + 0.05 * _mottling(random)
    colours = HEALTHY + (INFLAMED - HEALTHY) * redness

    turn = VESSELS * np.angle(outwards) / 2 + random.uniform(0, np.pi) + 0.2 * _mottling(random)
    off_vessel = np.sin(turn) * distance * 2 / VESSELS  # about pixels
    colours = colours - VESSEL_SHADE * np.exp(-(off_vessel**2))
    lesion = np.exp(-((abs(PIXELS - _middle(place)) / LESION_RADIUS) ** 4))
    colours = colours + (LESION - colours) * lesion + random.normal(0, 0.03, colours.shape)
    return np.rint(255 * colours.clip(0, 1)).astype(np.uint8)


def _middle(place: int) -> complex:
    row, column = divmod(place, GRID)
    return complex(column, row) * MOVE + (WINDOW - 1) / 2 * (1 + 1j)


def _mottling(random: np.random.Generator, waves: int = 6) -> np.ndarray:
    """(H, W) smooth noise of unit variance, in blotches about a window across."""
    numbers = random.uniform(0.15, 0.4, waves) * np.exp(2j * np.pi * random.random(waves))
    phases = (PIXELS[..., None] * numbers).real + random.uniform(0, 2 * np.pi, waves)
    return np.sin(phases.astype(np.float32)).sum(axis=2) * (2 / waves) ** 0.5
