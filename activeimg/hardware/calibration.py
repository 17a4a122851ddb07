"""What `activeimg calibrate` measured, and its file."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from activeimg.errors import UserError
from activeimg.files import atomic_path
from activeimg.hardware.protocol import Description


@dataclass(frozen=True, eq=False)
class Calibration:
    dark: np.ndarray
    """(C, H, W) counts of the whole camera without light."""
    flat: np.ndarray
    """(C, H, W), each pixel's response to an empty field. Each channel's mean is 1."""
    counts_per_ms: np.ndarray
    """(lights,) that each sends a pixel at its top level, over all channels."""
    bright_field: np.ndarray
    """(lights,) bool, those whose own light reaches the camera."""

    @classmethod
    def read(cls, path: str | Path, description: Description | None = None) -> Self:
        if not Path(path).is_file():
            raise UserError(f"{path} does not exist yet. Write it with `activeimg calibrate`.")
        try:
            with np.load(path) as arrays:
                calibration = cls(**{name: arrays[name] for name in cls.__annotations__})
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged or no calibration. Restore or remove it."
            ) from error
        if description is None:
            return calibration
        expected = (description.channels, *description.frame), description.lighting.count
        if (calibration.dark.shape, len(calibration.counts_per_ms)) != expected:
            raise UserError(f"{path} is of another camera or LED array. Calibrate this one.")
        return calibration

    def write(self, path: Path) -> None:
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(file, **vars(self))
