"""Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016)."""

import copy
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from activeimg.agents.agent import Agent
from activeimg.agents.value_policies import EpsilonGreedy, ValuePolicy
from activeimg.episodes.loop import replay, rollout
from activeimg.episodes.returns import unit_sized
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.learners.base import Learner, Metrics
from activeimg.learners.classifying import ClassifyingLearner
from activeimg.learners.replay_memory import ReplayMemory


class TargetNetwork(nn.Module):
    """Slowly following copies of an agent, less its classifier, and of any critic."""

    def __init__(self, agent: Agent, critic: nn.Module | None, rate: float) -> None:
        super().__init__()
        left_out: dict[int, Any] = {id(agent.classifier): None, id(agent.exit_policy): None}
        self.agent, self.critic = copy.deepcopy((agent, critic), left_out)
        self.requires_grad_(False)
        self._average = get_ema_multi_avg_fn(1 - rate)

    def follow(self, learner: nn.Module) -> None:
        names, weights = zip(*self.named_parameters(), strict=True)
        self._average(list(weights), [learner.get_parameter(name) for name in names], None)


class EpisodeQLearner(ClassifyingLearner):
    """The Q-learning loss on whole episodes.

    An action's value is the critic's value of the state plus the policy's value of the action. The
    critic's part sees the label, and is the same for every action, so it changes no choice.
    """

    def build_training_parts(self) -> None:
        super().build_training_parts()
        self.target = TargetNetwork(self.agent, self.critic, self.config.dqn.target_rate)

    def q_learning(self, episodes: Episodes, labels: Tensor) -> tuple[Tensor, Metrics]:
        """The loss of episodes that were just replayed, which rewards them afresh."""
        trajectory, responses = episodes
        supervised, rewards, metrics = self.supervise(episodes, labels)
        choices = cast(list[EpsilonGreedy], responses.distributions)
        with torch.no_grad():
            self.target.follow(self)
            slow = replay(self.target.agent, trajectory)
            slow_choices = cast(list[EpsilonGreedy], slow.distributions)
            slow = slow._replace(class_logits=responses.class_logits)
            # The agent picks the next action, and the target network values it.
            best = [x.value(y.greedy) for x, y in zip(slow_choices, choices, strict=True)]
            best_values = self.target.critic(Episodes(trajectory, slow), labels)  # type: ignore[misc]
            best_values[:-1] += torch.stack(best)
            returns = self.returns(rewards, best_values, trajectory)
        taken = torch.stack([x.value(y) for x, y in zip(choices, trajectory.actions, strict=True)])
        errors = self.critic(episodes, labels)[:-1] + taken - returns
        # The gradient of the squared error, at a size that stays in step with the classifier's.
        loss = trajectory.mean(unit_sized(errors.detach(), trajectory) * errors)
        return supervised + loss, metrics | {"value_loss": trajectory.mean(errors.square())}


class Replaying(Learner):
    """A replay memory that survives a checkpoint, and a falling chance of exploring."""

    name = "dqn"

    def build_training_parts(self) -> None:
        super().build_training_parts()
        self.memory = ReplayMemory(self.config.dqn.replay_megabytes * 1e6)

    @property
    def passes(self) -> int:
        return self.config.dqn.updates

    @torch.no_grad()
    def explore(self, environment: Any, generator: torch.Generator | None, **how: Any) -> Episodes:
        settings = self.config.dqn
        left = self.schedule.falling(settings.exploring_share)
        cast(ValuePolicy, self.agent.policy).epsilon.copy_(left.clamp(min=settings.final_epsilon))
        return rollout(self.agent, environment, explore=True, generator=generator, **how)

    def recall(self, generator: torch.Generator | None) -> dict[str, Tensor]:
        count = self.config.dqn.replay_batch or self.config.training.batch_size
        return self.memory.sample(count, generator)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["replay"] = self.memory.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.memory.load_state_dict(checkpoint["replay"])


class DeepQ(Replaying, EpisodeQLearner):
    """Replays whole episodes, since a state is all that its episode has seen."""

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        environment = self.task.training_environment(images, labels, generator)
        played = self.explore(environment, generator).trajectory
        self.memory.add(played.as_rows() | {"labels": labels})
        return self.revisit(generator)

    def revisit(self, generator: torch.Generator | None) -> tuple[Tensor, Metrics]:
        rows = self.recall(generator)
        trajectory = Trajectory.from_rows(rows)
        return self.q_learning(Episodes(trajectory, replay(self.agent, trajectory)), rows["labels"])
