"""What every source gives: labelled images of one shape."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

PixelType = Literal["uint8", "uint16"]


class Preprocessing(BaseModel):
    """The shape and depth that every image is brought to, in training and afterwards."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    channels: PositiveInt
    height: PositiveInt
    width: PositiveInt
    dtype: PixelType

    @property
    def shape(self) -> tuple[int, int, int]:
        """(C, H, W)."""
        return self.channels, self.height, self.width


@dataclass(frozen=True, eq=False)
class Specimens:
    """A labelled data set of N images."""

    images: np.ndarray = field(repr=False)
    """(N, C, H, W) uint8 or uint16, mapped copy-on-write from the cache."""
    labels: np.ndarray = field(repr=False)
    """(N,) int64 indices into `classes`."""
    classes: tuple[str, ...]
    names: tuple[str, ...] = field(repr=False)
    """A unique, stable name for each specimen, such as its relative path."""
    groups: tuple[str, ...] | None = field(repr=False)
    """Each specimen's patient, where patients are known."""
    digests: tuple[str, ...] = field(repr=False)
    """A short hash of each specimen's preprocessed pixels."""
    official_test: np.ndarray | None = field(repr=False)
    """(N,) bool, where the data set comes with its own test set."""
    preprocessing: Preprocessing
    ignored: tuple[str, ...] = field(default=(), repr=False)
    """The stray files and hidden folders that were passed over."""
    synthetic: bool = False

    def __len__(self) -> int:
        return len(self.labels)
