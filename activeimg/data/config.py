"""The settings that choose a data set and its split."""

import os
import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from activeimg.data.stack_config import StackConfig

MAX_FOLDS = 100
NO_GROUPS = "none"

Source = Literal[
    "images", "mnist", "mnist-cluttered", "malaria", "synthetic", "led-stacks", "signpost", "tissue"
]


def _accept_one_side(size: object) -> object:
    return (size, size) if str(size).isdigit() else size


Size = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_accept_one_side)]
"""Height and width, or one number for both."""


class DataConfig(BaseModel):
    """Where the specimens come from, their size, and how they are split."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    source: Source = "images"
    """The reader. `images` takes class or split folders, a label table or an .npz file."""
    path: str | None = None
    """The folder or file to read. None downloads MNIST or the malaria cells."""
    table: str | None = None
    """A table that labels the images under `path`."""
    size: Size | None = None
    """Height and width, or one number for both. None lets the source choose."""
    group_pattern: str | None = None
    """A regex searched for in each relative path. Its first group is the patient.

    Left out, groups come from a table or from the names. `none` splits by image.
    """
    split_seed: int = Field(default=0, ge=0)
    """Seeds the split and nothing else."""
    val_fraction: float = Field(default=0.1, gt=0, lt=1)
    """The share that chooses between models."""
    calibration_fraction: float = Field(default=0.1, gt=0, lt=1)
    """The share that sets the stop rule."""
    test_fraction: float = Field(default=0.2, gt=0, lt=1)
    """The share kept for the final score. MNIST uses its official test set instead."""
    resplit: bool = False
    """Sets aside the split that the data comes with, and draws a new one."""
    folds: int | None = Field(default=None, ge=2, le=MAX_FOLDS)
    """Cuts the data into this many test splits, by patient, in place of `test_fraction`."""
    fold: int = Field(default=0, ge=0)
    """Which of the `folds` is the test split, counting from 0."""
    check_scale: bool = True
    """Refuse files of one type whose values seem to be of two depths."""
    synthetic_count: PositiveInt = 3000
    """How many specimens the synthetic, signpost and tissue sources draw."""
    tissue_cues: bool = True
    """Whether the tissue shows the way to its lesion."""
    stacks: StackConfig = StackConfig()
    """How the `led-stacks` source reads its files."""

    @field_validator("path", "table", mode="before")
    @classmethod
    def _accept_path_objects(cls, path: object) -> object:
        return os.fspath(path) if isinstance(path, os.PathLike) else path

    @field_validator("group_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        if pattern.lower() == NO_GROUPS:
            return NO_GROUPS
        try:
            group_count = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"'{pattern}' is not a regular expression: {error}") from error
        if group_count == 0:
            raise ValueError(
                r"put parentheses round the patient, as in 'patient(\d+)', or write none"
            )
        return pattern

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> Self:
        test = 1 / self.folds if self.folds else self.test_fraction
        held_out = self.val_fraction + self.calibration_fraction + test
        if round(held_out, 9) >= 1:
            raise ValueError(
                f"val_fraction, calibration_fraction and "
                f"{f'one of {self.folds} folds' if self.folds else 'test_fraction'} add up to "
                f"{held_out:g}; keep their sum below 1 to leave specimens for training"
            )
        return self

    @property
    def is_mnist(self) -> bool:
        """Whether the source is plain or cluttered MNIST."""
        return self.source in ("mnist", "mnist-cluttered")

    @model_validator(mode="after")
    def _suit_the_source(self) -> Self:
        if self.table is not None and self.source != "images":
            raise ValueError(f"the source {self.source} reads no table; set source to images")
        if self.resplit and self.is_mnist:
            raise ValueError("MNIST keeps its official test set; leave out resplit")
        return self

    @model_validator(mode="after")
    def _choose_an_existing_fold(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold counts from 0, so fold {self.fold} needs folds above that")
        return self
