"""Scores and comparisons as tables of strings, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any

Result = Mapping[str, Any]
Row = tuple[str, ...]
Table = tuple[str, Row, list[Row]]
"""A title, a header and rows."""

MISSING = "–"


def tables(comparison: Result) -> list[Table]:
    """Every table of `comparison.json`. For one run, `{"policies": {name: summary}}` will do."""
    scores, seeds = comparison["policies"], comparison.get("seeds", ())
    first = next(iter(scores.values()))
    note = f", seed {seeds[0]}" if len(seeds) > 1 else ""
    stops = any(map(can_stop, scores.values()))
    parts = [_accuracy, *[_stopping] * stops]
    if "positive" in first:
        parts += [_detection, *[_early_detection] * stops, _in_practice]
    found = []
    for part in parts:
        title, columns = part(first)
        if columns:
            rows = [(name, *part(score)[1].values()) for name, score in scores.items()]
            found.append((title + note, ("Policy", *columns), rows))
    if first.get("whole_image_accuracy") is not None:
        rows = [
            (name, f"{x['accuracy']:.2%}", _number(x["whole_image_accuracy"], ".2%"))
            for name, x in scores.items()
        ]
        found.append((f"The classifier{note}", ("Policy", "On canvases", "On whole images"), rows))
    return [*found, *_compared(comparison)]


def can_stop(score: Result) -> bool:
    return len(score["accuracy_by_step"]) > 1


def stated_guarantee(score: Result) -> str:
    """Empty where there is none, or where a tolerance has no early answers to bound."""
    known = score["early_stop"]["guarantee"]
    matters = known and (can_stop(score) or known.get("sensitivity_class"))
    return known["statement"] if matters else ""


def confusion_table(score: Result) -> Table:
    classes = score["classes"]
    counts = zip(classes, score["confusion"], strict=True)
    rows = [(name, *(f"{count:,}" for count in row)) for name, row in counts]
    return "Answers at the full budget", ("True class", *classes), rows


def navigation_table(result: Result) -> Table:
    rows: list[Row] = [
        (name, share(x, "success_rate"), _number(x["path_ratio"]), _number(x["mean_moves"]))
        for name, x in {result["policy"]: result, **result["baselines"]}.items()
    ]
    title = f"{result['n']:,} episodes (split: {result['split']})"
    return title, ("Policy", "Success (95% interval)", "Path over the shortest", "Moves"), rows


def measure_name(comparison: Result) -> str:
    return comparison["measure"].replace("_", " ")


def points(result: Result) -> str:
    """A paired difference in accuracy, with its interval."""
    low, high = result["ci"]
    return f"{100 * result['difference']:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"


def share(score: Result | None, key: str) -> str:
    """A score as a percentage, with its interval."""
    if score is None or score[key] is None:
        return MISSING
    low, high = score[f"{key}_ci"]
    return f"{score[key]:.2%} ({100 * low:.2f}–{100 * high:.2f})"


def _number(value: float | None, form: str = ".2f") -> str:
    return MISSING if value is None else format(value, form)


def _accuracies(score: Result) -> dict[str, str]:
    return {
        "Accuracy (95% interval)": share(score, "accuracy"),
        "Balanced accuracy": share(score, "balanced_accuracy"),
    }


def _amounts(fraction: float, dose: float | None, seconds: float | None) -> dict[str, str]:
    cells = {"Read": f"{fraction:.1%}"} if dose is None else {"Dose": f"{round(dose, 2):,g}"}
    return cells if seconds is None else cells | {"Seconds": f"{seconds:.3g}"}


def _accuracy(score: Result) -> tuple[str, dict[str, str]]:
    """Like the other parts of `tables`, a title and one policy's cells by their headings."""
    last = ((score[f"{x}_by_step"] or [None])[-1] for x in ("pixel_fraction", "dose", "seconds"))
    calibration = {"Calibration error": f"{score['calibration_error']:.2%}"}
    return "At the full budget", _accuracies(score) | calibration | _amounts(*last)


