"""Results as sentences, table rows and CSV."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

Table = tuple[str, tuple[str, ...], list[tuple[str, ...]]]
"""A title, a header and rows."""

DIFFERENCE_HEADER = ("Adaptive less", "At the full budget", "Stopping early")
PREDICTION_COLUMNS = ("file", "label", "confidence", "acquisitions", "actions")
OPTICS_NOTICES = {
    "simulated": "The optics and the camera are simulated, so this is no evidence about real "
    "specimens or instruments.",
    "synthesised": "Each exposure is synthesised as a weighted sum of measured single-LED frames. "
    "The camera's noise at the stated dose is added to the noise that they already hold.",
}


def optics_notice(score: Mapping[str, Any]) -> str:
    return OPTICS_NOTICES.get(score["optics"], "")


def tables(comparison: Mapping[str, Any]) -> list[Table]:
    """Every table of `comparison.json`. For one run, `{"policies": {name: summary}}` will do."""
    scores = comparison["policies"]
    header = score_header(next(iter(scores.values())))
    found = [("Scores", header, [score_row(*item) for item in scores.items()])]
    if differences := comparison.get("differences"):
        rows = [difference_row(*item) for item in differences.items()]
        found.append(("Paired differences", DIFFERENCE_HEADER, rows))
    return found


def score_header(score: Mapping[str, Any]) -> tuple[str, ...]:
    count, amount = ("Exposures", "Dose") if score["dose_by_step"] else ("Acquired", "Read")
    return "Policy", "Accuracy", "95% interval", amount, "Stopping early", count, amount


def score_row(policy: str, score: Mapping[str, Any]) -> tuple[str, ...]:
    """One policy's `evaluate` result, under `score_header`."""
    early, (low, high), doses = score["early_stop"], score["accuracy_ci"], score["dose_by_step"]
    return (
        policy,
        f"{score['accuracy']:.2%}",
        f"{100 * low:.2f}–{high:.2%}",
        f"{doses[-1]:,g}" if doses else f"{score['pixel_fraction_by_step'][-1]:.1%}",
        f"{early['accuracy']:.2%}",
        f"{early['mean_acquisitions']:.2f}",
        f"{early['mean_dose']:,.2f}" if doses else f"{early['mean_pixel_fraction']:.1%}",
    )


def difference_row(baseline: str, differences: Mapping[str, Any]) -> tuple[str, ...]:
    """One baseline's paired differences, under `DIFFERENCE_HEADER`."""
    return baseline, _points(differences["full_budget"]), _points(differences["early_stop"])


def verdict(differences: Mapping[str, Mapping[str, Any]]) -> str:
    """Say where adapting wins, loses or cannot be told apart, at the full budget."""
    outcomes: dict[str, list[str]] = {}
    for baseline, paired in differences.items():
        result = paired["full_budget"]
        relation = "more accurate than" if result["difference"] > 0 else "less accurate than"
        relation = relation if result["clear"] else "not measurably different from"
        outcomes.setdefault(relation, []).append(baseline)
    clauses = [f"{relation} {_listed(names)}" for relation, names in outcomes.items()]
    return f"At the full budget, adaptive is {'; '.join(clauses)}." if clauses else ""


def write_predictions(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write `predict`'s rows as CSV."""
    write_rows([PREDICTION_COLUMNS, *map(prediction_row, rows)], stream)


def write_rows(rows: Iterable[Iterable[str]], stream: TextIO) -> None:
    csv.writer(stream, lineterminator="\n").writerows(rows)


def prediction_row(answer: Mapping[str, Any]) -> list[str]:
    """Under `PREDICTION_COLUMNS`."""
    names = inert(answer["file"]), inert(answer["label"])
    numbers = f"{answer['confidence']:.4f}", str(answer["acquisitions"])
    return [*names, *numbers, inert(" ".join(answer["actions"]))]


def inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Plain numbers are left alone."""
    is_formula = re.match(r"[\t\r]|\s*[=+@-]", text) and not re.fullmatch(r"[+-][\d.]*", text)
    return f"'{text}" if is_formula else text


def _points(result: Mapping[str, Any]) -> str:
    low, high = result["ci"]
    return f"{100 * result['difference']:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
