"""Environments: they hold the specimens, which the agent may not see."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from activeimg.agents.state import Action
from activeimg.episodes.rewards import AnswerReward, Reward
from activeimg.episodes.trajectory import Episodes
from activeimg.sensors.base import Sensor


class Observation(NamedTuple):
    """An environment's reply for a batch of B episodes."""

    measurement: Tensor | None
    """(B, ...). After `reset`, the preview or None."""
    mask: Tensor | None
    """(B, A) bool, the actions allowed next. None allows all."""
    cost: Tensor
    """(B,) samples just read."""
    remaining: Tensor
    """(B,) int64, looks left."""
    terminated: Tensor
    """(B,) bool. Once set, it stays set, as does `truncated`."""
    truncated: Tensor
    """(B,) bool."""


class Environment(Protocol):
    """A batch of episodes that advance together."""

    @property
    def looks(self) -> int:
        """The most steps that an episode can take."""

    def reset(self) -> Observation:
        """Begin the episodes."""

    def step(self, action: Action) -> Observation:
        """Acquire for each episode whose stop flag is clear. Finished episodes have it set."""

    def rewards(self, episodes: Episodes) -> Tensor:
        """(T, B), the reward for each step of the episodes just played."""


class SensorEnvironment:
    """Specimens behind a simulated sensor.

    Args:
        specimens: (B, ...), in the form that the sensor reads.
        labels: (B,) int64. Only the reward uses them.
        generator: The source of the sensor's noise.
        repeats: Whether a discrete action may be taken twice.
    """

    def __init__(
        self,
        sensor: Sensor,
        specimens: Tensor,
        looks: int,
        labels: Tensor | None = None,
        reward: Reward | None = None,
        generator: torch.Generator | None = None,
        repeats: bool = False,
    ) -> None:
        self.sensor, self.specimens, self.looks, self.labels = sensor, specimens, looks, labels
        self.reward = reward or AnswerReward()
        self.generator = generator
        self._distinct_actions = None if repeats else sensor.num_actions

    def reset(self) -> Observation:
        count, device = len(self.specimens), self.specimens.device
        self._prepared = self.sensor.prepare(self.specimens)
        self._looks_taken = 0
        mask = None
        if self._distinct_actions is not None:
            mask = torch.ones(count, self._distinct_actions, dtype=torch.bool, device=device)
        self._latest = Observation(
            measurement=self.sensor.preview(self.specimens),
            mask=mask,
            cost=torch.full((count,), float(self.sensor.preview_cost), device=device),
            remaining=torch.full((count,), self.looks, device=device),
            terminated=torch.full((count,), self.looks == 0, device=device),
            truncated=torch.zeros(count, dtype=torch.bool, device=device),
        )
        return self._latest

    def step(self, action: Action) -> Observation:
        before = self._latest
        acquiring = ~(action.stop | before.terminated)
        measurement = self.sensor.measure(self._prepared, action.choice, self.generator)
        self._looks_taken += 1
        exhausted = self._looks_taken in (self.looks, self._distinct_actions)
        mask = before.mask
        self._latest = Observation(
            measurement=measurement * acquiring.view(-1, *[1] * (measurement.ndim - 1)),
            mask=None if mask is None else mask.scatter(1, action.choice[:, None], False),
            cost=self.sensor.cost(action.choice) * acquiring,
            remaining=before.remaining - acquiring.long(),
            terminated=~acquiring | exhausted,
            truncated=before.truncated,
        )
        return self._latest

    def rewards(self, episodes: Episodes) -> Tensor:
        with torch.no_grad():
            return self.reward(episodes, self.labels)
