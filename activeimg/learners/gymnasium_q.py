"""`dqn` on any Gymnasium environment with discrete actions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import gymnasium
import torch
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TimeLimit
from torch import Tensor
from torch.utils.data import DataLoader

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.control import control_agent
from activeimg.episodes.gym_adapter import GymEnvironment
from activeimg.episodes.loop import rollout
from activeimg.errors import UserError
from activeimg.learners.base import Metrics
from activeimg.learners.batches import derive_seed
from activeimg.learners.control_q import ControlQ
from activeimg.runs.config import Config
from activeimg.runs.resolve import load_config
from activeimg.tasks.base import Task
from activeimg.tasks.summary import DataSummary

DEFAULTS = {
    "learner": "dqn",
    "budget": 4,  # steps of each copy between updates
    "reward.discount": 0.99,
    "agent.width": 128,
    "training": {"batch_size": 16, "learning_rate": 1e-3, "matrix_learning_rate": 0.003},
    "dqn": {"updates": 4, "replay_batch": 128, "target_rate": 0.03, "exploring_share": 0.2},
}
VALIDATION_EPISODES = 30
MAX_EPISODE_STEPS = 1000
COUNTABLE = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Tuple
NO_BATCH = torch.zeros(1), torch.zeros(1)
NO_DATA = DataSummary(shape=(1, 1, 1), classes=("none",), mean=(0,), std=(1,))


class GymnasiumQ(ControlQ):
    """Fit it with a Trainer that has `max_steps`, and no data.

    Args:
        environment: A registered name, or a function that makes one.
        overrides: Settings by dotted key. `training.batch_size` copies are played at once.
        max_episode_steps: Where every episode is cut short. None is the environment's own time
            limit or, without one, 1,000 steps.
    """

    headline = "return"

    def __init__(
        self,
        environment: str | Callable[[], gymnasium.Env],
        overrides: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if max_episode_steps is not None and not (
            isinstance(max_episode_steps, int) and max_episode_steps > 0
        ):
            raise UserError(f"max_episode_steps is {max_episode_steps!r}. Give a count above 0.")
        self._source, self._max_episode_steps = environment, max_episode_steps
        config = load_config(load_config(Config(), overrides=DEFAULTS), overrides=overrides)
        super().__init__(config, NO_DATA)
        # A function cannot be stored, so `load_from_checkpoint` must be given it again.
        self.hparams.clear()
        settings = self.config.model_dump(mode="json")
        self.hparams.update(overrides=settings, max_episode_steps=max_episode_steps)
        if isinstance(environment, str):
            self.hparams.update(environment=environment)
        self._hparams_name = None

    def new_task(self, summary: DataSummary) -> Task:
        seed = derive_seed(self.config.seed, "episodes")
        return _GymTask(self.config, self._open(self.config.training.batch_size, seed))

    def train_dataloader(self) -> Iterator[tuple[Tensor, Tensor]]:
        return repeat(NO_BATCH)

    def val_dataloader(self) -> Iterable[tuple[Tensor, Tensor]]:
        return DataLoader([NO_BATCH], batch_size=None)  # type: ignore[arg-type]

    def score(self, batch: Sequence[Tensor], batch_idx: int) -> Metrics:
        seed = derive_seed(self.config.seed, "episodes", self.batches_seen)
        return {"return": torch.tensor(self.returns(VALIDATION_EPISODES, seed)).mean()}

    def returns(self, episodes: int = 100, seed: int = 0) -> list[float]:
        """The total reward of each of so many new episodes, without exploring."""
        environment = self._open(episodes, seed)
        environment.device = self.device
        with predicting(self.agent):
            while not all(environment.returns):
                rollout(self.agent, environment)
        for copy in environment.copies:
            copy.close()
        return [totals[0] for totals in environment.returns]

    def _open(self, count: int, seed: int) -> GymEnvironment:
        return GymEnvironment([self._make() for _ in range(count)], self.config.budget, seed)

    def _make(self) -> gymnasium.Env:
        """One copy, whose every episode ends: a greedy policy may never reach a goal."""
        source, limit = self._source, self._max_episode_steps
        if isinstance(source, str):
            copy = gymnasium.make(source, max_episode_steps=limit)
        else:
            copy = source() if limit is None else TimeLimit(source(), limit)
        if not _has_time_limit(copy):
            copy = TimeLimit(copy, MAX_EPISODE_STEPS)
        return FlattenObservation(copy) if isinstance(copy.observation_space, COUNTABLE) else copy


def _has_time_limit(environment: gymnasium.Env) -> bool:
    if not isinstance(environment, gymnasium.Wrapper):
        return False
    return isinstance(environment, TimeLimit) or _has_time_limit(environment.env)


class _GymTask(Task):
    def __init__(self, config: Config, environment: GymEnvironment) -> None:
        super().__init__(config, NO_DATA)
        self._environment, self.looks = environment, config.budget

    def training_environment(self, images: Tensor, *_: Any) -> Any:
        self._environment.device = images.device
        return self._environment

    def new_agent(self) -> Agent:
        settings, played = self.config.agent, self._environment
        return control_agent(played.shape, played.actions, settings.width, settings.channels)
