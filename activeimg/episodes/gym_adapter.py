"""Gymnasium environments with discrete actions, behind the acquisition loop."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from activeimg.agents.state import Action
from activeimg.episodes.environment import Observation
from activeimg.episodes.trajectory import Episodes
from activeimg.errors import UserError


class GymEnvironment:
    """Copies of one environment. Each rollout plays the next `looks` steps of their episodes.

    Attributes:
        shape: That of an observation. The channels of a picture come first.
        returns: The total reward of each episode that has ended, for each copy.
    """

    def __init__(self, copies: Sequence[gymnasium.Env], looks: int, seed: int) -> None:
        seen, actions = copies[0].observation_space, copies[0].action_space
        if not isinstance(actions, gymnasium.spaces.Discrete):
            raise UserError(f"dqn needs Discrete actions, and this environment has {actions}.")
        if not isinstance(seen, gymnasium.spaces.Box):
            raise UserError(
                f"dqn needs Box observations, and this environment has {seen}. "
                "Wrap it in gymnasium.wrappers.FlattenObservation."
            )
        self.copies, self.looks, self.device = copies, looks, torch.device("cpu")
        self.actions, self._first_action = int(actions.n), int(actions.start)
        self._channels_last = len(seen.shape) == 3 and seen.shape[2] < seen.shape[0]
        self._seen: list[Any] = [x.reset(seed=seed + n)[0] for n, x in enumerate(copies)]
        self.shape = tuple(self._measurement().shape[1:])
        self.returns: list[list[float]] = [[] for _ in copies]
        self._totals = np.zeros(len(copies))
        self._ends = np.zeros((2, len(copies)), bool)  # terminated, truncated

    def reset(self) -> Observation:
        for number in np.flatnonzero(self._ends.any(0)).tolist():
            self._seen[number], self._totals[number] = self.copies[number].reset()[0], 0
        self._ends[:], self._rewards = False, list[np.ndarray]()
        return self._observe()

    def step(self, action: Action) -> Observation:
        rewards, choices = np.zeros(len(self.copies), np.float32), action.choice.tolist()
        for n in np.flatnonzero(~action.stop.numpy(force=True)).tolist():
            reply = self.copies[n].step(self._first_action + choices[n])
            self._seen[n], rewards[n], self._ends[:, n] = reply[0], reply[1], reply[2:4]
            self._totals[n] += rewards[n]
            if self._ends[:, n].any():
                self.returns[n].append(float(self._totals[n]))
        self._rewards.append(rewards)
        return self._observe()

    def rewards(self, episodes: Episodes) -> Tensor:
        return torch.from_numpy(np.stack(self._rewards)).to(self.device)

    def _measurement(self) -> Tensor:
        seen = torch.from_numpy(np.stack(self._seen)).to(self.device)
        seen = seen if seen.dtype == torch.uint8 else seen.float()
        return (
            seen.movedim(3, 1)
            if self._channels_last
            else seen.view(len(seen), *seen.shape[1:] or [1])
        )

    def _observe(self) -> Observation:
        terminated, truncated = torch.tensor(self._ends, device=self.device)
        left = torch.full_like(terminated, self.looks - len(self._rewards), dtype=torch.long)
        cost = torch.zeros(len(left), device=self.device)
        return Observation(
            self._measurement(), None, cost, left, terminated, truncated & ~terminated
        )
