"""A run's settings: the task's, and those of training."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from activeimg.runs.learner_settings import (
    LEARNED_POLICIES,
    A3cConfig,
    DqnConfig,
    LearnerName,
    OfflineConfig,
    PpoConfig,
    SearchConfig,
    able_learners,
)
from activeimg.runs.wandb_settings import WandbConfig
from activeimg.tasks.section import Section
from activeimg.tasks.settings import Policy, TaskConfig


class TrainingConfig(Section):
    episodes: PositiveInt = 200_000
    """How many episodes `train` plays in all."""
    max_epochs: PositiveInt | None = None
    """Caps `episodes` at this many passes over the training split."""
    max_pixels: PositiveInt | None = None
    """Caps `episodes` at so many pixels of whole specimens. Batches shrink in proportion."""
    batch_size: int = Field(default=256, ge=1, le=65_536)
    learning_rate: PositiveFloat = 3e-3
    """The peak rate of AdamW, which trains the heads, tables and biases."""
    matrix_learning_rate: PositiveFloat | None = 0.02
    """The peak rate of Muon, for the encoders' and the memory's matrices. None leaves it out."""
    weight_decay: float = Field(default=0.02, ge=0)
    entropy: float = Field(default=0.075, ge=0)
    """The exploration bonus at the start, in standard deviations of the advantage per nat."""
    final_entropy: float = 0.0
    """That bonus at the end of training. Below zero, it makes the policy commit to its choices."""
    trace_decay: float = Field(default=0.5, ge=0, le=1)
    """λ of the advantage estimate."""
    return_steps: PositiveInt | None = None
    """The most rewards in a return before it draws on a value. With λ at 1, n-step returns."""
    balance: bool = True
    """Draw the specimens of a rare class more often, so that all classes weigh about the same."""
    final_weight: float = Field(default=0.6, ge=0, le=1)
    """The share of the classification loss that goes to the final answer alone."""
    stack_reuse: int = Field(default=8, ge=1, le=1024)
    """The episodes that each simulated LED stack serves, each with noise of its own."""
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    """`auto` is bf16 on a CPU that has it, and 32 bits elsewhere."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    devices: int = Field(default=1, ge=1, le=1024)
    """GPUs or CPU processes. Each plays `batch_size` episodes of every step."""
    cuda_graph: bool = False
    """Keep the data on the GPU, and replay each step as one CUDA graph."""
    checkpoint_seconds: float = Field(default=15.0, ge=0)
    """The most work that an interruption can lose."""

    def episodes_on(self, specimens: int) -> int:
        """How many are played with a training split of that size."""
        return min(self.episodes, (self.max_epochs or self.episodes) * specimens)


class Config(TaskConfig):
    """Every setting of a run."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the weights, batches, augmentation and exploration, but not the split."""
    learner: LearnerName = "a2c"
    training: TrainingConfig = TrainingConfig()
    ppo: PpoConfig = PpoConfig()
    a3c: A3cConfig = A3cConfig()
    dqn: DqnConfig = DqnConfig()
    alphazero: SearchConfig = SearchConfig()
    offline: OfflineConfig = OfflineConfig()
    wandb: WandbConfig = WandbConfig()
    by_policy: dict[Policy, dict[str, Any]] = Field(default_factory=dict)
    """How each other policy's settings differ, so that a baseline keeps its own tuning."""

    @model_validator(mode="after")
    def _suit_the_learner(self) -> Self:
        sensor, able = able_learners(self)
        if self.policy not in LEARNED_POLICIES:
            sensor, able = f"the {self.policy} policy, which has no choice to learn", ("a2c", "a3c")
        if self.learner not in able:
            raise ValueError(f"{self.learner} cannot drive {sensor}. Use {', '.join(able)}")
        if self.learner == "a3c" and (self.training.devices > 1 or self.training.device == "cuda"):
            raise ValueError("a3c runs a3c.workers processes on one CPU. Use a2c on other devices")
        if self.offline.records and self.learner != "offline":
            raise ValueError(f"{self.learner} does not read offline.records. Use --learner offline")
        return self
