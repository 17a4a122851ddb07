"""Rules that end an episode before its budget is spent."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from activeimg.agents.confidence import Belief

EXIT_WIDTH = 32
EXIT_COSTS = tuple(
    round(step * 10.0**power, 6) for power in (-4, -3, -2) for step in (2, 3, 4, 5, 7, 10, 15)
)


class StopRule(Protocol):
    """Maps a belief and an `ExitPolicy`'s logits to a flag (...)."""

    @property
    def confidence(self) -> float | None: ...

    @property
    def cost(self) -> float | None: ...

    def __call__(self, belief: Belief, exit_logits: Tensor | None = None) -> Tensor: ...


@dataclass(frozen=True)
class ConfidenceStop:
    """Stop once the answer is more probable than `confidence`.

    At 1 it never stops, and at the chance of a guess it stops at once.
    """

    confidence: float
    cost = None

    def __call__(self, belief: Belief, exit_logits: Tensor | None = None) -> Tensor:
        takes_any = self.confidence * belief.probabilities.shape[-1] <= 1
        return belief.confidence > (-1 if takes_any else self.confidence)


@dataclass(frozen=True)
class LearnedStop:
    """Stop where the agent would rather answer than pay `cost`, its logits' `column`, again."""

    cost: float
    column: int
    confidence = None

    def __call__(self, belief: Belief, exit_logits: Tensor | None = None) -> Tensor:
        if exit_logits is None:
            raise TypeError("A learned stop needs an agent with an exit policy.")
        return exit_logits[..., self.column] > 0


class ExitPolicy(nn.Module):
    """The stay-or-exit action, learned for a sweep of costs per acquisition at once.

    Args:
        extra_costs: Any to add to the sweep. Zero is none.

    Attributes:
        rules: One for each cost, from the cheapest, which stays longest.
    """

    costs: Tensor

    def __init__(self, width: int, looks: int, *extra_costs: float) -> None:
        super().__init__()
        costs = sorted({*EXIT_COSTS, *extra_costs} - {0})
        self.rules = {cost: LearnedStop(cost, column) for column, cost in enumerate(costs)}
        self.register_buffer("costs", torch.tensor(costs), persistent=False)
        self.from_features = nn.Linear(width, EXIT_WIDTH)
        nn.init.zeros_(self.from_features.weight)
        self.from_odds = nn.Linear(1, EXIT_WIDTH)
        self.from_step = nn.Embedding(looks + 1, EXIT_WIDTH)
        self.head = nn.Linear(EXIT_WIDTH, 2)
        nn.init.zeros_(self.head.weight)
        self.bias = nn.Parameter(torch.zeros(len(costs)))

    def forward(self, features: Tensor, class_logits: Tensor, remaining: Tensor) -> Tensor:
        """(..., costs) logits of exiting. No gradient reaches the features or the classifier."""
        first, second = class_logits.detach().topk(2).values.unbind(-1)
        odds = (first - second)[..., None]
        hidden = 0.1 * self.from_features(features.detach()) + self.from_odds(odds / 4)
        offset, slope = self.head((hidden + self.from_step(remaining)).relu()).float().chunk(2, -1)
        # Before any learning: exit once the chance of an error is about the cost.
        return torch.addcmul(odds + offset + self.bias, 1 + 0.2 * slope, self.costs.log())
