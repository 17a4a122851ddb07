"""What Weights & Biases is told of finished runs. No file or patient is ever named."""

import io
import json
import logging
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import wandb
import yaml
from lightning.pytorch.loggers import WandbLogger
from matplotlib.figure import Figure
from PIL import Image

from activeimg.errors import UserError
from activeimg.evaluation.held_out import Evaluation, score_run
from activeimg.evaluation.navigation import score_navigation
from activeimg.reporting import text
from activeimg.reporting.accuracy_chart import accuracy_chart
from activeimg.reporting.episode_figures import EPISODES_DRAWN, animation, episode_chart
from activeimg.reporting.figure_files import result_charts
from activeimg.reporting.figures import as_png
from activeimg.reporting.samples import sample_episodes
from activeimg.runs.run import Run
from activeimg.runs.shareable import shareable_settings
from activeimg.runs.split_record import SplitRecord

TABLE_ROWS = 1000
TABLE_COLUMNS = ["class", "answer", "correct", "confidence", "acquisitions", "actions"]
KEY_LENGTH = 60  # a table's key becomes part of an artifact's name, which has a limit

log = logging.getLogger(__name__)


def log_model(logger: WandbLogger, run: Run) -> None:
    """A run folder that opens anywhere, less its paths and its list of specimens."""
    artifact, folder = wandb.Artifact(f"model-{logger.experiment.id}", type="model"), run.folder
    for file in (folder.weights, folder.manifest):
        artifact.add_file(str(file))
    rewritten = {
        folder.config: yaml.safe_dump(shareable_settings(run.config), sort_keys=False),
        folder.split: json.dumps(vars(SplitRecord())),
    }
    for file, content in rewritten.items():
        with artifact.new_file(file.name, encoding="utf-8") as stream:
            stream.write(content)
    logger.experiment.log_artifact(artifact)


def log_validation(logger: WandbLogger, run: Run) -> None:
    """Never the test split: runs are chosen by what W&B shows."""
    try:
        if run.agent.classifier is None:
            logger.log_metrics(dict(_numbers(score_navigation(run, None, "val"), "final")))
            return
        evaluation = score_run(run, None, "val")
    except UserError as error:
        log.warning("W&B gets no final scores or episodes. %s", error)
        return
    score = evaluation.summary
    logger.experiment.define_metric("by_step/accuracy", step_metric="by_step/acquisitions")
    for count, share in zip(score["acquisitions_by_step"], score["accuracy_by_step"], strict=True):
        logger.log_metrics({"by_step/acquisitions": count, "by_step/accuracy": share})
    logger.log_metrics(dict(_numbers(score, "final")))
    for chart in result_charts(evaluation, {run.config.policy: score}):
        _log_figure(logger, f"figures/{chart.name}", chart.figure)

    logger.log_table("episodes/table", TABLE_COLUMNS, list(_episode_rows(evaluation)))
    episodes = list(islice(sample_episodes(evaluation), EPISODES_DRAWN))
    if not run.config.wandb.images:
        episodes = [episode.without_specimen() for episode in episodes]
    _log_figure(logger, "episodes/figure", episode_chart(episodes, run.classes).figure)
    gif = io.BytesIO(animation(episodes, run.classes))
    logger.log_video("episodes/animation", [gif], format=["gif"])


def log_verdict(logger: WandbLogger, comparison: Mapping[str, Any]) -> None:
    logger.experiment.summary["verdict"] = comparison["verdict"]
    logger.log_table("comparison/verdict", ["verdict"], [[comparison["verdict"]]])
    _log_figure(logger, "comparison/accuracy", accuracy_chart(comparison["policies"]).figure)
    for title, header, rows in text.tables(comparison):
        key = re.sub(r"\W+", "_", title.lower(), flags=re.ASCII)[:KEY_LENGTH]
        logger.log_table(f"comparison/{key}", list(header), [list(row) for row in rows])


def _log_figure(logger: WandbLogger, key: str, figure: Figure) -> None:
    logger.log_image(key, [Image.open(io.BytesIO(as_png(figure)))])


def _numbers(scores: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in scores.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}/{name}")
        elif isinstance(value, int | float):
            yield f"{prefix}/{name}", value


def _episode_rows(evaluation: Evaluation) -> Iterator[list[Any]]:
    """A random sample, under the stop rule."""
    scored, classes = evaluation.scored, evaluation.run.classes
    answers, confidences = scored.answers(early=True), scored.confidences(early=True)
    for row in np.random.default_rng(0).permutation(len(answers))[:TABLE_ROWS]:
        label, answer, stop = scored.labels[row], answers[row], scored.stop_steps[row]
        yield [
            classes[label],
            classes[answer],
            bool(answer == label),
            float(confidences[row]),
            int(scored.task.acquisitions_by_step[stop]),
            " ".join(scored.outcomes.answer(row, scored.task)["actions"][: stop + 1]),
        ]
