"""The HTML report: one file that needs no network."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from activeimg.evaluation.held_out import Evaluation
from activeimg.evaluation.outcomes import PREVIEW
from activeimg.files import write_text
from activeimg.reporting import text
from activeimg.reporting.figures import SampleEpisode, accuracy_figure, as_png, episode_figure

SAMPLES = 12
SAMPLE_MISTAKES = 3


def write_report(
    path: Path,
    evaluations: Mapping[str, Evaluation],
    differences: Mapping[str, Any] | None = None,
) -> None:
    """Report on one or more policies that were scored on the same specimens."""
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
        verdict=text.verdict(differences or {}),
        score_header=text.SCORE_HEADER,
        score_rows=[text.score_row(*item) for item in scores.items()],
        difference_header=text.DIFFERENCE_HEADER,
        difference_rows=[text.difference_row(*item) for item in (differences or {}).items()],
        accuracy_figure=_embedded(accuracy_figure(scores)),
        episode_figure=_embedded(episode_figure(sample_episodes(shown))),
    )
    write_text(path, page)


def sample_episodes(evaluation: Evaluation) -> list[SampleEpisode]:
    """Right answers from each class in turn, then a few mistakes, with early stopping."""
    scored, run = evaluation.scored, evaluation.run
    correct, stop_steps = scored.correct(early=True), scored.stop_steps
    order = np.random.default_rng(0).permutation(len(correct))
    mistakes = order[~correct[order]][:SAMPLE_MISTAKES]
    right = order[correct[order]]
    turn = np.zeros(len(right), dtype=int)
    for label in np.unique(scored.labels):
        members = scored.labels[right] == label
        turn[members] = np.arange(members.sum())
    right = right[np.argsort(turn, kind="stable")][: SAMPLES - len(mistakes)]

    episodes = []
    for index in (*right, *mistakes):
        belief = scored.outcomes.probabilities[index, stop_steps[index]]
        actions = scored.outcomes.actions[index]
        truth, answer = run.classes[scored.labels[index]], run.classes[belief.argmax()]
        episodes.append(
            SampleEpisode(
                image=evaluation.specimens.images[evaluation.indices[index]],
                looks=[run.task.sensor.boxes(action) for action in actions if action != PREVIEW],
                caption=f"is {truth[:20]}\nsaid {answer[:16]}, {belief.max():.0%}",
                correct=bool(correct[index]),
                looks_taken=int((actions[: stop_steps[index] + 1] != PREVIEW).sum()),
            )
        )
    return episodes


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(as_png(figure)).decode()
