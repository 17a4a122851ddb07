"""The settings that say how measured LED stacks are laid out, and what their values mean."""

import os
import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

MAX_FRAMES = 10_000
"""Per stack."""

Values = Literal["intensity", "amplitude"]


def _as_list(given: object) -> object:
    if isinstance(given, str):
        return [item.strip() for item in given.split(",") if item.strip()]
    return [given] if isinstance(given, int | float) else given


def _expand_ranges(given: object) -> object:
    items = _as_list(given)
    if not isinstance(items, list | tuple):
        return items
    frames: list[object] = []
    for item in items:
        span = re.fullmatch(r"(\d+) *- *(\d+)", str(item))
        if span is None:
            frames.append(item)
        elif int(span[1]) <= int(span[2]) < MAX_FRAMES:
            frames += range(int(span[1]), int(span[2]) + 1)
        else:
            raise ValueError(f"the range {item} must rise, and end below {MAX_FRAMES}")
    return frames


def _require_rising(frames: tuple[int, ...]) -> tuple[int, ...]:
    if list(frames) != sorted(set(frames)):
        raise ValueError("list each frame once, in rising order; frames are never reordered")
    return frames


Frames = Annotated[
    tuple[NonNegativeInt, ...], BeforeValidator(_expand_ranges), AfterValidator(_require_rising)
]
"""Frame numbers from 0, as in `[0, 10, 19]` or `32-63`, which includes both ends."""
Exposure = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class StackConfig(BaseModel):
    """How to read the `led-stacks` source. Axes count from 0, or back from -1."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    leds: PositiveInt | None = None
    """The frames in a stack, counted before or after any are dropped."""
    led_axis: int | None = None
    """The axis of an array that runs over LEDs, where its shape does not tell."""
    specimen_axis: int | None = None
    """The axis of an array that runs over specimens, where its shape does not tell."""
    colour_axis: int | None = None
    """The axis of an array that holds a colour camera's red, green and blue."""
    variable: str | None = None
    """The array to read from a .mat or .npz file that holds several."""
    label_variable: str | None = None
    """The array of a .mat or .npz file that holds each specimen's class."""
    frames: Frames | None = None
    """The frames to keep, such as `32-63`. None keeps all."""
    blank_frames: Frames | None = None
    """The frames taken with no LED lit. None finds those of the Duke layout and no others."""
    dark_offset: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The intensity read in the dark. None takes the file's own, or its blank frames' level."""
    dark_frame: str | None = None
    """An image taken in the dark, whose mean is the dark offset."""
    exposures: Annotated[tuple[Exposure, ...], BeforeValidator(_as_list)] | None = None
    """Each frame's relative exposure, which divides it. None takes the times in OME metadata."""
    values: Values = "intensity"
    """What the files hold. Amplitudes are squared."""

    @field_validator("dark_frame", mode="before")
    @classmethod
    def _accept_path_objects(cls, path: object) -> object:
        return os.fspath(path) if isinstance(path, os.PathLike) else path

    @model_validator(mode="after")
    def _allow_one_dark_level(self) -> Self:
        if self.dark_offset is not None and self.dark_frame is not None:
            raise ValueError("give dark_offset or dark_frame, not both")
        return self
