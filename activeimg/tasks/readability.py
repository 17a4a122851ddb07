"""The one check of whether an episode's measurements can be of the specimens that a run knows."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from activeimg.errors import UserError
from activeimg.tasks.base import Task
from activeimg.tasks.episode_statistics import episode_statistics
from activeimg.tasks.section import Section

UNREADABLE = "unreadable"

Fault = Literal["frozen", "saturated", "dark", "bright", "blank", "noise"]
FAULTS: dict[Fault, str] = {
    "frozen": "the camera repeats a frame, so it may have frozen",
    "saturated": "it is saturated",
    "dark": "it is far darker than the training data, so the light may have failed",
    "bright": "it is far brighter than the training data",
    "blank": "it is blank, with far less contrast than the training data",
    "noise": "it shows noise, without the detail of the training data",
}
NOT_FINITE = "its values are not all finite"
REASONS = (None, NOT_FINITE, *FAULTS.values())
"""Where several hold, the first is given."""


class Limit(Section):
    """An episode is unreadable if all these statistics lie below and above these values."""

    fault: Fault
    below: dict[str, float] = Field(default_factory=dict)
    above: dict[str, float] = Field(default_factory=dict)


class ReadabilityCheck(nn.Module):
    """Judges the tally of an episode that has ended. It sees only what the agent saw."""

    columns: Tensor
    signs: Tensor
    bounds: Tensor
    members: Tensor
    codes: Tensor

    def __init__(self, task: Task, limits: Sequence[Limit]) -> None:
        super().__init__()
        self.statistics = episode_statistics(task)
        # A graph cannot reduce over nothing, so there is always a limit, which is never met.
        limits = [*limits, Limit(fault="frozen", below={"looks.repeats": 0})]
        if unknown := {x for y in limits for x in y.below | y.above} - {*self.statistics.names}:
            raise UserError(f"run.json has a limit on '{min(unknown)}'. Restore it from a copy.")
        conditions = [
            (number, self.statistics.names.index(name), sign, sign * bound)
            for number, limit in enumerate(limits)
            for sign, bounds in ((-1.0, limit.below), (1.0, limit.above))
            for name, bound in bounds.items()
        ]
        owners, *tensors = map(torch.tensor, zip(*conditions, strict=True))
        for name, values in zip(("columns", "signs", "bounds"), tensors, strict=True):
            self.register_buffer(name, values)
        self.register_buffer("members", (owners[:, None] == torch.arange(len(limits))).float())
        codes = [REASONS.index(FAULTS[limit.fault]) for limit in limits]
        self.register_buffer("codes", torch.tensor(codes))

    def forward(self, tally: Tensor) -> Tensor:
        """(...), an index into `REASONS` for each tally (..., 2, N). Zero is readable."""
        holds = self.statistics(tally).index_select(-1, self.columns) * self.signs > self.bounds
        is_met = (~holds).float() @ self.members == 0
        first = torch.where(is_met, self.codes, len(REASONS)).amin(-1) % len(REASONS)
        is_finite = (tally.abs() < math.inf).flatten(-2).all(-1)
        return torch.where(is_finite, first, REASONS.index(NOT_FINITE))
