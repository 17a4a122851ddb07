"""What every stack format gives, and the limits that all share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from activeimg.data.formats import MAX_PIXELS
from activeimg.data.stack_config import MAX_FRAMES
from activeimg.errors import UserError

MAX_SPECIMENS = 10_000_000
"""Per file."""


@dataclass(frozen=True)
class StackFile:
    """A file, or a folder of frames, as its headers describe it."""

    path: Path
    shape: tuple[int, int, int, int]
    """One stack's (frames, colours, H, W)."""
    dtype: np.dtype
    read: Callable[[], Iterator[np.ndarray]]
    """Yields each specimen's stack, with the values and type that the file holds."""
    specimens: int | None = None
    """The length of the specimen axis. None where the file is one stack."""
    dark_offset: float | None = None
    exposure_seconds: tuple[float, ...] | None = None
    """One time for each frame."""
    clear_level: float | None = None

    def __post_init__(self) -> None:
        frames, _, height, width = self.shape
        check_real(self.dtype, self.path)
        if 0 in self.shape or self.specimens == 0:
            raise UserError(f"{self.path} holds an empty array. Replace or remove the file.")
        if frames > MAX_FRAMES or frames * height * width > MAX_PIXELS:
            raise UserError(
                f"{self.path} has {frames} frames of {height}×{width} pixels, past the limit of "
                f"{MAX_FRAMES:,} frames or {MAX_PIXELS:,} pixels for one stack. Crop it."
            )
        if (self.specimens or 1) > MAX_SPECIMENS:
            raise UserError(
                f"{self.path} has {self.specimens:,} specimens, past the limit of "
                f"{MAX_SPECIMENS:,} for one file. Split it."
            )

    def names(self, name: str) -> list[str]:
        """A name for each specimen, given the file's."""
        if self.specimens is None:
            return [name]
        return [f"{name}#{index:05}" for index in range(self.specimens)]


def check_real(dtype: np.dtype, name: str | Path) -> None:
    """Refuse values that no camera gives."""
    if dtype.kind == "c":
        raise UserError(f"{name} holds complex values. Save the intensity: their squared modulus.")
    if dtype.kind not in "biuf":
        raise UserError(f"{name} holds values of type {dtype}. Save a plain array of numbers.")
