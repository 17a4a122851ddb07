"""Figures of LED patterns and stacks. Both show x to the right and y downwards, as frames do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from activeimg.optics.geometry import LedArray
from activeimg.reporting.pictures import led_colours, led_places, stretched


@dataclass(frozen=True)
class LitEpisode:
    """The exposures of one specimen."""

    weights: np.ndarray
    """(T, L)."""
    frames: np.ndarray
    """(T, C, H, W)."""
    captions: list[str]
    """For each exposure."""
    title: str
    correct: bool
    exposures_taken: int
    """Those after this many were saved by stopping early."""


def draw_pattern(
    axes: Axes,
    weights: np.ndarray,
    leds: LedArray,
    wavelengths_nm: Sequence[float],
    na: float | None,
) -> None:
    """Each position in the mixed colour of its LEDs, and the pupil as a circle."""
    places, colours = led_colours(weights, leds, wavelengths_nm)
    radius = 0.42 * _spacing(places)
    for place, colour in zip(places, colours, strict=True):
        axes.add_patch(Circle(place, radius, color=colour, linewidth=0))
    if na is not None and leds.sines is not None:
        axes.add_patch(Circle((0, 0), na, fill=False, color="white", linewidth=0.6))
    _frame_places(axes, places, 1.5 * radius)


def episode_figure(
    episodes: Sequence[LitEpisode],
    leds: LedArray,
    wavelengths_nm: Sequence[float],
    na: float | None,
) -> Figure:
    """A row for each specimen, with each pattern beside the frame that it gave."""
    steps = len(episodes[0].weights)
    figure = Figure(figsize=(2.4 * max(steps, 4), 1.4 * len(episodes)), layout="constrained")
    rows = figure.subplots(len(episodes), 2 * steps, squeeze=False)
    for row, episode in zip(rows, episodes, strict=True):
        for step, (left, right) in enumerate(row.reshape(-1, 2)):
            draw_pattern(left, episode.weights[step], leds, wavelengths_nm, na)
            right.imshow(stretched(episode.frames[step]), interpolation="nearest")
            right.set_title(episode.captions[step], size=8, parse_math=False)
            right.set_axis_off()
            for axes in (left, right) if step >= episode.exposures_taken else ():
                axes.fill([0, 1, 1, 0], [0, 0, 1, 1], "white", alpha=0.7, transform=axes.transAxes)
        colour = "black" if episode.correct else "#c00000"
        row[0].set_title(episode.title, size=8, color=colour, parse_math=False)
    return figure


def stack_figure(stack: np.ndarray, numbers: Sequence[int], leds: LedArray) -> Figure:
    """The (L, C, H, W) frames at their LEDs' places, each stretched to its own range.

    Args:
        numbers: Each frame's number in its file. Bright-field frames get theirs in yellow.
    """
    colours, places = np.unique(leds.colours), led_places(leds)
    half = 0.46 * _spacing(np.unique(places, axis=0), along_an_axis=True)
    side = min(0.35 * np.ptp(places, axis=0).max() / half + 1, 16)
    figure = Figure(figsize=(side * len(colours), side), layout="constrained")
    for colour, axes in zip(
        colours, figure.subplots(1, len(colours), squeeze=False)[0], strict=True
    ):
        for led in np.flatnonzero(leds.colours == colour).tolist():
            x, y = places[led]
            axes.imshow(stretched(stack[led]), extent=(x - half, x + half, y + half, y - half))
            badge = {"facecolor": "#ffd400" if leds.bright_field[led] else "white", "pad": 0.6}
            axes.text(
                x - half, y - half, str(numbers[led]), size=6, va="top", bbox=badge | {"lw": 0}
            )
        _frame_places(axes, places, 1.1 * half)
    known = "at their LEDs' positions" if leds.sines is not None else "in order: set leds.layout"
    figure.suptitle(f"Frames {known}. Yellow: bright field", size=9)
    return figure


def _frame_places(axes: Axes, places: np.ndarray, margin: float) -> None:
    (left, top), (right, bottom) = places.min(0) - margin, places.max(0) + margin
    axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect=1, fc="black")


def _spacing(places: np.ndarray, along_an_axis: bool = False) -> float:
    gaps = np.linalg.norm(places[:, None] - places, np.inf if along_an_axis else 2, axis=2)
    return float(gaps[gaps > 0].min(initial=1))
