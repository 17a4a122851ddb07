"""The patterns of a codebook and of the classical policies, before they are quantised."""

import itertools

import numpy as np

from activeimg.errors import UnlitPatternError, UserError
from activeimg.optics import patterns
from activeimg.optics.geometry import LedArray
from activeimg.tasks.led_settings import LightConfig

CLASSICAL = ("centre", "bright-field", "dark-field", "dpc", "ring")


def codebook(light: LightConfig, leds: LedArray) -> dict[str, np.ndarray]:
    """Name → relative brightness (L,). Families that need unknown positions are left out."""
    fields = {"bright": leds.bright_field, "dark": ~leds.bright_field}
    shapes = dict(fields) if {"halves", "rings"} & set(light.codebook) else {}
    if "halves" in light.codebook and leds.sines is not None:
        for (side, half), field in itertools.product(patterns.halves(leds.sines).items(), fields):
            shapes[f"{field}-{side}"] = half & fields[field]
    if "rings" in light.codebook and leds.sines is not None:
        for number, radii in enumerate(itertools.pairwise(patterns.ring_edges(leds))):
            shapes[f"ring{number}"] = patterns.annulus(leds.sines, *radii)
    named = {name: _own_pattern(name, lit, len(leds)) for name, lit in light.patterns.items()}
    built = dict(shapes)
    if "colours" in light.codebook:
        coloured = itertools.product((shapes or fields).items(), np.unique(leds.colours))
        built |= {f"{name}-c{n}": shape & (leds.colours == n) for (name, shape), n in coloured}
    if "singles" in light.codebook:
        built = {f"led{n}": lit for n, lit in enumerate(np.eye(len(leds), dtype=bool))} | built
    seen = set()
    for name, lit in built.items():
        if lit.any() and lit.tobytes() not in seen:
            seen.add(lit.tobytes())
            named.setdefault(name, lit.astype(float))
    if not named:
        raise UserError("The codebook is empty. Fill in light.codebook or light.patterns.")
    return named


def classical_sequence(
    policy: str, light: LightConfig, leds: LedArray, brightness: np.ndarray, looks: int
) -> np.ndarray:
    """(looks, L) bool."""
    shapes = _classical_shapes(policy, light, leds, brightness)
    colours = np.unique(leds.colours)
    if light.colour is None and len(colours) > 1:
        raise UserError(f"The {policy} policy needs light.colour: all, in-turn, or a number.")
    if isinstance(light.colour, int) and light.colour not in colours:
        raise UserError(f"light.colour is {light.colour}. Use one of {colours.tolist()}.")
    sequence = np.array([shapes[look % len(shapes)] for look in range(looks)])
    if light.colour == "in-turn":
        sequence &= leds.colours == np.resize(colours, looks)[:, None]
    elif isinstance(light.colour, int):
        sequence &= leds.colours == light.colour
    if not sequence.any(axis=1).all():
        raise UnlitPatternError(
            f"The {policy} policy lights no LED of this array in some exposure."
        )
    return sequence


def ring_choices(leds: LedArray) -> list[tuple[float, float]]:
    """The annuli to try: each ring, and each pair of neighbouring rings."""
    edges = patterns.ring_edges(leds)
    return [*itertools.pairwise(edges), *zip(edges, edges[2:], strict=False)]


def _classical_shapes(
    policy: str, light: LightConfig, leds: LedArray, brightness: np.ndarray
) -> list[np.ndarray]:
    if policy == "centre":
        return [patterns.centre(leds, brightness)]
    if policy in ("bright-field", "dark-field"):
        return [leds.bright_field == (policy == "bright-field")]
    sines = leds.sines
    assert sines is not None
    if policy == "dpc":
        return [half & leds.bright_field for half in patterns.halves(sines).values()]
    if light.ring is None:
        raise UserError("The ring policy needs light.ring, its inner and outer NA.")
    return [patterns.annulus(sines, *light.ring)]


def _own_pattern(name: str, lit: dict[int, float], count: int) -> np.ndarray:
    if not any(lit.values()) or max(lit) >= count:
        raise UserError(f"light.patterns.{name} must light some of the LEDs 0 to {count - 1}.")
    if len(name.split()) != 1:
        raise UserError(f"light.patterns names '{name}'. Use one word, as spaces part actions.")
    return np.array([lit.get(number, 0.0) for number in range(count)])
