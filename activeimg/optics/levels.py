"""Between an LED's share of the dose and the whole-numbered level that drives it."""

from torch import Tensor


def drive_levels(weights: Tensor, levels: int) -> Tensor:
    """Whole numbers from 0 to `levels` − 1, (..., L), with the brightest LED at the top."""
    return (weights / weights.amax(-1, keepdim=True) * (levels - 1)).round()


def quantise(weights: Tensor, levels: int) -> Tensor:
    """The nearest pattern that an array can show, summing to one. Gradients pass unchanged."""
    steps = drive_levels(weights.detach(), levels)
    return steps / steps.sum(-1, keepdim=True) + (weights - weights.detach())
