"""Arithmetic that mixed precision must leave alone."""

import torch
from torch import Tensor


def full_precision(values: Tensor) -> torch.autocast:
    """A block in which nothing on the device of `values` is rounded to 16 bits."""
    # The meta device, which only checks shapes, has no autocast.
    return torch.autocast("cpu" if values.is_meta else values.device.type, enabled=False)
