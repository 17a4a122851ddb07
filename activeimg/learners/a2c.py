"""Advantage actor-critic, with a classification loss after every acquisition."""

from typing import NamedTuple

import torch
from torch import Tensor

from activeimg.episodes.loop import rollout
from activeimg.episodes.returns import advantages, unit_sized
from activeimg.episodes.trajectory import Episodes
from activeimg.learners.base import Metrics
from activeimg.learners.classifying import ClassifyingLearner, classification_loss
from activeimg.learners.critic import Critic as Critic


class ActorCritic(ClassifyingLearner):
    """Learns the policy from reward and the classifier from labels, on the same episodes."""

    name = "a2c"

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        environment = self.task.training_environment(images, labels, generator)
        episodes = rollout(self.agent, environment, explore=True, generator=generator)
        supervised, rewards, metrics = self.supervise(episodes, labels)
        values = self.critic(episodes, labels)
        returns = self.returns(rewards, values, episodes.trajectory)
        policy, value = _policy_and_value_losses(episodes, returns, values)
        losses = Losses(supervised, policy, metrics["entropy"], value)
        return losses.total(self.entropy_weight()), metrics | {"value_loss": value}


class Losses(NamedTuple):
    """Scalars. No gradient passes through a sampled action, a reward or an advantage."""

    classification: Tensor
    """Trains the encoders, the memory and the classifier."""
    policy: Tensor
    """Trains the policy, and through an adaptive one the features that it reads."""
    entropy: Tensor
    """The policy's mean entropy in nats, which training rewards."""
    value: Tensor
    """Trains the critic."""

    def total(self, entropy_weight: float | Tensor) -> Tensor:
        return self.classification + self.policy + self.value - entropy_weight * self.entropy


def actor_critic_losses(
    episodes: Episodes,
    rewards: Tensor,
    values: Tensor,
    labels: Tensor | None = None,
    discount: float = 1.0,
    trace_decay: float = 0.5,
    final_weight: float = 0.6,
) -> Losses:
    """The losses of a plain torch loop, from rewards (T, B) and values (T + 1, B)."""
    trajectory, responses = episodes
    advantage = advantages(rewards, values.detach(), trajectory, discount, trace_decay)
    policy, value = _policy_and_value_losses(episodes, advantage + values[:-1].detach(), values)
    classification = rewards.new_zeros(())
    if responses.class_logits is not None and labels is not None:
        classification = classification_loss(episodes, labels, final_weight)
    return Losses(classification, policy, trajectory.mean(responses.entropies), value)


def _policy_and_value_losses(
    episodes: Episodes, returns: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    trajectory, responses = episodes
    errors = returns - values[:-1]
    policy = -trajectory.mean(unit_sized(errors.detach(), trajectory) * responses.log_probs)
    return policy, trajectory.mean(errors.square())
