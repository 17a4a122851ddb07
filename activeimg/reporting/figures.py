"""What all figures share. They use no pyplot, so they need no display and keep no state."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from activeimg.reporting.pictures import coloured, display_range

COLOURS = {
    "adaptive": "#0072b2",
    "greedy": "#56b4e9",
    "frozen": "#882255",
    "fixed": "#d55e00",
    "random": "#8c8c8c",
    "low-res": "#009e73",
    "centre": "#b8a000",
    "bright-field": "#e69f00",
    "dark-field": "#5b3a8c",
    "dpc": "#cc79a7",
    "ring": "#009e73",
    "full": "#000000",
}
BOX_COLOUR = "#ffd400"
MISTAKE_COLOUR = "#b3261e"
WIDTH = 10  # inches
TILES_ACROSS = 12

Box = tuple[int, int, int]
"""Top, left and side, in pixels."""


@dataclass(frozen=True)
class SampleEpisode:
    """One specimen and the looks taken at it."""

    image: np.ndarray
    """(C, H, W)."""
    looks: list[list[Box]]
    """The boxes of each step, finest scale first. A preview has none."""
    caption: str
    correct: bool
    looks_taken: int | None = None
    """Looks after this many were saved by stopping early. None means that all were taken."""


@dataclass(frozen=True)
class Chart:
    """A figure with its numbers."""

    name: str
    """The stem of its files."""
    figure: Figure
    header: tuple[str, ...]
    rows: Sequence[Sequence[str | float | None]]


class Strip(NamedTuple):
    """A row of (H, W, 3) pictures of one size, each with a caption."""

    title: str
    tiles: list[tuple[str, np.ndarray]]
    colour: str = "black"


def episode_figure(episodes: Sequence[SampleEpisode], columns: int = 6) -> Figure:
    """A grid of specimens with their numbered looks."""
    rows = math.ceil(len(episodes) / columns)
    _, height, width = episodes[0].image.shape
    row_height = 1.6 * min(height / width, 2) + 0.45
    figure = Figure(figsize=(1.67 * columns, row_height * rows), layout="constrained")
    for place, episode in enumerate(episodes, start=1):
        draw_episode(figure.add_subplot(rows, columns, place), episode)
    return figure


def draw_episode(axes: Axes, episode: SampleEpisode, size: float = 8) -> None:
    _, height, width = episode.image.shape
    picture = coloured(episode.image, *display_range(episode.image))
    axes.imshow(picture, extent=(0, width, height, 0), interpolation="nearest")
    for number, boxes in enumerate(episode.looks, start=1):
        taken = episode.looks_taken is None or number <= episode.looks_taken
        for scale, (top, left, side) in enumerate(boxes if taken else boxes[:1]):
            style: dict[str, Any] = {"linewidth": 0.5, "alpha": 0.45} if scale else {}
            style["linestyle"] = "-" if taken else ":"
            axes.add_patch(Rectangle((left, top), side, side, fill=False, ec=BOX_COLOUR, **style))
        if taken and boxes:
            top, left, _ = boxes[0]
            badge = {"facecolor": BOX_COLOUR, "linewidth": 0, "pad": 0.8}
            axes.text(left, top, str(number), size=0.75 * size, va="top", bbox=badge)
    colour = "black" if episode.correct else MISTAKE_COLOUR
    axes.set_title(episode.caption, size=size, color=colour, parse_math=False)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()


def strip_figure(strips: Sequence[Strip]) -> Figure:
    """Strips of equal length, flowing like words. One Axes holds them all, as many are slow."""
    length, (height, width, _) = len(strips[0].tiles), strips[0].tiles[0][1].shape
    across = min(len(strips), max(TILES_ACROSS // length, 1))
    down = math.ceil(len(strips) / across)
    across = math.ceil(len(strips) / down)
    gap = 0.3 if length > 1 else 0.06
    side = min(WIDTH / (across * (length + gap)), 1.9)  # of a tile, in inches
    tall = side * min(height / width, 2)
    wide = tall * width / height
    caption_room = 0.2 if any(caption for caption, _ in strips[0].tiles) else 0
    step_x, step_y = side * (length + gap), tall + 0.3 + caption_room
    figure = Figure(figsize=(across * step_x, down * step_y))
    axes = figure.add_axes((0, 0, 1, 1))
    for number, strip in enumerate(strips):
        left, top = step_x * (number % across) + side * gap / 2, step_y * (number // across) + 0.25
        title = shortened(strip.title, int(12 * side * length))
        axes.text(left, top - 0.06, title, size=9, color=strip.colour, parse_math=False)
        for place, (caption, picture) in enumerate(strip.tiles):
            x, y = left + place * side, top + 0.96 * tall
            axes.imshow(picture, extent=(x, x + 0.96 * wide, y, top), interpolation="none")
            words = shortened(caption, int(15 * side))
            axes.text(x, y + 0.04, words, size=7.5, color="0.3", va="top", parse_math=False)
    axes.set(xlim=(0, across * step_x), ylim=(down * step_y, 0))
    axes.set_axis_off()
    return figure


def percent(share: float, _position: float | None = None) -> str:
    """A tick's label, with as many decimals as it needs."""
    return f"{round(100 * share, 6):g}%"


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def shortened(name: str, length: int) -> str:
    """A name that fits a figure. Its end is kept, since that often tells names apart."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    tail = length // 3
    return (
        name if len(name) <= length else f"{name[: length - tail - 1]}…{name[len(name) - tail :]}"
    )


def as_png(figure: Figure, dpi: int = 140) -> bytes:
    return _saved(figure, format="png", dpi=dpi, bbox_inches="tight")


def as_svg(figure: Figure) -> bytes:
    """Its words stay text, which any script can be written in and an editor can change."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "activeimg"}):
        return _saved(figure, format="svg", metadata={"Date": None}, bbox_inches="tight")


@contextmanager
def any_script() -> Iterator[None]:
    """Draw without a warning for each letter that matplotlib's font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _saved(figure: Figure, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with any_script():
        figure.savefig(buffer, **options)
    return buffer.getvalue()
