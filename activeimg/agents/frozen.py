"""A policy that replays one sequence, whatever it sees."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.agents.distributions import ActionDistribution, Categorical, Certain
from activeimg.agents.state import State

CERTAINTY = 1000.0  # a logit that leaves no other action any chance


class FrozenPolicy(nn.Module):
    """Takes (looks,) indices into `num_actions` actions, or (looks, L) weights, in order."""

    sequence: Tensor

    def __init__(self, sequence: Tensor, num_actions: int | None) -> None:
        super().__init__()
        self.register_buffer("sequence", sequence)
        self.num_actions = num_actions

    def forward(self, state: State, mask: Tensor | None) -> ActionDistribution:
        choice = self.sequence.index_select(0, len(self.sequence) - state.remaining.clamp(min=1))
        if self.num_actions is None:
            return Certain(choice)
        return Categorical(CERTAINTY * F.one_hot(choice, self.num_actions).to(torch.float32), mask)
