"""The patch and LED tasks, one episode at a time or many. Their arguments are `SteppedBatch`'s."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from activeimg.gym.batch import Arrays, SteppedBatch


class AcquisitionEnv(gymnasium.Env):
    def __init__(self, **arguments: Any) -> None:
        self.batch = SteppedBatch(**arguments)
        self.observation_space = self.batch.observation_space
        self.action_space = self.batch.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Arrays, dict]:
        super().reset(seed=seed)
        return _first(self.batch.reset(1, self.np_random)), {}

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict]:
        seen, rewards, is_over, facts = self.batch.step(np.asarray(action)[None])
        return _first(seen), float(rewards[0]), is_over, False, _first(facts)

    def action_masks(self) -> np.ndarray:
        """The allowed actions, as sb3-contrib's MaskablePPO asks for them."""
        masks = self.batch.masks()
        return np.ones(self.action_space.n, bool) if masks is None else masks[0]  # type: ignore[attr-defined]


class AcquisitionVectorEnv(VectorEnv):
    """Steps all of its episodes in one batch. The step that ends them starts the next."""

    metadata: ClassVar = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        self.batch, self.num_envs = SteppedBatch(**arguments), num_envs
        self.single_observation_space = self.batch.observation_space
        self.single_action_space = self.batch.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Arrays, dict]:
        super().reset(seed=seed)
        return self.batch.reset(self.num_envs, self.np_random), {}

    def step(self, actions: Any) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray, dict]:
        seen, rewards, is_over, facts = self.batch.step(np.asarray(actions))
        ended = np.full(self.num_envs, is_over)
        if is_over:
            finals = np.array([{k: x[n] for k, x in seen.items()} for n in range(self.num_envs)])
            facts = {"final_obs": finals, "final_info": facts | {"_is_success": ended}}
            facts |= {f"_{name}": ended for name in facts}
            seen = self.batch.reset(self.num_envs, self.np_random)
        return seen, rewards, ended, np.zeros_like(ended), facts


def _first(arrays: Arrays) -> Arrays:
    return {name: values[0] for name, values in arrays.items()}
