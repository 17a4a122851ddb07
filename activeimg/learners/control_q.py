"""`dqn` for tasks without classes."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.agents.agent import Agent
from activeimg.agents.value_policies import EpsilonGreedy
from activeimg.episodes.trajectory import Trajectory
from activeimg.learners.base import Metrics
from activeimg.learners.dqn import Replaying, TargetNetwork


class ControlQ(Replaying):
    """One observation is a whole state, so it replays single moves."""

    def build_training_parts(self) -> None:
        super().build_training_parts()
        self.target = TargetNetwork(self.agent, None, self.config.dqn.target_rate)

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        environment = self.task.training_environment(images, labels, generator)
        episodes = self.explore(environment, generator, watch=lambda decision: None)
        rewards = environment.rewards(episodes)
        self.memory.add(single_moves(episodes.trajectory, rewards))
        self._reward = rewards.sum(0).mean()
        return self.revisit(generator)

    def revisit(self, generator: torch.Generator | None) -> tuple[Tensor, Metrics]:
        moves = self.recall(generator)

        def choice(agent: Agent, seen: Tensor, mask: Tensor | None = None) -> EpsilonGreedy:
            state = agent.start(moves["action"], seen)  # it reads only the length of `remaining`
            return cast(EpsilonGreedy, agent.act(state, mask))

        with torch.no_grad():
            self.target.follow(self)
            best = choice(self.agent, moves["after"], moves.get("mask_after")).greedy
            future = choice(self.target.agent, moves["after"]).value(best) * ~moves["ends"]
        taken = choice(self.agent, moves["before"]).value(moves["action"])
        loss = F.huber_loss(taken, moves["reward"] + self.task.discount * future)
        return loss, {"reward": self._reward, "value_loss": loss}


def single_moves(trajectory: Trajectory, rewards: Tensor) -> dict[str, Tensor]:
    """The steps that were really taken, each with the observations on both sides of it."""
    assert trajectory.preview is not None
    seen, kept = torch.cat([trajectory.preview[None], trajectory.measurements]), trajectory.alive
    ends = trajectory.terminated & ~trajectory.truncated
    moves = {"before": seen[:-1], "action": trajectory.actions, "reward": rewards}
    moves |= {"after": seen[1:], "ends": ends}
    if trajectory.masks is not None:
        moves["mask_after"] = trajectory.masks.roll(-1, 0)
        kept = torch.cat([kept[:-1], kept[-1:] & ends[-1:]])  # no mask follows the last step
    return {name: values[kept] for name, values in moves.items()}
