"""Rewards: functions from finished episodes and their labels to a reward per step."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from activeimg.episodes.trajectory import Episodes, Trajectory

Reward = Callable[[Episodes, Tensor | None], Tensor]
"""(episodes, labels (B,)) → (T, B)."""


class Tariff(NamedTuple):
    """What a look is charged for besides being one."""

    sample: float
    change: float
    """For an action that differs from the one before, as the first always does."""
    look_samples: Callable[[], float]
    """Gives the samples that one look reads."""


class AnswerReward(nn.Module):
    """One for a right final answer, less the cost of acquiring.

    Args:
        cost: Charged for each look.
        shaping: The share of the reward that is paid look by look instead, for the gain in the
            answer's expected score. That is less noisy than one right or wrong at the end.
        error_costs: (classes, classes), the cost of answering [column] when the truth is [row].
            An answer scores one less that cost. By default every error costs one.
        tariff: Further charges, for the time that a look takes.
    """

    error_costs: Tensor | None

    def __init__(
        self,
        cost: float = 0.0,
        shaping: float = 0.0,
        error_costs: Tensor | None = None,
        tariff: Tariff | None = None,
    ) -> None:
        super().__init__()
        self.flat_cost, self.shaping, self.tariff = cost, shaping, tariff
        self.register_buffer("error_costs", error_costs, persistent=False)

    @property
    def cost(self) -> float:
        """The whole charge for one more look with a new action, which a learned exit weighs."""
        if self.tariff is None:
            return self.flat_cost
        return self.flat_cost + self.tariff.sample * self.tariff.look_samples() + self.tariff.change

    def forward(self, episodes: Episodes, labels: Tensor | None) -> Tensor:
        trajectory, logits = episodes.trajectory, episodes.responses.class_logits
        if logits is None or labels is None:
            raise TypeError("AnswerReward needs a classifier and labels. Pass another reward.")
        scores = self.scores(labels, logits.shape[2])
        final_score = scores.gather(1, logits[-1].argmax(1, keepdim=True)).squeeze(1)
        is_last_look = trajectory.alive.cumsum(0) == trajectory.alive.sum(0)
        answered = trajectory.terminated[-1:] & ~trajectory.truncated[-1:]
        answer = final_score * (is_last_look & answered)

        reward = (1 - self.shaping) * answer + self.shaping * gains(logits, scores)
        return (reward - self._charges(trajectory)) * trajectory.alive

    def scores(self, labels: Tensor, classes: int) -> Tensor:
        """(B, classes), the reward for each answer."""
        if self.error_costs is None:
            return (labels[:, None] == torch.arange(classes, device=labels.device)).float()
        return 1 - self.error_costs[labels]

    def _charges(self, trajectory: Trajectory) -> Tensor | float:
        if self.tariff is None:
            return self.flat_cost
        changed = changes(trajectory.actions)
        return self.flat_cost + self.tariff.sample * trajectory.costs + self.tariff.change * changed


def gains(class_logits: Tensor, scores: Tensor) -> Tensor:
    """(T, B), each look's gain in the answer's expected score, from (B, classes) scores."""
    return (class_logits.softmax(2) * scores).sum(2).diff(dim=0)


def changes(actions: Tensor) -> Tensor:
    """(T, B) bool, where (T, B) or (T, B, L) actions differ from the one before."""
    differs = torch.atleast_3d(actions[1:] != actions[:-1]).any(2)
    return torch.cat([differs.new_ones(actions[:1].shape[:2]), differs])
