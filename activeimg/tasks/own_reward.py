"""Paying an agent by a user's own reward."""

from typing import Any

import torch
from torch import Tensor, nn

from activeimg.episodes.loop import rollout
from activeimg.episodes.rewards import AnswerReward
from activeimg.episodes.trajectory import Episodes
from activeimg.errors import UserError
from activeimg.tasks.base import Task
from activeimg.tasks.own_code import blaming, import_named


class OwnReward(nn.Module):
    """A learned exit and a tree search weigh single answers, by the built-in reward's `scores`."""

    def __init__(self, own: Any, built_in: AnswerReward) -> None:
        super().__init__()
        self.own, self.built_in = own, built_in

    @property
    def cost(self) -> float:
        return self.built_in.cost

    def scores(self, labels: Tensor, classes: int) -> Tensor:
        return self.built_in.scores(labels, classes)

    def forward(self, episodes: Episodes, labels: Tensor | None) -> Tensor:
        rewards, alive = self.own(episodes, labels), episodes.trajectory.alive
        if not isinstance(rewards, Tensor) or rewards.shape != alive.shape:
            found = tuple(rewards.shape) if isinstance(rewards, Tensor) else type(rewards).__name__
            raise UserError(
                "custom.reward must return a tensor of shape (looks, batch), here "
                f"{tuple(alive.shape)}, not {found}."
            )
        return rewards.float() * alive


def use_own_reward(task: Task) -> None:
    """Swap the task's reward for `custom.reward`, once that has paid for a trial episode.

    `greedy` is defined by its own reward, and a task without looks has nothing to pay for.
    """
    settings = task.config.custom
    if settings.reward is None or task.config.policy == "greedy" or not task.looks:
        return
    kind = import_named(settings.reward)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        labels = torch.zeros(3 if task.looks == 2 else 2).long()  # so that swapped axes show
        environment = task.environment(torch.rand(len(labels), *task.summary.shape), labels)
        episodes = rollout(task.new_agent(), environment)
        with blaming("custom.reward failed", "Correct it, or custom.reward_args."):
            reward = OwnReward(kind(**settings.reward_args), task.reward)
            reward(episodes, labels)
    task.reward = reward  # type: ignore[assignment]
