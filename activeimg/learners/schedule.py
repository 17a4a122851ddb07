"""The training schedule, kept on the device."""

import torch
from torch import Tensor, nn

WARM_UP_SHARE = 0.03
MAX_WARM_UP_STEPS = 100
DECAY_SHARE = 0.8
OPEN_ENDED_FLOOR = 0.1


class Schedule(nn.Module):
    """Counts optimiser steps. The learning rate warms up, holds, then falls linearly to zero."""

    step: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("step", torch.zeros((), dtype=torch.long), persistent=False)
        self.begin(0, 1)

    def begin(self, step: int, total: int, open_ended: bool = False) -> None:
        """Start or resume. A fit without an end stops short of zero, so that it keeps learning."""
        self.step.fill_(step)
        self.total, self.floor = total, OPEN_ENDED_FLOOR if open_ended else 0.0

    def advance(self) -> None:
        self.step += 1

    def remaining(self) -> Tensor:
        """The share of training that is left."""
        return (1 - self.step / self.total).clamp(min=self.floor)

    def falling(self, share: float) -> Tensor:
        """From one to zero over the first share of training."""
        return (1 - self.step / (share * self.total)).clamp(min=0)

    def rate_share(self) -> Tensor:
        """The learning rate as a share of its peak."""
        rising = (self.step + 1) / min(WARM_UP_SHARE * self.total, MAX_WARM_UP_STEPS)
        return torch.minimum(rising, self.remaining() / DECAY_SHARE).clamp(max=1)
