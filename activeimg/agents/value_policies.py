"""Policies that take the action of the highest value."""

import copy

import torch
from torch import Tensor, nn

from activeimg.agents.distributions import Categorical
from activeimg.agents.policies import FixedPolicy
from activeimg.agents.state import State

# One look changes an answer's score by about a tenth, where a policy's logits move by units.
SCORE_SCALE = 0.1


class EpsilonGreedy(Categorical):
    """The best action or, with a chance of `epsilon`, any allowed one.

    Args:
        values: (B, A).
        eligible: (B, A) bool, the actions among which the best is sought.
    """

    def __init__(self, values: Tensor, mask: Tensor, epsilon: Tensor, eligible: Tensor) -> None:
        self.values = values.float()
        self.greedy = self.values.detach().masked_fill(~eligible, -torch.inf).argmax(1)
        even = mask / mask.sum(1, keepdim=True).clamp(min=1)
        sure = (1 - epsilon).expand(len(mask), 1)
        self.parameters = (epsilon * even).scatter_add_(1, self.greedy[:, None], sure)

    @property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        return self.parameters.clamp(min=1e-30).log()

    def best(self, generator: torch.Generator | None = None) -> Tensor:
        return self.greedy

    def value(self, choice: Tensor) -> Tensor:
        """(B,)."""
        return self.values.gather(1, choice[:, None]).squeeze(1)


class ValuePolicy(nn.Module):
    """Reads the `logits` of a discrete policy as the values of its actions."""

    epsilon: Tensor

    def __init__(self, scores: nn.Module, scale: float = SCORE_SCALE) -> None:
        super().__init__()
        self.scores, self.scale = scores, scale
        self.register_buffer("epsilon", torch.tensor(0.0))

    def forward(self, state: State, mask: Tensor | None) -> EpsilonGreedy:
        values = self.scale * self.scores.logits(state)  # type: ignore[operator]
        mask = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
        return self.choose(state, values, mask)

    def choose(self, state: State, values: Tensor, mask: Tensor) -> EpsilonGreedy:
        return EpsilonGreedy(values, mask, self.epsilon, mask)


class Supported(EpsilonGreedy):
    habit: Categorical
    """What the policy behind the log would do."""


class SupportedPolicy(ValuePolicy):
    """The best of the actions that a log took often enough in such a state (Fujimoto et al. 2019).

    Attributes:
        support: The least probability of an action, as a share of the log's likeliest.
        is_logged: (looks, A) bool, whether the log has ever taken an action with so many left.
    """

    support: Tensor
    is_logged: Tensor

    def __init__(self, scores: FixedPolicy) -> None:
        super().__init__(scores)
        self.habit = copy.deepcopy(scores)
        self.register_buffer("support", torch.tensor(0.0))
        self.register_buffer("is_logged", torch.zeros_like(scores.fine_table, dtype=torch.bool))

    def note(self, actions: Tensor, alive: Tensor) -> None:
        """Take in (T, B) logged actions."""
        counts = torch.zeros_like(self.is_logged, dtype=torch.long)
        self.is_logged |= counts.scatter_add_(1, actions, alive.long()).flip(0) > 0

    def choose(self, state: State, values: Tensor, mask: Tensor) -> Supported:
        known = mask & self.is_logged.index_select(0, state.remaining - 1)
        mask = known | (mask & ~known.any(1, keepdim=True))
        habit = self.habit(state._replace(features=state.features.detach()), mask)
        shares = habit.parameters.detach()
        eligible = mask & (shares >= self.support * shares.amax(1, keepdim=True))
        choice = Supported(values, eligible, self.epsilon, eligible)
        choice.habit = habit
        return choice
