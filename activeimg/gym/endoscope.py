"""The endoscope, one episode at a time."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from activeimg.agents.state import Action
from activeimg.data import load_specimens, split_specimens
from activeimg.episodes.navigation import MOVES
from activeimg.errors import UserError
from activeimg.runs.resolve import load_config
from activeimg.tasks.endoscope import EndoscopeTask
from activeimg.tasks.summary import DataSummary


class EndoscopeEnv(gymnasium.Env):
    """The actions are up, down, left and right. A move into the scene's edge is wasted.

    Args:
        overrides: Settings of the `endoscope` preset, by dotted key.
    """

    def __init__(self, split: str = "train", overrides: Mapping[str, Any] | None = None) -> None:
        config = load_config("endoscope", overrides=overrides)
        self.scenes = load_specimens(config.data)
        splits = split_specimens(self.scenes, config.data)
        if split not in splits:
            raise UserError(f"split is '{split}'. Use one of {', '.join(splits)}.")
        self.indices = splits[split]
        self.task = EndoscopeTask(config, DataSummary.from_specimens(self.scenes, splits["train"]))
        self.observation_space = spaces.Box(0, 255, self.task.observation_shape, np.uint8)
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        chosen = self.np_random.choice(self.indices, 1)
        scene, goal = (
            torch.from_numpy(x[chosen]) for x in (self.scenes.images, self.scenes.labels)
        )
        generator = torch.Generator().manual_seed(int(self.np_random.integers(2**62)))
        self._episode = self.task.environment(scene, goal, generator)
        self._seen = self._episode.reset()
        return self._frames(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._seen = self._episode.step(Action(torch.tensor([int(action)]), self._seen.terminated))
        reached, out_of_moves = bool(self._seen.terminated), bool(self._seen.truncated)
        facts = {"is_success": reached, "shortest_path": int(self._episode.shortest)}
        return self._frames(), -1.0, reached, out_of_moves, facts if reached or out_of_moves else {}

    def _frames(self) -> np.ndarray:
        assert self._seen.measurement is not None
        return self._seen.measurement[0].numpy().copy()
