"""Results as sentences, table rows and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from activeimg.reporting.score_tables import tables as tables

PREDICTION_COLUMNS = ("file", "label", "confidence", "acquisitions", "actions")
OPTICS_NOTICES = {
    "simulated": "The optics and the camera are simulated, so this is no evidence about real "
    "specimens or instruments.",
    "synthesised": "Each exposure is synthesised as a weighted sum of measured single-LED frames. "
    "The camera's noise at the stated dose is added to the noise that they already hold.",
}


def notices(score: Mapping[str, Any]) -> list[str]:
    """What a reader must know to weigh a run's scores."""
    refused = score["early_stop"]["unreadable"]
    found = [
        score["split"] != "all" and score["kept_together"],
        OPTICS_NOTICES.get(score["optics"]),
        refused
        and f"{score['policy']} would call {refused:,} of these {score['n']:,} specimens "
        "unreadable. The scores count the answer that it would hold back.",
    ]
    return [notice for notice in found if notice]


def write_predictions(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write `predict`'s rows as CSV."""
    write_rows([PREDICTION_COLUMNS, *map(prediction_row, rows)], stream)


def write_rows(rows: Iterable[Iterable[str]], stream: TextIO) -> None:
    for row in rows:
        # Early releases of Python 3.11 and 3.12 quote a return only if lines end in one.
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(row)
        stream.write(line.getvalue().removesuffix("\r\n") + "\n")


def prediction_row(answer: Mapping[str, Any]) -> list[str]:
    """Under `PREDICTION_COLUMNS`."""
    names = inert(answer["file"]), inert(answer["label"])
    numbers = f"{answer['confidence']:.4f}", str(answer["acquisitions"])
    return [*names, *numbers, inert(" ".join(answer["actions"]))]


def inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Plain numbers are left alone."""
    is_formula = re.match(r"[\t\r]|\s*[=+@-]", text) and not re.fullmatch(r"[+-][\d.]*", text)
    return f"'{text}" if is_formula else text
