"""Labels and patients that come as arrays."""

import math
from pathlib import Path

import numpy as np

from activeimg.data.formats import blaming
from activeimg.data.stacks.arrays import Variable, read_whole
from activeimg.data.stacks.stack_file import MAX_SPECIMENS
from activeimg.errors import UserError

MAX_LABEL_VALUES = 100_000_000
BYTES_PER_VALUE = 8  # longer texts count as several values


def read_labels(variable: Variable, path: Path) -> list[str]:
    """The texts of a file's array."""
    weight = max(1, variable.dtype.itemsize / BYTES_PER_VALUE)
    if (
        math.prod(variable.shape) * weight > MAX_LABEL_VALUES
        or max(variable.shape, default=0) > MAX_SPECIMENS
    ):
        raise UserError(
            f"The labels in {path} are past the limit of {MAX_LABEL_VALUES:,} values or "
            f"{MAX_SPECIMENS:,} specimens. Save one whole number for each specimen."
        )
    return label_texts(read_whole(variable, path), f"The labels in {path}")


def label_texts(given: np.ndarray, described: str) -> list[str]:
    """One text for each specimen, from whole numbers, names or one-hot rows."""
    labels = np.atleast_1d(given.squeeze())
    if labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all():
        one_hot = [rows for rows in (labels, labels.T) if (rows.sum(axis=1) == 1).all()]
        labels = one_hot[0].argmax(axis=1) if one_hot else labels
    if labels.ndim == 1 and labels.dtype.kind in "SU":
        with blaming(described):
            texts = np.strings.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels
        if all(names := [text.strip() for text in texts.tolist()]):
            return names
    elif labels.ndim == 1 and labels.dtype.kind in "biuf":
        numbers = labels.tolist()
        if all(float(number).is_integer() for number in numbers):
            return [str(int(number)) for number in numbers]
    raise UserError(
        f"{described}, of shape {given.shape}, are not one whole number, name or "
        "one-hot row for each specimen. Save them so, with none missing."
    )
