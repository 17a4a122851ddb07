"""How the codes of an episode's looks are combined."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class MaxMemory(nn.Module):
    """Keeps the strongest response of each feature over the looks so far.

    It costs a sixth of a GRU's arithmetic, and a gradient reaches every look undiminished.
    """

    def __init__(self, width: int, looks: int) -> None:
        super().__init__()
        self.width = width
        self.read = nn.Linear(width, width)
        self.budget_bias = nn.Parameter(torch.zeros(looks + 1, width))

    def start(self, remaining: Tensor) -> tuple[Tensor, Tensor]:
        """The memory and its features before anything is seen, each (B, width)."""
        blank = self.budget_bias.new_zeros(len(remaining), self.width)
        return blank, blank

    def forward(self, memory: Tensor, code: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
        """The new memory and its features, each (B, width)."""
        memory = memory + (code - memory).relu_()  # a maximum, with a cheaper gradient
        features = F.layer_norm(self.read(memory), (self.width,))
        return memory, (features + self.budget_bias.index_select(0, remaining)).relu_()
