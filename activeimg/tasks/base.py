"""What every task gives to training, scoring and instruments."""

from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.agents.stopping import ExitPolicy
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.rewards import AnswerReward, Tariff, changes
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
        error_costs: (classes, classes), the cost of answering [column] when the truth is [row].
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
        error_costs = _error_costs(config.reward.error_costs, summary.classes)
        self.error_costs = error_costs.numpy()
        price, seconds = config.seconds.price, config.seconds
        tariff = Tariff(price * seconds.pixel, price * self._change_seconds, self._look_samples)
        self.reward = AnswerReward(
            config.reward.cost + price * seconds.exposure,
            1.0 if greedy else config.reward.shaping,
            error_costs,
            tariff if price else None,
        )

    @property
    def acquisitions_by_step(self) -> np.ndarray:
        """How many have been made at each of an episode's answers."""
        first = self.preview_acquisitions
        return np.arange(first or 1, first + self.looks + 1)

    @property
    def full_frame_seconds(self) -> float | None:
        """The time to read every pixel at once. None for LEDs, where each exposure does that."""
        seconds = self.config.seconds
        return None if self.optics else seconds.exposure + seconds.pixel * self.full_samples

    def seconds_by_step(self, actions: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(N, K), the time up to each answer, from the arrays of full-budget `Outcomes`."""
        seconds = self.config.seconds
        changed = changes(torch.from_numpy(actions).transpose(0, 1)).numpy().T.astype(int)
        if self.preview_acquisitions:  # a stack lights each LED in turn; a binned view needs none
            changed[:, 0] = self.preview_acquisitions if self.optics else 0
        exposing = seconds.exposure * self.acquisitions_by_step
        reading = seconds.pixel * samples.astype(float)
        return exposing + reading + self._change_seconds * changed.cumsum(1)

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

    @property
    def reads_in_place(self) -> bool:
        """Whether `take` leaves the images where they are stored."""
        return False

    def take(self, images: np.ndarray, rows: np.ndarray) -> Any:
        """A batch of stored (N, C, H, W) images, for `environment` or `training_environment`."""
        return torch.from_numpy(images[rows])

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

    @property
    def _change_seconds(self) -> float:
        seconds = self.config.seconds
        return seconds.pattern_change + seconds.stage_move * (self.config.sensor.kind != "leds")

    def _look_samples(self) -> float:
        return cast(Any, self).sensor.look_cost  # a subclass builds its sensor after the reward

    def _new_exit_policy(self) -> ExitPolicy | None:
        if self.config.stop.rule != "learned" or len(self.acquisitions_by_step) < 2:
            return None
        costs = self.reward.cost, self.config.stop.cost or 0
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
