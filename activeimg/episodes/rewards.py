"""Rewards: functions from finished episodes and their labels to a reward per step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from activeimg.episodes.trajectory import Episodes

Reward = Callable[[Episodes, Tensor | None], Tensor]
"""(episodes, labels (B,)) → (T, B)."""


class AnswerReward(nn.Module):
    """One for a right final answer, less the cost of acquiring.

    Args:
        cost: Charged for each look.
        shaping: The share of the reward that is paid look by look instead, for the gain in the
            answer's expected score. That is less noisy than one right or wrong at the end.
        error_costs: (classes, classes), the cost of answering [column] when the truth is [row].
            An answer scores one less that cost. By default every error costs one.
    """

    error_costs: Tensor | None

    def __init__(
        self, cost: float = 0.0, shaping: float = 0.0, error_costs: Tensor | None = None
    ) -> None:
        super().__init__()
        self.cost, self.shaping = cost, shaping
        self.register_buffer("error_costs", error_costs, persistent=False)

    def forward(self, episodes: Episodes, labels: Tensor | None) -> Tensor:
        trajectory, logits = episodes.trajectory, episodes.responses.class_logits
        if logits is None or labels is None:
            raise TypeError("AnswerReward needs a classifier and labels. Pass another reward.")
        scores = self.scores(labels, logits.shape[2])
        final_score = scores.gather(1, logits[-1].argmax(1, keepdim=True)).squeeze(1)
        is_last_look = trajectory.alive.cumsum(0) == trajectory.alive.sum(0)
        answered = trajectory.terminated[-1:] & ~trajectory.truncated[-1:]
        answer = final_score * (is_last_look & answered)

        gains = (logits.softmax(2) * scores).sum(2).diff(dim=0)
        reward = (1 - self.shaping) * answer + self.shaping * gains - self.cost
        return reward * trajectory.alive

    def scores(self, labels: Tensor, classes: int) -> Tensor:
        """(B, classes), the reward for each answer."""
        if self.error_costs is None:
            return (labels[:, None] == torch.arange(classes, device=labels.device)).float()
        return 1 - self.error_costs[labels]
