"""The HTML report: one file that needs no network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from activeimg.evaluation.held_out import Evaluation
from activeimg.files import write_text
from activeimg.reporting import text
from activeimg.reporting.answer_charts import MOST_NAMED, Patient, patient_chart, patients_of
from activeimg.reporting.figure_files import result_charts, save_figures
from activeimg.reporting.figures import as_svg
from activeimg.reporting.score_tables import stated_guarantee
from activeimg.reporting.viewer import data_url, viewer_data
from activeimg.runs.run import Run

PATIENTS_LISTED = 200
CLASS_HEADER = ("Class", "Specimens", "Right", "Stopping early", "Acquired", "Most often taken for")
PATIENT_HEADER = ("Patient", "Specimens", "Mistakes", "Accuracy", "95% interval", "Acquired")


def write_report(
    path: Path,
    evaluations: Mapping[str, Evaluation],
    comparison: Mapping[str, Any] | None = None,
    figures: bool = False,
) -> None:
    """Report on one or more policies that were scored on the same specimens.

    Args:
        comparison: The content of `comparison.json`.
        figures: Also save each figure in `figures/`, beside the report.
    """
    scores = {policy: evaluation.summary for policy, evaluation in evaluations.items()}
    comparison = {"policies": scores, **(comparison or {})}
    shown = evaluations.get("adaptive") or next(iter(evaluations.values()))
    charts = result_charts(shown, scores)
    if patients := patients_of(shown.scored):
        charts.append(patient_chart(patients, shown.run.policy))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("activeimg", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html.jinja").render(
        run=shown.run,
        score=shown.summary,
        scores=scores,
        seeds=comparison.get("seeds", ()),
        folds=comparison.get("folds"),
        notices=text.notices(shown.summary),
        caveats=shown.caveats,
        verdict=comparison.get("verdict"),
        guarantee=stated_guarantee(shown.summary),
        tables=text.tables(comparison),
        charts={chart.name: data_url(as_svg(chart.figure), "svg+xml") for chart in charts},
        classes=(CLASS_HEADER, _class_rows(shown)),
        patients=(PATIENT_HEADER, list(map(_patient_row, patients[:PATIENTS_LISTED]))),
        answer_rule=_answer_rule(shown.run),
        viewer=viewer_data(shown),
    )
    write_text(path, page.encode("utf-8", "replace").decode())  # a file's name may not be Unicode
    if figures:
        save_figures(path.parent / "figures", charts, shown)


def _answer_rule(run: Run) -> str:
    calibration = run.agent.calibration
    if calibration is None or not calibration.favours_a_class:
        return "The answer is the likeliest class."
    if calibration.weights is None:
        return "The answer is the class that was likeliest before calibration."
    named = zip(run.classes, calibration.weights, strict=True)
    weights = ", ".join(f"{name} {weight:g} times" for name, weight in named if weight != 1)
    return (
        "So that rare classes are found, their probabilities count more than once: "
        f"{weights}. The answer is the class that then leads."
    )


def _class_rows(evaluation: Evaluation) -> list[tuple[str, ...]]:
    scored, classes = evaluation.scored, evaluation.run.classes
    rows: list[tuple[str, ...]] = []
    full, early = scored.correct(), scored.correct(early=True)
    acquired = scored.task.acquisitions_by_step[scored.stop_steps]
    for label, answers in enumerate(evaluation.summary["early_stop"]["confusion"]):
        name = f"{label}. {classes[label]}" if len(classes) > MOST_NAMED else classes[label]
        if not (members := scored.labels == label).any():
            rows.append((name, "0", "", "", "", ""))
            continue
        mistakes = np.where(np.arange(len(classes)) == label, 0, answers)
        rival = f"{classes[mistakes.argmax()]} ({mistakes.max():,})" if mistakes.any() else ""
        shares = f"{full[members].mean():.1%}", f"{early[members].mean():.1%}"
        rows.append((name, f"{members.sum():,}", *shares, f"{acquired[members].mean():.2f}", rival))
    return rows


def _patient_row(patient: Patient) -> tuple[str, ...]:
    return (
        patient.patient,
        f"{patient.specimens:,}",
        f"{patient.mistakes:,}",
        f"{patient.accuracy:.1%}",
        f"{100 * patient.low:.1f}–{patient.high:.1%}",
        f"{patient.mean_acquisitions:.2f}",
    )
