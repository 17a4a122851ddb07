"""What the learners of a task with classes share: the critic, and learning from labels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.episodes.returns import advantages
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.learners.base import Learner, Metrics
from activeimg.learners.critic import Critic
from activeimg.learners.exiting import learn_exits


class Supervision(NamedTuple):
    loss: Tensor
    """Trains the encoders, the memory, the classifier and any exit."""
    rewards: Tensor
    """(T, B), by the classifier as it is now."""
    metrics: Metrics


class ClassifyingLearner(Learner):
    def build_training_parts(self) -> None:
        classes = len(self.task.summary.classes)
        self.critic = Critic(self.config.agent.width, self.task.looks, classes)

    def supervise(self, episodes: Episodes, labels: Tensor) -> Supervision:
        """What the labels make of episodes that were just played or replayed."""
        with torch.no_grad():
            rewards = self.task.reward(episodes, labels)
        exiting = learn_exits(self.agent, self.task.reward, episodes, labels)
        if exiting.acquiring is not None:
            rewards = rewards * exiting.acquiring
        final_weight = self.config.training.final_weight
        loss = classification_loss(episodes, labels, final_weight, exiting.acquiring)
        logits = episodes.responses.class_logits
        assert logits is not None
        metrics = {
            "accuracy": (logits[-1].argmax(1) == labels).float().mean(),
            "reward": rewards.sum(0).mean(),
            "entropy": episodes.trajectory.mean(episodes.responses.entropies),
            "classification_loss": loss,
        }
        return Supervision(loss + exiting.loss, rewards, metrics)

    def returns(self, rewards: Tensor, values: Tensor, trajectory: Trajectory) -> Tensor:
        """(T, B), the configured λ or n-step returns, from values (T + 1, B)."""
        settings, values = self.config.training, values.detach()
        horizon = self.task.discount, settings.trace_decay, settings.return_steps
        return advantages(rewards, values, trajectory, *horizon) + values[:-1]

    def entropy_weight(self) -> Tensor:
        settings, left = self.config.training, self.schedule.remaining()
        return left * settings.entropy + (1 - left) * settings.final_entropy


def classification_loss(
    episodes: Episodes, labels: Tensor, final_weight: float, acquiring: Tensor | None = None
) -> Tensor:
    """Cross-entropy after every acquisition.

    Args:
        final_weight: The share of the loss that goes to the final answer.
        acquiring: (T, B) bool, the looks that a learned exit would have taken. The answer after
            the last of them then shares `final_weight` with the one at the full budget.
    """
    trajectory, logits = episodes.trajectory, episodes.responses.class_logits
    assert logits is not None
    has_preview = torch.full_like(labels, trajectory.preview is not None, dtype=torch.bool)
    informed = torch.cat([has_preview[None], trajectory.alive])
    errors = F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)), reduction="none")
    errors = errors.view(informed.shape)
    final = errors[-1].mean()
    if acquiring is not None:
        final = (final + errors.gather(0, acquiring.sum(0)[None]).mean()) / 2
    return torch.lerp((errors * informed).sum() / informed.sum(), final, final_weight)
