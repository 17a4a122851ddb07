"""What every task gives to training, scoring and instruments."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.agents.stopping import ExitPolicy
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.rewards import AnswerReward
from activeimg.errors import UserError
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary


class Task(nn.Module):
    """A sensor, a budget and a reward: all that is needed to make environments and an agent.

    Attributes:
        config: The settings, with every automatic one filled in.
        looks: The actions in a full episode. A preview is not one.
        preview_acquisitions: What the preview counts as. Zero without one.
        full_samples: The samples that the `full` policy reads.
        dose: Photons per pixel in each acquisition, where the sensor counts light.
        optics: Whether LED frames are simulated, or synthesised from measured ones.
    """

    looks: int
    preview_acquisitions: int
    full_samples: int
    dose: float | None = None
    optics: Literal["simulated", "synthesised"] | None = None

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        super().__init__()
        self.config, self.summary = config, summary
        # Greedy is paid each look's gain, and nothing for what comes later.
        greedy = config.policy == "greedy"
        self.discount = 0.0 if greedy else config.reward.discount
        self.reward = AnswerReward(
            config.reward.cost,
            1.0 if greedy else config.reward.shaping,
            _error_costs(config.reward.error_costs, summary.classes),
        )

    @property
    def acquisitions_by_step(self) -> np.ndarray:
        """How many have been made at each of an episode's answers."""
        first = self.preview_acquisitions
        return np.arange(first or 1, first + self.looks + 1)

    @property
    def values_per_specimen(self) -> int:
        """The size of a specimen behind the sensor."""
        raise NotImplementedError

    def describe(self) -> str:
        """What a full episode reads, in words."""
        raise NotImplementedError

    def action_name(self, action: Any) -> str:
        """A word for one choice: an index, or an array of weights."""
        raise NotImplementedError

    def environment(
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        """Put (B, C, H, W) images behind the sensor."""
        raise NotImplementedError

    def training_environment(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        """The same, with the random changes of `augment`."""
        raise NotImplementedError

    def new_agent(self) -> Agent:
        """An untrained agent for this task's policy."""
        raise NotImplementedError

    def _new_exit_policy(self) -> ExitPolicy | None:
        if self.config.stop.rule != "learned" or len(self.acquisitions_by_step) < 2:
            return None
        costs = self.config.reward.cost, self.config.stop.cost or 0
        return ExitPolicy(self.config.agent.width, self.looks, *costs)


def _error_costs(costs: dict[str, dict[str, float]], classes: tuple[str, ...]) -> Tensor:
    table = 1 - torch.eye(len(classes))
    for truth, answers in costs.items():
        for answer, cost in answers.items():
            for name in {truth, answer} - set(classes):
                raise UserError(
                    f"reward.error_costs names '{name}', which is not a class. "
                    f"The classes are {', '.join(classes)}."
                )
            table[classes.index(truth), classes.index(answer)] = cost
    return table
