"""A run's settings: the task's, and those of training."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from activeimg.runs.wandb_settings import WandbConfig
from activeimg.tasks.section import Section
from activeimg.tasks.settings import Policy, TaskConfig


class TrainingConfig(Section):
    episodes: PositiveInt = 200_000
    """How many episodes `train` plays in all."""
    max_epochs: PositiveInt | None = None
    """Caps `episodes` at this many passes over the training split."""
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
    final_weight: float = Field(default=0.6, ge=0, le=1)
    """The share of the classification loss that goes to the final answer alone."""
    stack_reuse: int = Field(default=8, ge=1, le=1024)
    """The episodes that each simulated LED stack serves, each with noise of its own."""
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    """`auto` is bf16 on a CPU that has it, and 32 bits elsewhere."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    checkpoint_seconds: float = Field(default=15.0, ge=0)
    """The most work that an interruption can lose."""


class Config(TaskConfig):
    """Every setting of a run."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the weights, batches, augmentation and exploration, but not the split."""
    learner: Literal["a2c"] = "a2c"
    training: TrainingConfig = TrainingConfig()
    wandb: WandbConfig = WandbConfig()
    by_policy: dict[Policy, dict[str, Any]] = Field(default_factory=dict)
    """How each other policy's settings differ, so that a baseline keeps its own tuning."""
