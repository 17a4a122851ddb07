"""The HTML report: one file that needs no network."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from activeimg.evaluation.held_out import Evaluation
from activeimg.files import write_text
from activeimg.reporting import text
from activeimg.reporting.figures import accuracy_figure, as_png
from activeimg.reporting.samples import sample_figure


def write_report(
    path: Path,
    evaluations: Mapping[str, Evaluation],
    comparison: Mapping[str, Any] | None = None,
    figures: bool = False,
) -> None:
    """Report on one or more policies that were scored on the same specimens."""
    differences = (comparison or {}).get("differences")
    scores = {policy: evaluation.summary for policy, evaluation in evaluations.items()}
    shown = evaluations.get("adaptive") or next(iter(evaluations.values()))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("activeimg", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html.jinja").render(
        run=shown.run,
        score=scores[shown.run.config.policy],
        optics_notice=text.optics_notice(shown.summary),
        verdict=(comparison or {}).get("verdict"),
        score_header=text.score_header(shown.summary),
        score_rows=[text.score_row(*item) for item in scores.items()],
        difference_header=text.DIFFERENCE_HEADER,
        difference_rows=[text.difference_row(*item) for item in (differences or {}).items()],
        accuracy_figure=_embedded(accuracy_figure(scores)),
        episode_figure=_embedded(sample_figure(shown)),
    )
    write_text(path, page)


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(as_png(figure)).decode()
