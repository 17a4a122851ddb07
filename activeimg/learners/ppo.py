"""Proximal policy optimisation (Schulman et al. 2017)."""

import torch
from torch import Tensor

from activeimg.episodes.loop import replay, rollout
from activeimg.episodes.returns import unit_sized
from activeimg.episodes.trajectory import Episodes
from activeimg.learners.base import Metrics
from activeimg.learners.classifying import ClassifyingLearner


class ProximalPolicy(ClassifyingLearner):
    """Plays a batch once, then learns from it in several passes, each clipped to stay close."""

    name = "ppo"

    @property
    def passes(self) -> int:
        return self.config.ppo.epochs * self.config.ppo.minibatches

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        with torch.no_grad():
            environment = self.task.training_environment(images, labels, generator)
            episodes = rollout(self.agent, environment, explore=True, generator=generator)
            trajectory, values = episodes.trajectory, self.critic(episodes, labels)
            returns = self.returns(self.supervise(episodes, labels).rewards, values, trajectory)
        self._played = trajectory, labels, returns, unit_sized(returns - values[:-1], trajectory)
        return self.revisit(generator)

    def revisit(self, generator: torch.Generator | None) -> tuple[Tensor, Metrics]:
        played, labels, returns, advantage = self._played
        settings = self.config.ppo
        part = self.current_pass % min(settings.minibatches, len(labels))
        if part == 0:
            self._order = torch.randperm(len(labels), generator=generator, device=labels.device)
        chosen = self._order[part :: settings.minibatches]
        trajectory, labels = played.select(chosen), labels[chosen]
        returns, advantage = returns[:, chosen], advantage[:, chosen]

        episodes = Episodes(trajectory, replay(self.agent, trajectory))
        supervised, _, metrics = self.supervise(episodes, labels)
        log_ratio = episodes.responses.log_probs - trajectory.log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy = -trajectory.mean(torch.minimum(ratio * advantage, clipped * advantage))
        value = trajectory.mean((self.critic(episodes, labels)[:-1] - returns).square())
        return supervised + policy + value - self.entropy_weight() * metrics["entropy"], metrics | {
            "value_loss": value,
            "approximate_kl": trajectory.mean(ratio - 1 - log_ratio),
            "clip_fraction": trajectory.mean(ratio != clipped),
        }
