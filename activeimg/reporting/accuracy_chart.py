"""Accuracy against what is spent: acquisitions, samples or dose, and seconds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from activeimg.reporting.figures import COLOURS, WIDTH, Chart, percent, tidy

Score = Mapping[str, Any]

AMOUNTS = {
    "acquisitions": "Acquisitions",
    "pixel_fraction": "Samples read, as a share of the field",
    "dose": "Dose, in photons a pixel",
    "seconds": "Seconds",
}
WIDE = 8  # a ratio of largest to smallest that calls for a logarithmic axis
ACCURACY_TICKS = (0, 0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999, 1)


def accuracy_chart(scores: Mapping[str, Score]) -> Chart:
    """From each policy's `evaluate` result."""
    first = next(iter(scores.values()))
    amounts = [name for name in AMOUNTS if first.get(f"{name}_by_step")]
    drawn = [name for name in amounts if name != "pixel_fraction" or "dose" not in amounts]
    figure = Figure(figsize=(WIDTH, 4.2), layout="constrained")
    panels = figure.subplots(1, len(drawn), sharey=True, gridspec_kw={"wspace": 0.06})
    for axes, amount in zip(panels, drawn, strict=True):
        for policy, score in scores.items():
            _draw_policy(axes, amount, policy, score)
        _label_amount(axes, amount, scores)
        tidy(axes)
    _label_accuracy(panels[0], scores)
    if any(len(score["accuracy_by_step"]) > 1 for score in scores.values()):
        panels[1].plot([], [], "*", color="0.4", markersize=11, label="stopping early")
    if any(score["exit_curve"] for score in scores.values()):
        panels[1].plot([], [], ":", color="0.4", label="at other costs")
    handles, labels = panels[1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=7, frameon=False)
    rows = [(policy, *row) for policy, score in scores.items() for row in _rows(score, amounts)]
    return Chart("accuracy", figure, ("policy", "point", *amounts, "accuracy", "low", "high"), rows)


def _draw_policy(axes: Axes, amount: str, policy: str, score: Score) -> None:
    accuracy, spent = score["accuracy_by_step"], score[f"{amount}_by_step"]
    style: dict[str, Any] = {"color": COLOURS[policy], "zorder": 3 if policy == "adaptive" else 2}
    if len(accuracy) == 1 and amount == "acquisitions":  # the whole field at once, as a reference
        axes.axhline(accuracy[0], linestyle="--", linewidth=1, **style)
        return
    axes.plot(spent, accuracy, "o-", markersize=4, label=policy, **style)
    axes.plot([spent[-1]] * 2, score["accuracy_ci"], "_-", linewidth=1, alpha=0.5, **style)
    if len(accuracy) > 1:
        early, sweep, mean = score["early_stop"], score["exit_curve"] or [], f"mean_{amount}"
        axes.plot([x[mean] for x in sweep], [x["accuracy"] for x in sweep], ":", **style)
        axes.plot(early[mean], early["accuracy"], "*", markersize=14, mec="white", **style)


def _label_amount(axes: Axes, amount: str, scores: Mapping[str, Score]) -> None:
    spent = np.concatenate([score[f"{amount}_by_step"] for score in scores.values()])
    axes.set_xlabel(AMOUNTS[amount])
    if amount == "acquisitions":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return

    def tick(value: float, _: float) -> str:
        return percent(value) if amount == "pixel_fraction" else f"{value:g}"

    if spent.max() > WIDE * spent.min() > 0:
        axes.set_xscale("log")
        axes.tick_params("x", which="both", length=3.5, pad=3.5)
        minor = "25" if spent.max() < 100 * spent.min() else ""
        axes.xaxis.set_minor_formatter(lambda x, at: tick(x, at) if f"{x:e}"[0] in minor else "")
    axes.xaxis.set_major_formatter(tick)


def _label_accuracy(axes: Axes, scores: Mapping[str, Score]) -> None:
    """Where errors differ widely, a linear axis would squash the policies that matter."""
    points = [x for s in scores.values() for x in (*s["accuracy_by_step"], *s["accuracy_ci"])]
    ceiling = 1 + max(1 - max(points), 0.01)
    axes.set_ylabel("Accuracy")
    if ceiling - min(points) > WIDE * (ceiling - max(points)):
        stretch = lambda y: -np.log(np.maximum(ceiling - y, 1e-9)), lambda y: ceiling - np.exp(-y)
        axes.set_yscale("function", functions=stretch)
        limits = min(points) - 0.1 * (1 - min(points)), max(points) + 0.25 * (ceiling - 1)
        axes.set_yticks([x for x in ACCURACY_TICKS if x in (0, 1) or 1 - x > 0.4 * (ceiling - 1)])
        axes.set(ylim=limits, ylabel="Accuracy, stretched near 100%")
    axes.yaxis.set_major_formatter(percent)


def _rows(score: Score, amounts: list[str]) -> Iterator[tuple[str | float | None, ...]]:
    *steps, last = zip(*(score[f"{x}_by_step"] for x in (*amounts, "accuracy")), strict=True)
    for step in steps:
        yield "step", *step, None, None
    yield "full budget", *last, *score["accuracy_ci"]
    stops = [("stopping early", score["early_stop"])]
    stops += [(f"exit at cost {x['cost']:g}", x) for x in score["exit_curve"] or []]
    for name, stop in stops:
        spent = (stop[f"mean_{amount}"] for amount in amounts)
        yield name, *spent, stop["accuracy"], *stop.get("accuracy_ci", (None, None))
