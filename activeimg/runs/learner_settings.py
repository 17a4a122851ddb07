"""The settings that only one learner reads, and which sensors each learner can drive."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from activeimg.tasks.section import ONE_OR_MANY, Section
from activeimg.tasks.settings import TaskConfig

LearnerName = Literal["a2c", "ppo", "a3c", "dqn", "alphazero", "offline"]
LEARNERS: tuple[LearnerName, ...] = get_args(LearnerName)
LEARNED_POLICIES = ("adaptive", "greedy", "fixed")


class PpoConfig(Section):
    epochs: int = Field(default=2, ge=1, le=64)
    """How often each episode is learned from."""
    minibatches: int = Field(default=2, ge=1, le=256)
    clip: PositiveFloat = 0.2
    """The change in an action's probability, as a share, past which it gains nothing more."""


class A3cConfig(Section):
    workers: int = Field(default=2, ge=1, le=256)


class DqnConfig(Section):
    """The `offline` learner reads `target_rate` and `final_epsilon` too."""

    replay_megabytes: float = Field(default=100, gt=0, le=64_000)
    updates: int = Field(default=1, ge=1, le=1024)
    """Replayed batches for each batch that is played."""
    replay_batch: int | None = Field(default=None, ge=1, le=65_536)
    """The episodes, or without classes the moves, in one of those. None is the batch size."""
    target_rate: float = Field(default=0.05, gt=0, le=1)
    """The share of the way that the target network moves at each update."""
    final_epsilon: float = Field(default=0.02, ge=0, le=1)
    """The chance of a random action, which falls to this from 1."""
    exploring_share: float = Field(default=0.5, gt=0, le=1)
    """The share of training over which it falls."""


class SearchConfig(Section):
    simulations: int = Field(default=16, ge=2, le=1024)
    searched_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of a batch whose looks are searched. Simulations draw from the rest."""
    exploration: PositiveFloat = 2.0
    """The weight of the policy's prior against the values found."""
    exploring_share: float = Field(default=0.5, gt=0, le=1)
    """The share of training with random looks: all of them for half of it, then ever fewer."""


class OfflineConfig(Section):
    records: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    """Folders that `acquire` wrote. With none, a random policy logs the training split."""
    logged_by: str | None = None
    """The run that acquired them."""
    labels: str | None = None
    """A table of their specimens' names and labels. None takes the records' own labels."""
    episodes: PositiveInt = 200_000
    """How many the random policy logs."""
    support: float = Field(default=0.1, ge=0, le=1)
    """How often the log must take an action, as a share of its likeliest, for it to be allowed."""

    @model_validator(mode="after")
    def _name_both(self) -> Self:
        if bool(self.records) != bool(self.logged_by) or (self.labels and not self.records):
            raise ValueError("give both offline.records and offline.logged_by, the run behind them")
        return self


def able_learners(config: TaskConfig) -> tuple[str, tuple[LearnerName, ...]]:
    """A task's sensor in words, and the learners that can drive it."""
    without_search = tuple(name for name in LEARNERS if name != "alphazero")
    if config.sensor.kind == "endoscope":
        return "the endoscope", ("dqn",)
    if config.sensor.kind == "leds":
        if config.light.actions == "weights" and config.policy != "greedy":
            # They are learned by gradients through the sensor, which no replay has.
            return "LED weights (light.actions codebook has more learners)", ("a2c", "a3c")
        return "an LED codebook", without_search
    if config.has_own_parts:
        return "a task with your own parts", without_search
    return "patches", LEARNERS
