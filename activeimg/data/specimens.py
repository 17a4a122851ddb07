"""What every source gives: labelled images of one shape."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from activeimg.data.stack_config import Values

PixelType = Literal["uint8", "uint16", "float32"]

BY_IMAGE = "The split is by image, since no patient, slide or well is known."


class Preprocessing(BaseModel):
    """The shape and depth that every image is brought to, in training and afterwards."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    channels: PositiveInt
    height: PositiveInt
    width: PositiveInt
    dtype: PixelType

    leds: PositiveInt | None = None
    """The frames kept of each LED stack. None for ordinary images, which use nothing below."""
    dropped_frames: tuple[int, ...] = ()
    """The frames of the files that are left out, numbered from 0."""
    blank_frames: tuple[int, ...] = ()
    """The dropped frames that were taken with no LED lit."""
    resizes: bool = False
    """Whether frames of another size are resized, or else refused."""
    values: Values = "intensity"
    dark_offset: float = 0.0
    """The intensity subtracted, unless a stack's own is used."""
    own_dark_offset: bool = False
    """Whether the offset that a stack states, or else its blank frames' level, comes first."""
    exposures: tuple[float, ...] | None = None
    """What divides each kept frame, unless a stack's own exposure times are used."""
    clear_level: float | None = None
    """The value of a pixel that all the light sent reaches, where the stacks state it."""
    unit_exposure_seconds: float | None = None
    """The stated exposure time that counts as 1. None ignores the times that stacks state."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """(C, H, W)."""
        return self.channels, self.height, self.width

    @property
    def kept_frames(self) -> tuple[int, ...]:
        """The number in the files of each kept frame of an LED stack."""
        return tuple(sorted(set(range(self.stored_frames)) - set(self.dropped_frames)))

    @property
    def stored_frames(self) -> int:
        """The frames of an LED stack in its file, before any are dropped."""
        return (self.leds or 0) + len(self.dropped_frames)

    @property
    def colours(self) -> int:
        """The channels of one frame."""
        return self.channels // (self.leds or 1)

    @property
    def stored_shape(self) -> tuple[int, int, int, int]:
        """(frames, colours, H, W) of an LED stack that needs no resizing."""
        return self.stored_frames, self.colours, self.height, self.width


@dataclass(frozen=True)
class Grouping:
    """What was made of file and folder names, where nothing else named the groups."""

    kind: str
    """`patient`, `slide`, `well` or `plate` where the names say so, and else `group`."""
    example: str
    divided: str | None = None
    """One of the wider groups, such as plates, that the split could not keep whole."""


@dataclass(frozen=True, eq=False)
class Specimens:
    """A labelled data set of N images."""

    images: np.ndarray = field(repr=False)
    """(N, C, H, W) uint8 or uint16, mapped read-only from the cache.

    LED stacks are float32 linear intensities (N, LEDs × colours, H, W), one LED after another.
    Arrays of images whose values fit neither 0 to 1 nor 16 bits stay float32 too.
    """
    labels: np.ndarray = field(repr=False)
    """(N,) int64 indices into `classes`."""
    classes: tuple[str, ...]
    names: tuple[str, ...] = field(repr=False)
    """A unique, stable name for each specimen, such as its relative path."""
    groups: tuple[str, ...] | None = field(repr=False)
    """Each specimen's patient, or else the slide, well or source image that its name implies."""
    digests: tuple[str, ...] = field(repr=False)
    """A short hash of each specimen's preprocessed pixels."""
    official_test: np.ndarray | None = field(repr=False)
    """(N,) bool, where the data set comes with its own test set."""
    preprocessing: Preprocessing
    ignored: tuple[str, ...] = field(default=(), repr=False)
    """The stray files and hidden folders that were passed over."""
    synthetic: bool = False
    notes: tuple[str, ...] = field(default=(), repr=False)
    """Sentences on what was done to the values, and on what looks suspicious."""
    given_splits: tuple[str, ...] | None = field(default=None, repr=False)
    """Each specimen's split, where the user's table, folders or arrays state it."""
    grouping: Grouping | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def group_kind(self) -> str:
        """What one of `groups` is, such as a patient or a well."""
        return self.grouping.kind if self.grouping else "patient"

    @property
    def kept_together(self) -> str:
        """A sentence on what a split of these keeps together. It names nobody."""
        if self.groups is None:
            return BY_IMAGE
        count = len(set(self.groups))
        if self.grouping is None:
            return by_patient(count)
        sentence = (
            f"The split keeps each of {count:,} {self.grouping.kind}s together, read from the "
            "file names"
        )
        wider = ", but not the wider groups that those name" if self.grouping.divided else ""
        return f"{sentence}{wider}."


def by_patient(count: int) -> str:
    """What a split keeps together where the patients were given."""
    return f"The split keeps each of {count:,} patients together."
