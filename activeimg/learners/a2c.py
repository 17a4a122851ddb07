"""Advantage actor-critic, with a classification loss after every acquisition."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.episodes.loop import rollout
from activeimg.episodes.returns import advantages
from activeimg.episodes.trajectory import Episodes
from activeimg.learners.base import Learner
from activeimg.learners.exiting import learn_exits

CRITIC_WIDTH = 32


class Critic(nn.Module):
    """Predicts the return from each state. It may see the label, since it never acts."""

    def __init__(self, width: int, looks: int, classes: int = 0) -> None:
        super().__init__()
        self.from_features = nn.Linear(width, CRITIC_WIDTH)
        self.from_step = nn.Parameter(torch.zeros(looks + 1, 1, CRITIC_WIDTH))
        self.head = nn.Linear(CRITIC_WIDTH, 1)
        if classes:
            self.from_label = nn.Parameter(torch.zeros(classes, CRITIC_WIDTH))
            # Most of the return is the probability that the true class has yet to gain.
            self.doubt_weight = nn.Parameter(torch.linspace(1, 0.3, looks + 1)[:, None])

    def forward(self, episodes: Episodes, labels: Tensor | None) -> Tensor:
        """(T + 1, B)."""
        features, logits = episodes.responses.features, episodes.responses.class_logits
        hidden = self.from_features(features.detach()) + self.from_step
        if logits is None or labels is None:
            return self.head(hidden.relu()).squeeze(2).float()
        value = self.head((hidden + self.from_label.index_select(0, labels)).relu()).squeeze(2)
        truth = labels.expand(len(logits), -1)[:, :, None]
        doubt = 1 - logits.detach().softmax(2).gather(2, truth).squeeze(2)
        return doubt * (self.doubt_weight + value) + 0.1 * value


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
    acquiring: Tensor | None = None,
) -> Losses:
    """The losses of a batch of episodes, from rewards (T, B) and values (T + 1, B).

    Args:
        final_weight: The share of the classification loss that goes to the final answer. The
            rest is spread over the answers after every acquisition.
        acquiring: (T, B) bool, the looks that a learned exit would have taken. The answer after
            the last of them then shares `final_weight` with the one at the full budget.
    """
    trajectory, responses = episodes
    looks_taken = trajectory.alive.sum().clamp(min=1)

    def mean(per_look: Tensor) -> Tensor:
        return (per_look * trajectory.alive).sum() / looks_taken

    advantage = advantages(rewards, values.detach(), trajectory, discount, trace_decay)
    returns = advantage + values[:-1].detach()
    # Advantages shrink as errors become rare. Rescaling keeps the entropy bonus in proportion.
    scaled = advantage / (mean(advantage.square()).sqrt() + 1e-6)

    classification = rewards.new_zeros(())
    if responses.class_logits is not None and labels is not None:
        has_preview = torch.full_like(labels, trajectory.preview is not None, dtype=torch.bool)
        informed = torch.cat([has_preview[None], trajectory.alive])
        logits = responses.class_logits
        errors = F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)), reduction="none")
        errors = errors.view(informed.shape)
        final = errors[-1].mean()
        if acquiring is not None:
            final = (final + errors.gather(0, acquiring.sum(0)[None]).mean()) / 2
        classification = torch.lerp((errors * informed).sum() / informed.sum(), final, final_weight)
    return Losses(
        classification=classification,
        policy=-mean(scaled * responses.log_probs),
        entropy=mean(responses.entropies),
        value=mean((values[:-1] - returns).square()),
    )


class ActorCritic(Learner):
    """Learns the policy from reward and the classifier from labels, on the same episodes."""

    def build_training_parts(self) -> None:
        classes = len(self.task.summary.classes)
        self.critic = Critic(self.config.agent.width, self.task.looks, classes)

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        settings = self.config.training
        environment = self.task.training_environment(images, labels, generator)
        episodes = rollout(self.agent, environment, explore=True, generator=generator)
        rewards, values = environment.rewards(episodes), self.critic(episodes, labels)
        exiting = learn_exits(self.agent, self.task.reward, episodes, labels)
        if exiting.acquiring is not None:
            rewards = rewards * exiting.acquiring
        losses = actor_critic_losses(
            episodes,
            rewards,
            values,
            labels,
            self.task.discount,
            settings.trace_decay,
            settings.final_weight,
            exiting.acquiring,
        )
        logits = episodes.responses.class_logits
        assert logits is not None
        metrics = {
            "accuracy": (logits[-1].argmax(1) == labels).float().mean(),
            "reward": rewards.sum(0).mean(),
            "entropy": losses.entropy,
            "classification_loss": losses.classification,
            "value_loss": losses.value,
        }
        left = self.schedule.remaining()
        entropy_weight = left * settings.entropy + (1 - left) * settings.final_entropy
        return losses.total(entropy_weight) + exiting.loss, metrics
