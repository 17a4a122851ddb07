"""Pictures of LED patterns and stacks. Both show x to the right and y downwards, as frames do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from activeimg.optics.geometry import LedArray
from activeimg.reporting.pictures import led_colours, led_places, led_spacing, stretched

if TYPE_CHECKING:
    from activeimg.tasks.leds import LedTask

PATTERN_SIDE = 256  # pixels
OVERSAMPLING = 2  # Pillow draws without smoothing


def pattern_picture(weights: np.ndarray, task: "LedTask", side: int = PATTERN_SIDE) -> np.ndarray:
    """(side, side, 3) from 0 to 1: each place in the mixed colour of its LEDs, and the pupil."""
    roots = np.sqrt(weights)  # which keep a dim LED visible
    places, colours = led_colours(roots, task.leds, task.config.leds.wavelengths_nm)
    radius, canvas = 0.42 * led_spacing(places), OVERSAMPLING * side
    middle = (places.min(0) + places.max(0)) / 2
    scale = canvas / (np.ptp(places, axis=0).max() + 3 * radius)
    picture = Image.new("RGB", (canvas, canvas))
    pen = ImageDraw.Draw(picture)
    for place, colour in zip(places, (255 * colours).round().astype(int), strict=True):
        pen.circle(list(scale * (place - middle) + canvas / 2), scale * radius, tuple(colour))
    if (na := task.config.optics.na) is not None and task.leds.sines is not None:
        pen.circle(list(canvas / 2 - scale * middle), scale * na, outline="white", width=3)
    return np.asarray(picture.reduce(OVERSAMPLING), np.float32) / 255


def stack_figure(stack: np.ndarray, numbers: Sequence[int], leds: LedArray) -> Figure:
    """The (L, C, H, W) frames at their LEDs' places, each stretched to its own range.

    Args:
        numbers: Each frame's number in its file. Bright-field frames get theirs in yellow.
    """
    colours, places = np.unique(leds.colours), led_places(leds)
    half = 0.46 * led_spacing(np.unique(places, axis=0), along_an_axis=True)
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
        (left, top), (right, bottom) = places.min(0) - 1.1 * half, places.max(0) + 1.1 * half
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], fc="black")
    known = "at their LEDs' positions" if leds.sines is not None else "in order: set leds.layout"
    figure.suptitle(f"Frames {known}. Yellow: bright field", size=9)
    return figure
