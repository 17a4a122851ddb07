"""Results as sentences, table rows and CSV."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

SCORE_HEADER = ("Policy", "Accuracy", "95% interval", "Read", "Stopping early", "Acquired", "Read")
DIFFERENCE_HEADER = ("Adaptive less", "At the full budget", "Stopping early")
PREDICTION_COLUMNS = ("file", "label", "confidence", "acquisitions", "actions")


def score_row(policy: str, score: Mapping[str, Any]) -> tuple[str, ...]:
    """One policy's `evaluate` result, under `SCORE_HEADER`."""
    early, (low, high) = score["early_stop"], score["accuracy_ci"]
    return (
        policy,
        f"{score['accuracy']:.2%}",
        f"{100 * low:.2f}–{high:.2%}",
        f"{score['pixel_fraction_by_step'][-1]:.1%}",
        f"{early['accuracy']:.2%}",
        f"{early['mean_acquisitions']:.2f}",
        f"{early['mean_pixel_fraction']:.1%}",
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
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(PREDICTION_COLUMNS)
    for row in rows:
        names = [_inert(row["file"]), _inert(row["label"])]
        actions = " ".join(row["actions"])
        writer.writerow([*names, f"{row['confidence']:.4f}", row["acquisitions"], actions])


def _inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Plain numbers are left alone."""
    is_formula = re.match(r"[\t\r]|\s*[=+@-]", text) and not re.fullmatch(r"[+-][\d.]*", text)
    return f"'{text}" if is_formula else text


def _points(result: Mapping[str, Any]) -> str:
    low, high = result["ci"]
    return f"{100 * result['difference']:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
