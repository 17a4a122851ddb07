"""Every figure of a result, and its files."""

import io
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from activeimg.evaluation.held_out import Evaluation
from activeimg.files import write_bytes, write_table
from activeimg.reporting import text
from activeimg.reporting.accuracy_chart import accuracy_chart
from activeimg.reporting.answer_charts import calibration_chart, confusion_chart
from activeimg.reporting.choice_charts import choice_chart
from activeimg.reporting.episode_figures import EPISODES_DRAWN, animation, episode_chart
from activeimg.reporting.figures import Chart, as_png, as_svg
from activeimg.reporting.samples import sample_episodes

PRINT_DPI = 300


def result_charts(evaluation: Evaluation, scores: Mapping[str, Any]) -> list[Chart]:
    """The figures that show no specimen and name no patient."""
    scored = evaluation.scored
    charts = [accuracy_chart(scores), confusion_chart(evaluation), calibration_chart(scored)]
    choices = choice_chart(scored, evaluation.run.classes)
    return [*charts, choices] if choices else charts


def save_figures(folder: Path, charts: Sequence[Chart], evaluation: Evaluation) -> None:
    """Each chart as PNG, SVG and CSV, and sample episodes as one more and as a GIF."""
    episodes = list(islice(sample_episodes(evaluation), EPISODES_DRAWN))
    files = {"episodes.gif": animation(episodes, evaluation.run.classes)}
    for chart in (*charts, episode_chart(episodes, evaluation.run.classes)):
        files[f"{chart.name}.png"] = as_png(chart.figure, PRINT_DPI)
        files[f"{chart.name}.svg"] = as_svg(chart.figure)
        files[f"{chart.name}.csv"] = _as_csv(chart)
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (write_table if name.endswith(".csv") else write_bytes)(folder / name, content)


def _as_csv(chart: Chart) -> bytes:
    stream = io.StringIO()
    text.write_rows([chart.header, *(map(_cell, row) for row in chart.rows)], stream)
    return stream.getvalue().encode("utf-8", "replace")


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return text.inert(value)
    return "" if value is None else f"{value:.7g}"
