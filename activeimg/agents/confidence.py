"""Calibrated confidences that leave every answer as it was."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

NARROW_LEAD = 0.05  # in logits


class Calibration(nn.Module):
    """Scales an agent's logits and shifts each class, with one row for each number of looks left.

    The shifts restore the data's own class mix, under which an answer can be less likely than a
    rival class. Such an answer keeps a narrow lead, from which `confidence` recovers its chance.

    Args:
        scales: (K,), above zero.
        shifts: (K, classes).
    """

    scales: Tensor
    shifts: Tensor

    def __init__(self, scales: Sequence[float], shifts: Sequence[Sequence[float]]) -> None:
        super().__init__()
        self.register_buffer("scales", torch.tensor(scales), persistent=False)
        self.register_buffer("shifts", torch.tensor(shifts), persistent=False)

    def forward(self, logits: Tensor, remaining: Tensor) -> Tensor:
        """(..., classes) logits with the same largest entry."""
        scale, shift = self._row(remaining)
        answer = _is_answer(logits)
        leads = _leads(logits * scale + shift, answer)
        narrow = NARROW_LEAD**2 / (2 * NARROW_LEAD - leads.clamp(max=NARROW_LEAD))
        return torch.where(answer & (leads < NARROW_LEAD), narrow, leads)

    def undo(self, calibrated: Tensor, remaining: Tensor) -> Tensor:
        """The logits that `forward` was given, but for a constant."""
        scale, shift = self._row(remaining)
        return (_widened(calibrated) - shift) / scale

    def confidence(self, calibrated: Tensor) -> Tensor:
        """(...), the chance that the answer is right."""
        return (_widened(calibrated).softmax(-1) * _is_answer(calibrated)).sum(-1)

    def as_numbers(self) -> dict[str, list[float]]:
        """The arguments that make this again."""
        return {"scales": self.scales.tolist(), "shifts": self.shifts.tolist()}

    def _row(self, remaining: Tensor) -> tuple[Tensor, Tensor]:
        row = remaining.clamp(0, len(self.scales) - 1)  # nothing is answered before a measurement
        return self.scales[row][..., None], self.shifts[row]


def _is_answer(logits: Tensor) -> Tensor:
    return logits.argmax(-1, keepdim=True) == torch.arange(logits.shape[-1], device=logits.device)


def _leads(logits: Tensor, answer: Tensor) -> Tensor:
    """Each logit less that of the answer's best rival."""
    return logits - logits.masked_fill(answer, -torch.inf).amax(-1, keepdim=True)


def _widened(calibrated: Tensor) -> Tensor:
    """With the answer's true lead, which may be below zero."""
    answer = _is_answer(calibrated)
    leads = _leads(calibrated, answer)
    return torch.where(
        answer & (leads < NARROW_LEAD), 2 * NARROW_LEAD - NARROW_LEAD**2 / leads, leads
    )
