"""AlphaZero (Silver et al. 2018): a tree search's visit counts train the policy.

The agent that is kept is the network alone, so it needs no search and no specimens to run.
"""

import math
from typing import cast

import torch
from torch import Tensor

from activeimg.agents.distributions import Categorical
from activeimg.agents.state import Action
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.loop import Recording
from activeimg.episodes.rewards import gains
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.learners.base import Metrics
from activeimg.learners.classifying import ClassifyingLearner
from activeimg.learners.search import Pool, Search, likeness
from activeimg.tasks.patches import PatchTask


class AlphaZero(ClassifyingLearner):
    """The network plays a batch, and some of its episodes are searched at every look."""

    name = "alphazero"
    needs_whole_images = True

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        environment = self.task.training_environment(images, labels, generator)
        episodes = trajectory, responses = self._play(environment, generator)
        supervised, _, metrics = self.supervise(episodes, labels)
        values = self.critic(episodes, labels)
        returns = self.returns(self._gains(episodes, labels), values, trajectory)
        value = trajectory.mean((values[:-1] - returns).square())

        visits = self.search(trajectory, images, environment, generator)
        choices = cast(list[Categorical], responses.distributions)
        log_probs = torch.stack([choice.log_probs[: visits.shape[1]] for choice in choices])
        policy = -(visits * log_probs).sum() / visits.sum().clamp(min=1)
        loss = supervised + policy + value - self.entropy_weight() * metrics["entropy"]
        return loss, metrics | {"value_loss": value, "policy_loss": policy}

    @torch.no_grad()
    def search(
        self,
        trajectory: Trajectory,
        images: Tensor,
        environment: SensorEnvironment,
        generator: torch.Generator | None,
    ) -> Tensor:
        """Visit counts (T, b, A) for the first b episodes, from simulations on the rest."""
        task, settings = cast(PatchTask, self.task), self.config.alphazero
        count = math.ceil(settings.searched_share * len(images))
        histories = trajectory.select(torch.arange(count, device=images.device))
        if count == len(images):
            return torch.zeros_like(histories.probabilities)
        others = environment.specimens[count:]
        pool = Pool(task.sensor.prepare(others), task.sensor.preview(others))
        # A small data set can put one specimen in a batch twice.
        identities = images.flatten(1).float().unique(dim=0, return_inverse=True)[1]
        barred = identities[:count, None] == identities[count:]
        search = Search(self.agent, self.critic, task, histories, settings.simulations)
        visits = search.run(pool, likeness(task, histories, pool, barred), settings, generator)
        return visits.unflatten(0, (-1, count)) * ~barred.all(1, keepdim=True)

    def _play(self, environment: SensorEnvironment, generator: torch.Generator | None) -> Episodes:
        """Random looks give way to the policy's: the classifier learns only what is played."""
        chance = 2 * self.schedule.falling(self.config.alphazero.exploring_share)
        recording = Recording(self.agent, environment)
        for _ in range(environment.looks):
            seen = recording.seen
            own = self.agent.act(recording.state, seen.mask)
            any_look = Categorical(torch.zeros_like(own.parameters), seen.mask).sample(generator)
            strays = torch.rand(len(any_look), generator=generator, device=any_look.device) < chance
            choice = torch.where(strays, any_look, own.sample(generator))
            recording.take(Action(choice, seen.terminated), own)
        return recording.episodes()

    def _gains(self, episodes: Episodes, labels: Tensor) -> Tensor:
        """(T, B): what the search is paid, whatever the costs and the shaping."""
        logits = episodes.responses.class_logits
        assert logits is not None
        return gains(logits.detach(), self.task.reward.scores(labels, logits.shape[2]))
