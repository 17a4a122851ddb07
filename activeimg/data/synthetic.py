"""Drawn red blood cells for the demo. They are not real data.

An infected cell holds one small purple ring. Both classes hold specks of stain debris with the
ring's colour and total density. A coarse preview therefore shows where the stain is, but only a
close look tells a ring from a speck.
"""

import numpy as np

from activeimg.data.cache import Contents
from activeimg.data.config import DataConfig
from activeimg.data.drawn import drawn_specimens
from activeimg.data.preprocess import eight_bit, preprocess
from activeimg.data.specimens import Preprocessing, Specimens

CLASSES = ("healthy", "infected")
SIDE = 48
PATIENT_COUNT = 40
MARK_COUNT_ODDS = (0.3, 0.45, 0.25)  # of one, two or three marks, the ring included
MARK_SPACING = 8.0  # pixels between centres, so that marks stay apart

# Optical densities in red, green and blue.
HAEMOGLOBIN = np.array([0.14, 0.46, 0.38])
PURPLE_STAIN = np.array([0.62, 0.95, 0.28])

# A position is the complex number x + iy, in pixels from the middle of the field.
_AXIS = np.arange(SIDE) - (SIDE - 1) / 2
PIXELS = _AXIS[None, :] + 1j * _AXIS[:, None]


def load_synthetic(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Draw `synthetic_count` cells. A cell depends only on its number."""
    chosen = preprocessing or eight_bit(3, config.size or (SIDE, SIDE))

    def build() -> Contents:
        numbers = range(config.synthetic_count)
        labels = [number % 2 for number in numbers]
        patients = [number // 2 % PATIENT_COUNT for number in numbers]
        stains = np.random.default_rng(0).normal(1, 0.06, (PATIENT_COUNT, 2, 3))
        stains *= np.random.default_rng(1).uniform(0.8, 1.2, (PATIENT_COUNT, 2, 1))
        cells = (
            _draw_cell(bool(labels[n]), stains[patients[n]], np.random.default_rng((2, n)))
            for n in numbers
        )
        return Contents(
            images=(preprocess(cell, chosen, "A synthetic cell") for cell in cells),
            labels=labels,
            classes=CLASSES,
            names=[f"{CLASSES[labels[n]]}/synthetic-{n:05}" for n in numbers],
            preprocessing=chosen,
            groups=[f"patient-{patient:02}" for patient in patients],
        )

    return drawn_specimens(config, build, settings=chosen)


def _draw_cell(infected: bool, stain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return (3, 48, 48) uint8. `stain` (2, 3) scales the two dyes for this patient."""
    centre = complex(*random.uniform(-1.5, 1.5, 2))
    radius = random.uniform(17, 21)
    # The number of marks and their places are the same in both classes, so they betray nothing.
    first, *others = _mark_positions(centre, radius - 5, random)
    marks = _ring(first, random) if infected else _speck(first, random)
    for position in others:
        marks += _speck(position, random)
    dyes = np.stack([_cell_body(centre, radius, random), marks])
    densities = stain * [HAEMOGLOBIN, PURPLE_STAIN] * random.normal(1, 0.03, (2, 3))
    light = random.uniform(228, 242) * np.exp(-np.einsum("dc,dhw->chw", densities, dyes))
    light += random.normal(0, random.uniform(2, 4), light.shape)
    return light.round().clip(0, 255).astype(np.uint8)


def _cell_body(centre: complex, radius: float, random: np.random.Generator) -> np.ndarray:
    """A slightly oval, mottled disc that is paler in the middle. Returns (H, W) dye."""
    offsets = (PIXELS - centre) * _direction(random)
    stretch = random.uniform(1, 1.07)
    distance = np.hypot(offsets.real / stretch, offsets.imag * stretch)
    inside = 0.5 + 0.5 * np.tanh((radius - distance) / 1.1)
    pallor = random.uniform(0.2, 0.5) * np.exp(-((distance / (0.45 * radius)) ** 2))
    waves = np.cos(random.uniform(0.15, 0.9, (2, 5, 1)) * _AXIS + random.uniform(0, 7, (2, 5, 1)))
    mottle = 0.035 * waves[0].T @ waves[1]
    return random.uniform(0.85, 1.15) * inside * (1 - pallor + mottle)


def _mark_positions(centre: complex, reach: float, random: np.random.Generator) -> list[complex]:
    count = 1 + random.choice(len(MARK_COUNT_ODDS), p=MARK_COUNT_ODDS)
    positions: list[complex] = []
    while len(positions) < count:
        position = centre + reach * np.sqrt(random.random()) * _direction(random)
        if all(abs(position - other) >= MARK_SPACING for other in positions):
            positions.append(position)
    return positions


def _ring(position: complex, random: np.random.Generator) -> np.ndarray:
    """A thin ring with a dot of chromatin on it. Returns (H, W) dye."""
    radius = random.uniform(2.0, 2.7)
    ring = np.exp(-0.5 * ((abs(PIXELS - position) - radius) / 0.55) ** 2)
    return _dose(ring + 0.9 * _blob(position + radius * _direction(random), 0.8), random)


def _speck(position: complex, random: np.random.Generator) -> np.ndarray:
    """A solid, lopsided clump. Returns (H, W) dye."""
    lobe = random.uniform(0.3, 1.3) * _direction(random)
    width = random.uniform(1.3, 1.7)
    return _dose(_blob(position + lobe, width) + 0.7 * _blob(position - lobe, width), random)


def _blob(position: complex, width: float) -> np.ndarray:
    return np.exp(-0.5 * (abs(PIXELS - position) / width) ** 2)


def _dose(shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give rings and specks the same amount of dye, so that binning makes them alike."""
    return shape * (random.uniform(13, 20) / shape.sum())


def _direction(random: np.random.Generator) -> complex:
    return np.exp(2j * np.pi * random.random())