def _stopping(score: Result) -> tuple[str, dict[str, str]]:
    early = score["early_stop"]
    count = {"Exposures" if score["optics"] else "Acquired": f"{early['mean_acquisitions']:.2f}"}
    means = (early[f"mean_{x}"] for x in ("pixel_fraction", "dose", "seconds"))
    return "Under each run's own stop rule", _accuracies(early) | count | _amounts(*means)


def _detection(score: Result) -> tuple[str, dict[str, str]]:
    return f"Detecting {score['positive']}, at the full budget", _detected(score)


def _early_detection(score: Result) -> tuple[str, dict[str, str]]:
    return f"Detecting {score['positive']}, under the stop rule", _detected(score["early_stop"])


def _detected(score: Result) -> dict[str, str]:
    area = score["auc"] is not None and "{:.3f} ({:.3f}–{:.3f})".format(
        score["auc"], *score["auc_ci"]
    )
    return {
        "Sensitivity": share(score, "sensitivity"),
        "Specificity": share(score, "specificity"),
        "AUC": area or MISSING,
    }


def _in_practice(score: Result) -> tuple[str, dict[str, str]]:
    title, early, cells = "Under the stop rule", score["early_stop"], {}
    if patients := early["negative_patients"]:
        title += f", in {patients['patients']} patients without {score['positive']}"
        cells["False-positive rate"] = share(patients, "false_positive_rate")
        cells["Patients with any"] = str(patients["flagged"])
    if cost := early["at_prevalence"]:
        title += f", {'and ' * bool(patients)}at a prevalence of {100 * cost['prevalence']:g}%"
        cells["Expected cost"] = f"{cost['expected_cost']:.4f}"
        cells["Of which acquiring"] = f"{cost['acquisition_cost']:.4f}"
        cells["Precision"] = _number(cost["precision"], ".1%")
    return title, cells


def _compared(comparison: Result) -> Iterator[Table]:
    rows: list[Row]
    if len(seeds := comparison.get("seeds", ())) > 1:
        means = comparison["over_seeds"]
        rows = [
            (name, *_accuracies(x).values(), ", ".join(f"{y:.2%}" for y in x["accuracy_by_seed"]))
            for name, x in means.items()
        ]
        header = "Policy", *_accuracies(next(iter(means.values()))), "Accuracy by seed"
        yield f"At the full budget, over {len(seeds)} seeds", header, rows
    if not comparison.get("differences"):
        return
    rows = [
        (name, points(x["full_budget"]), points(x["early_stop"]))
        for name, x in measured_differences(comparison).items()
    ]
    measure = measure_name(comparison)
    header = "Adaptive less", "At the full budget", "Stopping early"
    yield f"Paired differences in {measure}", header, rows
    if found := comparison["findings"]:
        yield from _findings(found, measure)


def measured_differences(comparison: Result) -> Result:
    """Those in the measure that the verdict goes by."""
    return comparison[comparison["measure"].replace("accuracy", "differences")]


def _findings(found: Result, measure: str) -> Iterator[Table]:
    adaptive = found["adapting"]
    rows: list[Row] = [
        (name + ", with the whole budget" * (name == "low-res"), f"{x['accuracy']:.2%}", points(x))
        for name, x in found["gains"].items()
    ]
    scores = f"{adaptive['accuracy']:.2%} for {adaptive['spent']:.3g} {found['unit']}"
    title = f"At the cost of adaptive, which as saved scores {scores}"
    yield title, ("Control", measure.capitalize(), "Gain from adapting"), rows
    designs = {found["design"]: found["actions"], "frozen": found["frozen_actions"]}
    designs = {name: actions for name, actions in designs.items() if actions}
    steps = enumerate(zip(*designs.values(), strict=True), start=1)
    yield "The fixed designs", ("Step", *designs), [(str(step), *x) for step, x in steps]
