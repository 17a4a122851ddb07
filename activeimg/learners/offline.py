"""Batch-constrained Q-learning (Fujimoto et al. 2019), from logged episodes alone."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from activeimg.agents.agent import predicting
from activeimg.agents.value_policies import Supported, SupportedPolicy
from activeimg.episodes.loop import replay
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.errors import UserError
from activeimg.evaluation.outcomes import Outcomes
from activeimg.learners.base import Metrics
from activeimg.learners.dqn import EpisodeQLearner


class OfflineQ(EpisodeQLearner):
    """Its batches are (a `Trajectory`, labels), as `offline_data` gives them: never specimens."""

    name = "offline"

    def build_training_parts(self) -> None:
        policy = cast(SupportedPolicy, self.agent.policy)
        policy.support.fill_(self.config.offline.support)
        policy.epsilon.fill_(self.config.dqn.final_epsilon)  # for `acquire --explore` alone
        super().build_training_parts()

    def unpack(self, batch: Sequence[Any]) -> tuple[Any, Tensor]:
        return (batch[0], batch[1]) if isinstance(batch[0], Trajectory) else super().unpack(batch)

    def update(
        self, logged: Any, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        if not isinstance(logged, Trajectory):
            raise UserError("offline learns from a log. Fit it on activeimg.offline_data(config).")
        cast(SupportedPolicy, self.agent.policy).note(logged.actions, logged.alive)
        responses = replay(self.agent, logged)
        loss, metrics = self.q_learning(Episodes(logged, responses), labels)
        choices = zip(cast(list[Supported], responses.distributions), logged.actions, strict=True)
        habit = -logged.mean(torch.stack([x.habit.log_prob(taken) for x, taken in choices]))
        return loss + habit, metrics | {"habit_loss": habit}

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Outcomes:
        """Specimens are played. Logged episodes are classified from the looks that they hold."""
        if not isinstance(logged := batch[0], Trajectory):
            return super().predict_step(batch, batch_idx)
        with predicting(self.agent):
            episodes = Episodes(logged, replay(self.agent, logged))
        return Outcomes.of(episodes, self.task.preview_acquisitions, self.agent)
