"""The report's figures. They use no pyplot, so they need no display and keep no state."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

COLOURS = {
    "adaptive": "#0072b2",
    "greedy": "#56b4e9",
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
AMOUNT_AXES = {
    "pixel_fraction": ("Samples read, as a share of the field", lambda share: f"{100 * share:g}%"),
    "dose": ("Dose, in photons a pixel", lambda dose: f"{dose:g}"),
}

Box = tuple[int, int, int]
"""Top, left and side, in pixels."""


@dataclass(frozen=True)
class SampleEpisode:
    """One specimen and the looks taken at it."""

    image: np.ndarray
    """(C, H, W)."""
    looks: list[list[Box]]
    """The boxes of each look, finest scale first."""
    caption: str
    correct: bool
    looks_taken: int | None = None
    """Looks after this many were saved by stopping early. None means that all were taken."""


def accuracy_figure(scores: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Accuracy against acquisitions and against samples or dose, from `evaluate` results."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    by_count, by_amount = figure.subplots(1, 2, sharey=True)
    amount = "dose" if next(iter(scores.values()))["dose_by_step"] else "pixel_fraction"
    for policy, score in scores.items():
        accuracy, early, colour = score["accuracy_by_step"], score["early_stop"], COLOURS[policy]
        style = {"color": colour, "marker": "o", "markersize": 4}
        by_amount.plot(score[f"{amount}_by_step"], accuracy, label=policy, **style)
        if len(accuracy) == 1:
            by_count.axhline(accuracy[0], color=colour, linestyle="--", linewidth=1)
            continue
        by_count.plot(score["acquisitions_by_step"], accuracy, **style)
        sweep = score["exit_curve"] or []
        for axes, mean in ((by_count, "mean_acquisitions"), (by_amount, f"mean_{amount}")):
            axes.plot(early[mean], early["accuracy"], "*", color=colour, markersize=11)
            axes.plot([x[mean] for x in sweep], [x["accuracy"] for x in sweep], ":", color=colour)
    by_amount.plot([], [], "*", color="0.4", markersize=11, label="stopping early")
    if any(score["exit_curve"] for score in scores.values()):
        by_amount.plot([], [], ":", color="0.4", label="at other costs")
    by_count.set(xlabel="Exposures" if amount == "dose" else "Acquisitions", ylabel="Accuracy")
    by_count.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_count.yaxis.set_major_formatter(PercentFormatter(1))
    label, tick = AMOUNT_AXES[amount]
    by_amount.set(xlabel=label, xscale="log")
    by_amount.xaxis.set_major_formatter(lambda x, _: tick(x))
    by_amount.xaxis.set_minor_formatter(lambda x, _: tick(x) if f"{x:e}"[0] in "25" else "")
    figure.legend(loc="outside right center", frameon=False)
    for axes in (by_count, by_amount):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure


def episode_figure(episodes: Sequence[SampleEpisode], columns: int = 6) -> Figure:
    """A grid of specimens with their numbered looks."""
    rows = math.ceil(len(episodes) / columns)
    _, height, width = episodes[0].image.shape
    row_height = 1.6 * min(height / width, 2) + 0.45
    figure = Figure(figsize=(1.67 * columns, row_height * rows), layout="constrained")
    for place, episode in enumerate(episodes, start=1):
        draw_episode(figure.add_subplot(rows, columns, place), episode)
    return figure


def draw_episode(axes: Axes, episode: SampleEpisode) -> None:
    _, height, width = episode.image.shape
    axes.imshow(_displayable(episode.image), extent=(0, width, height, 0), interpolation="nearest")
    for number, boxes in enumerate(episode.looks, start=1):
        taken = episode.looks_taken is None or number <= episode.looks_taken
        for scale, (top, left, side) in enumerate(boxes if taken else boxes[:1]):
            style: dict[str, Any] = {"linewidth": 0.5, "alpha": 0.45} if scale else {}
            style["linestyle"] = "-" if taken else ":"
            axes.add_patch(Rectangle((left, top), side, side, fill=False, ec=BOX_COLOUR, **style))
        if taken:
            top, left, _ = boxes[0]
            badge = {"facecolor": BOX_COLOUR, "linewidth": 0, "pad": 0.8}
            axes.text(left, top, str(number), size=6, va="top", bbox=badge)
    colour = "black" if episode.correct else "#c00000"
    axes.set_title(episode.caption, size=8, color=colour, parse_math=False)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return buffer.getvalue()


def _displayable(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) from 0 to 1: the first three channels, with 16-bit data stretched to its peak."""
    peak = 255 if image.dtype == np.uint8 else max(int(image.max()), 1)
    channels = [min(channel, len(image) - 1) for channel in range(3)]
    return image[channels].transpose(1, 2, 0) / peak
