"""From an agent's logits to calibrated probabilities, and from those to its answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Belief(NamedTuple):
    probabilities: Tensor
    """(..., classes), at the class mix of the data."""
    weighted: Tensor
    """The same after rare classes are given their weight. The largest is the answer."""

    @property
    def answer(self) -> Tensor:
        return self.weighted.argmax(-1)

    @property
    def confidence(self) -> Tensor:
        """(...), the chance that the answer is right."""
        return self.probabilities.gather(-1, self.answer[..., None])[..., 0]


class Calibration(nn.Module):
    """Scales an agent's logits and shifts each class, with one row for each number of looks left.

    Args:
        scales: (K,), above zero.
        shifts: (K, classes).
        weights: (classes,). The answer is the class whose probability times its weight is largest.
            None, as in run folders of format 3, weighs each so as to undo its shift.
    """

    scales: Tensor
    shifts: Tensor
    log_weights: Tensor

    def __init__(
        self,
        scales: Sequence[float],
        shifts: Sequence[Sequence[float]],
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.weights = weights
        self.register_buffer("scales", torch.tensor(scales), persistent=False)
        self.register_buffer("shifts", torch.tensor(shifts), persistent=False)
        logs = -self.shifts if weights is None else torch.tensor([weights] * len(scales)).log()
        self.register_buffer("log_weights", logs, persistent=False)
        self.favours_a_class = bool(logs.any())

    def forward(self, logits: Tensor, remaining: Tensor) -> Belief:
        row = remaining.clamp(0, len(self.scales) - 1)  # nothing is answered before a measurement
        logits = logits * self.scales[row][..., None] + self.shifts[row]
        probabilities = logits.softmax(-1)
        if not self.favours_a_class:
            return Belief(probabilities, probabilities)
        return Belief(probabilities, (logits + self.log_weights[row]).softmax(-1))

    def as_numbers(self) -> dict[str, Any]:
        """The arguments that make this again."""
        weights = {} if self.weights is None else {"weights": self.weights}
        return {"scales": self.scales.tolist(), "shifts": self.shifts.tolist(), **weights}
