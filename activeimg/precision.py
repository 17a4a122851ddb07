"""Arithmetic that mixed precision must leave alone."""

import torch
from torch import Tensor


def full_precision(values: Tensor) -> torch.autocast:
    """A block in which nothing on the device of `values` is rounded to 16 bits."""
    return torch.autocast("cuda" if values.is_cuda else "cpu", enabled=False)
