"""`activeimg predict`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from torch import Tensor

from activeimg.data import find_images, read_images
from activeimg.data.reading import read_headers
from activeimg.errors import UserError
from activeimg.evaluation.outcomes import PREVIEW, evaluation_batch_size, play
from activeimg.runs.run import Run, load_run


class Prediction(TypedDict):
    """The answer for one specimen."""

    file: str
    label: str
    confidence: float
    acquisitions: int
    actions: list[str]
    """In order: `preview`, or a patch's top row and left column, as in `r12c8`."""


def predict(
    run: str | Path | Run,
    images: str | Path | Iterable[str | Path] | np.ndarray | Tensor,
    *,
    early_stop: bool = True,
) -> list[Prediction]:
    """Classify images, acquiring only what the run's policy asks for.

    Args:
        images: Files and folders, or an (N, C, H, W) array of the training shape.
        early_stop: Stop at the run's confidence threshold instead of spending the budget.
    """
    run = load_run(run)
    if isinstance(images, Tensor):
        images = images.numpy(force=True)
    if isinstance(images, np.ndarray):
        _check_array(images, run)
        return _predict(run, images, [str(index) for index in range(len(images))], early_stop)
    files = find_images([images] if isinstance(images, str | Path) else list(images))
    _check_depth(files, run)
    size = evaluation_batch_size(run.task.summary.shape)
    predictions = []
    for start in range(0, len(files), size):
        batch = files[start : start + size]
        predictions += _predict(run, read_images(batch, run.preprocessing), batch, early_stop)
    return predictions


def _check_array(images: np.ndarray, run: Run) -> None:
    if images.dtype not in (np.uint8, np.uint16) and images.dtype.kind != "f":
        raise UserError(f"The images are {images.dtype}. Use uint8, uint16 or floats from 0 to 1.")
    if images.size == 0 or not np.isfinite(images).all():
        raise UserError("The array is empty, or holds NaN or infinity.")
    from_unit_range = run.task.summary.preprocessing is not None
    if from_unit_range and images.dtype.kind == "f" and images.max() > 2:
        raise UserError(
            f"The array reaches {images.max():g}, but floats must run from 0 to 1. "
            "Pass raw levels as uint8 or uint16."
        )


def _check_depth(files: Sequence[Path], run: Run) -> None:
    """8-bit files fill their range, so they cannot be matched to a 10- or 12-bit camera's."""
    summary = run.task.summary
    if run.preprocessing.dtype == "uint8" or not summary.is_dim:
        return
    for name, header in read_headers(files).items():
        if header.dtype == "uint8":
            raise UserError(
                f"{name} has 8 bits, but the run was trained on 16-bit files that use only a "
                "small part of their range. Save it as the training images were saved."
            )


def _predict(
    run: Run, images: np.ndarray, names: Sequence[str | Path], early_stop: bool
) -> list[Prediction]:
    outcomes = play(run.agent, run.task, images, stop_rule=run.stop_rule if early_stop else None)
    preview = "full" if run.config.policy == "full" else "preview"
    action_names = dict(enumerate(run.task.sensor.action_names())) | {PREVIEW: preview}
    rows = zip(
        names, outcomes.probabilities[:, -1], outcomes.acquisitions, outcomes.actions, strict=True
    )
    return [
        Prediction(
            file=str(name),
            label=run.classes[belief.argmax()],
            confidence=float(belief.max()),
            acquisitions=int(count),
            actions=[action_names[action] for action in actions[:count]],
        )
        for name, belief, count, actions in rows
    ]
