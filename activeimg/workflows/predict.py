"""`activeimg predict`."""

import logging
from collections import Counter
from pathlib import Path

import torch

from activeimg.evaluation.outcomes import Answer, Outcomes, evaluation_batch_size, play_batch
from activeimg.runs.inputs import Given, open_inputs
from activeimg.runs.run import Run, load_run

log = logging.getLogger(__name__)


class Prediction(Answer):
    """The answer for one specimen."""

    file: str


def predict(
    run: str | Path | Run,
    images: Given,
    *,
    early_stop: bool = True,
    noise: bool = True,
    allow_import: bool = False,
) -> list[Prediction]:
    """Classify specimens, acquiring only what the run's policy asks for.

    A specimen unlike any that the run knows gets the label `unreadable`, and a `reason`.

    Args:
        images: Files and folders; an (N, C, H, W) array of the training shape; or a list or Dataset
            of images, which are resized as in training.
        early_stop: Follow the run's stop rule instead of spending the budget.
        noise: Add the camera's noise to LED frames, as in training.
    """
    run = load_run(run, allow_import=allow_import)
    task = run.task if noise else run.task_without_noise()
    inputs, rule = open_inputs(run, images), run.stop_rule if early_stop else None
    batches = map(torch.from_numpy, inputs.batches(evaluation_batch_size(task)))
    outcomes = Outcomes.join(
        [
            play_batch(run.agent, task, x, number, rule, run.check)
            for number, x in enumerate(batches)
        ]
    )
    answers = [
        Prediction(file=name, **outcomes.answer(row, task)) for row, name in enumerate(inputs.names)
    ]
    if reasons := Counter(answer["reason"] for answer in answers if "reason" in answer):
        lines = "".join(f"\n  {count:,} where {reason}" for reason, count in reasons.most_common())
        log.warning("Unreadable: %s of %s.%s", f"{reasons.total():,}", f"{len(answers):,}", lines)
    return answers
