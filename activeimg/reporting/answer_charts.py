"""One policy's answers in detail: by class, by confidence and by patient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from activeimg.evaluation.held_out import Evaluation
from activeimg.evaluation.intervals import accuracy_interval
from activeimg.evaluation.scores import Scored
from activeimg.reporting.figures import COLOURS, WIDTH, Chart, percent, shortened, tidy

MOST_COUNTED = 12  # classes whose cells have room for their counts
MOST_NAMED = 40  # classes or patients that an axis has room to name
CONFIDENCE_EDGES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
MOST_PATIENTS_DRAWN = 400


def endings_of(scored: Scored) -> dict[str, bool]:
    """The ways for an episode to end, and whether each is early."""
    can_stop = scored.outcomes.probabilities.shape[1] > 1
    return {"full budget": False} | ({"stopping early": True} if can_stop else {})


def confusion_chart(evaluation: Evaluation) -> Chart:
    endings, rows = endings_of(evaluation.scored), []
    summary, classes = evaluation.summary, evaluation.run.classes
    side = min(3.2 + 0.2 * len(classes), WIDTH / 2)
    figure = Figure(figsize=(side * len(endings) + 0.8, side), layout="constrained")
    panels = figure.subplots(1, len(endings), sharey=True, squeeze=False)[0]
    for axes, (ending, early) in zip(panels, endings.items(), strict=True):
        counts = np.array((summary["early_stop"] if early else summary)["confusion"])
        _draw_confusion(axes, counts, classes)
        axes.set_title(ending.capitalize(), size=11)
        rows += [
            (ending, classes[truth], classes[answer], int(counts[truth, answer]))
            for truth, answer in np.ndindex(counts.shape)
        ]
    panels[0].set_ylabel("True class")
    bar = figure.colorbar(panels[0].images[0], ax=panels, shrink=0.7)
    bar.ax.yaxis.set_major_formatter(percent)
    bar.set_label("Share of the true class")
    return Chart("confusion", figure, ("ending", "class", "answer", "specimens"), rows)


def calibration_chart(scored: Scored) -> Chart:
    """How often answers of each confidence are right, and how many there are."""
    figure, rows = Figure(figsize=(WIDTH, 3.7), layout="constrained"), []
    reliability, spread = figure.subplots(1, 2)
    endings, edges = endings_of(scored), np.array(CONFIDENCE_EDGES)
    lowest = min(np.digitize(scored.confidences(x).min(), edges[1:-1]) for x in (False, True))
    reliability.plot(*[[edges[lowest], 1]] * 2, "--", color="0.5", linewidth=1)
    for turn, (ending, early) in enumerate(endings.items()):
        confidences, correct = scored.confidences(early), scored.correct(early)
        bins, colour = np.digitize(confidences, edges[1:-1]), "#e69f00" if early else "#0072b2"
        found = [
            (*edges[number : number + 2], *_bin(confidences, correct, bins == number))
            for number in np.unique(bins)
        ]
        rows += [(ending, *row) for row in found]
        _, _, counts, confidence, accuracy, low, high = np.transpose(found)
        reliability.plot(confidence, accuracy, "o-", color=colour, markersize=4)
        reliability.vlines(confidence, low, high, color=colour, linewidth=1, alpha=0.5)
        width = 0.8 / len(endings)
        places = np.unique(bins) + 0.1 + turn * width
        spread.bar(places, counts, width, align="edge", color=colour, label=ending)
    reliability.set(xlabel="Confidence", ylabel="Share of those answers that are right")
    for axis in (reliability.xaxis, reliability.yaxis):
        axis.set_major_formatter(percent)
    spread.set_xticks(range(lowest, len(edges)), [f"{100 * x:g}" for x in edges[lowest:]])
    spread.set(xlabel="Confidence, in percent", ylabel="Answers")
    spread.legend(frameon=False)
    for axes in (reliability, spread):
        tidy(axes)
    header = ("ending", "from", "to", "answers", "mean_confidence", "accuracy", "low", "high")
    return Chart("calibration", figure, header, rows)


class Patient(NamedTuple):
    """One patient's results when stopping early."""

    patient: str
    specimens: int
    mistakes: int
    accuracy: float
    low: float
    high: float
    full_budget_accuracy: float
    mean_acquisitions: float


def patients_of(scored: Scored) -> list[Patient]:
    """From the least accurate. Empty where patients are not known."""
    members: dict[str, list[int]] = {}
    for row, name in enumerate(scored.groups or ()):
        members.setdefault(name, []).append(row)
    early, full = scored.correct(early=True), scored.correct()
    spent = scored.task.acquisitions_by_step[scored.stop_steps]
    patients = [
        Patient(
            name,
            len(rows),
            int((~early[rows]).sum()),
            float(early[rows].mean()),
            *accuracy_interval(early[rows]),
            float(full[rows].mean()),
            float(spent[rows].mean()),
        )
        for name, rows in members.items()
    ]
    return sorted(patients, key=lambda x: (x.accuracy, -x.specimens, x.patient))


def patient_chart(patients: Sequence[Patient], policy: str) -> Chart:
    figure = Figure(figsize=(WIDTH, 3.4), layout="constrained")
    axes, colour = figure.subplots(), COLOURS[policy]
    ranks = np.unique(np.linspace(0, len(patients) - 1, MOST_PATIENTS_DRAWN).round().astype(int))
    accuracy, low, high = np.transpose([(x.accuracy, x.low, x.high) for x in patients])[:, ranks]
    axes.vlines(ranks + 1, low, high, color=colour, alpha=0.35, linewidth=1.5)
    axes.plot(ranks + 1, accuracy, "o", color=colour, markersize=4)
    overall = 1 - sum(x.mistakes for x in patients) / sum(x.specimens for x in patients)
    axes.axhline(overall, color="0.4", linestyle="--", linewidth=1, label="all specimens")
    if len(patients) <= MOST_NAMED:
        names = [shortened(x.patient, 14) for x in patients]
        axes.set_xticks(ranks + 1, names, rotation=90, size=8, parse_math=False)
    axes.set(xlabel="Patients, from the least accurate", ylabel="Accuracy")
    axes.yaxis.set_major_formatter(percent)
    figure.legend(frameon=False, loc="outside upper right")
    tidy(axes)
    return Chart("patients", figure, Patient._fields, patients)


def _bin(confidences: np.ndarray, correct: np.ndarray, members: np.ndarray) -> tuple[float, ...]:
    means = float(confidences[members].mean()), float(correct[members].mean())
    return int(members.sum()), *means, *accuracy_interval(correct[members])


def _draw_confusion(axes: Axes, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    norm = PowerNorm(0.5, 0, 1)  # which keeps rare mistakes visible
    axes.imshow(shares, cmap="Blues", norm=norm, interpolation="none")
    axes.set_xlabel("Answer")
    if len(classes) > MOST_NAMED:
        axes.set_xlabel("Answer, numbered as in the table of classes")
        return
    names, size = [shortened(name, 16) for name in classes], min(10, 260 / len(classes))
    upright = len(classes) * max(map(len, names)) > 32
    axes.set_xticks(range(len(names)), names, size=size, rotation=90 * upright, parse_math=False)
    axes.set_yticks(range(len(names)), names, size=size, parse_math=False)
    for truth, answer in np.argwhere(counts) if len(classes) <= MOST_COUNTED else ():
        style = {"color": "white" if shares[truth, answer] > 0.4 else "black"}
        count, size = str(counts[truth, answer]), min(12, 80 / len(classes))
        axes.text(answer, truth, count, style, ha="center", va="center", size=size)
