"""Specimens for a trained run, read as its training data was."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from activeimg.data import Specimens, find_images, read_stacks
from activeimg.data.in_memory import iterate, read_items
from activeimg.data.reading import read_headers, stream_images
from activeimg.errors import UserError
from activeimg.runs.run import Run

Given = str | Path | Iterable[Any] | np.ndarray | Tensor | Dataset[Any]


@dataclass(frozen=True)
class Inputs:
    names: Sequence[str]
    images: Callable[[], Iterator[np.ndarray]]
    """Reads each (C, H, W) specimen in turn."""
    labels: Sequence[str] | None = None

    @classmethod
    def of(cls, specimens: Specimens, indices: Sequence[int] | np.ndarray) -> Self:
        return cls(
            [specimens.names[index] for index in indices],
            lambda: (specimens.images[index] for index in indices),
            [specimens.classes[specimens.labels[index]] for index in indices],
        )

    def batches(self, size: int) -> Iterator[np.ndarray]:
        images = self.images()
        while batch := list(islice(images, size)):
            yield np.stack(batch)


def open_inputs(run: Run, given: Given) -> Inputs:
    """Check files and folders, an (N, C, H, W) array, or a list or Dataset of images."""
    if isinstance(given, np.ndarray | Tensor):
        array = given.numpy(force=True) if isinstance(given, Tensor) else given
        _check_array(array, run)
        return _numbered(array)
    items = iterate([given] if isinstance(given, str | os.PathLike) else given)
    first = list(islice(items, 1))
    if first and not isinstance(first[0], str | os.PathLike):
        if run.preprocessing.leds is not None:
            raise UserError("Pass LED stacks as their files, or as one array.")
        return _numbered(list(read_items(chain(first, items), run.preprocessing)))
    paths = [*first, *items]
    if run.preprocessing.leds is not None:
        stacks = read_stacks(paths, run.config.data, run.preprocessing)
        return Inputs(stacks.names, stacks.__iter__)
    files = find_images(paths)
    _check_depth(files, run)
    return Inputs([str(file) for file in files], lambda: stream_images(files, run.preprocessing))


def _numbered(images: np.ndarray | list[np.ndarray]) -> Inputs:
    return Inputs([str(index) for index in range(len(images))], images.__iter__)


def _check_array(images: np.ndarray, run: Run) -> None:
    files = run.task.summary.preprocessing
    if files is not None and files.leds is not None and images.dtype.kind != "f":
        raise UserError(
            f"The stacks are {images.dtype}. Pass their files, or floats in the training stacks' "
            "units with the dark offset taken off."
        )
    if files is not None and files.leds is None and images.shape[1:] != files.shape:
        raise UserError(
            f"Expected images of shape {files.shape} (channels, height, width), got "
            f"{images.shape[1:]}. Pass them as a list to have them resized as in training."
        )
    keeps_floats = files is not None and files.dtype == "float32"
    if keeps_floats and images.dtype.kind != "f":
        raise UserError(f"The images are {images.dtype}. Pass floats on the training data's scale.")
    if images.dtype not in (np.uint8, np.uint16) and images.dtype.kind != "f":
        raise UserError(f"The images are {images.dtype}. Use uint8, uint16 or floats from 0 to 1.")
    if images.size == 0 or not np.isfinite(images).all():
        raise UserError("The array is empty, or holds NaN or infinity.")
    from_unit_range = files is not None and not keeps_floats
    if from_unit_range and images.dtype.kind == "f" and images.max() > 2:
        raise UserError(
            f"The array reaches {images.max():g}, but floats must run from 0 to 1. "
            "Pass raw levels as uint8 or uint16."
        )


def _check_depth(files: Sequence[Path], run: Run) -> None:
    """8-bit files fill their range, so they cannot be matched to a 10- or 12-bit camera's."""
    summary = run.task.summary
    if run.preprocessing.dtype != "uint16" or not summary.is_dim:
        return
    for name, header in read_headers(files).items():
        if header.dtype == "uint8":
            raise UserError(
                f"{name} has 8 bits, but the run was trained on 16-bit files that use only a "
                "small part of their range. Save it as the training images were saved."
            )
