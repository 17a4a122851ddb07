"""Scoring a user's classifier on whole images, beside its scores on canvases."""

import numpy as np
import torch

from activeimg.agents.agent import predicting
from activeimg.agents.canvas_classifier import CanvasClassifier
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.runs.run import Run
from activeimg.tasks.summary import as_fields


def whole_image_accuracy(
    run: Run, images: np.ndarray, labels: np.ndarray, indices: np.ndarray | None = None
) -> float | None:
    """Of the run's `classifier.model`, or None if it has the built-in classifier.

    Args:
        images: (N, C, H, W).
        labels: (N,) indices into the run's classes.
        indices: The specimens to score. None is all.
    """
    if not isinstance(run.agent.classifier, CanvasClassifier):
        return None
    reader, size = run.agent.classifier.reader, evaluation_batch_size(run.task)
    indices = np.arange(len(images)) if indices is None else indices
    last_step, answers = reader.columns.new_zeros(1), []
    with predicting(reader):
        for batch in np.split(indices, range(size, len(indices), size)):
            fields = as_fields(torch.from_numpy(images[batch])).to(last_step.device)
            answers.append(reader(fields, last_step).argmax(1).numpy(force=True))
    return float(np.mean(np.concatenate(answers) == labels[indices]))
