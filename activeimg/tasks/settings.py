"""The settings that define a task. Importing this module does not import torch."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from activeimg.data import DataConfig
from activeimg.data.config import Size

Policy = Literal["adaptive", "greedy", "fixed", "random", "low-res", "full"]
POLICIES: tuple[Policy, ...] = get_args(Policy)

MAX_BUDGET = 256


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SensorConfig(Section):
    patch: PositiveInt | None = None
    """The side of a patch, in pixels. None is a quarter of the shorter side, from 4 to 16."""
    stride: PositiveInt | None = None
    """Pixels between patch positions. None is half a patch, or more on a large field."""
    scales: int = Field(default=1, ge=1, le=8)
    """Scales in a glimpse. Each covers twice the side of the one before."""
    preview: Size | Literal["auto"] | None = None
    """Height and width of a binned view that is acquired first. `auto` is about 1/25 the field."""


class AgentConfig(Section):
    encoder: Literal["cnn", "dense"] = "cnn"
    """The network that reads a patch."""
    width: int = Field(default=256, ge=8, le=8192)
    """The size of the memory."""
    channels: int = Field(default=32, ge=2, le=1024)
    """Filters in the first convolution."""
    feature_gradient: float = Field(default=0.5, ge=0, le=1)
    """The share of the policy's gradient that reaches the encoders and the memory."""


class RewardConfig(Section):
    cost: float = Field(default=0.0, ge=0)
    """Charged for each look, where a right answer earns one."""
    shaping: float = Field(default=1.0, ge=0, le=1)
    """The share of the reward paid look by look, for gains in the true class's probability."""
    error_costs: dict[str, dict[str, float]] = {}
    """True class → answer → the cost of that error. An error that is not listed costs one."""
    discount: float = Field(default=1.0, ge=0, le=1)


class AugmentConfig(Section):
    """The largest random change to a training specimen, made before the sensor reads it."""

    shift: float = Field(default=0.0, ge=0, le=0.5)
    """As a share of the side."""
    rotation: float = Field(default=0.0, ge=0, le=180)
    """Degrees."""
    zoom: float = Field(default=0.0, ge=0, le=0.5)
    """As a share, drawn for each axis."""
    shear: float = Field(default=0.0, ge=0, le=1)
    flips: bool = False
    """Mirror the specimen. Leave this off where a mirror image has another class."""
    gain: float = Field(default=0.0, ge=0, lt=1)
    """As a share of the brightness. Each channel varies by a further half of it."""


class TaskConfig(Section):
    """What is measured, by which agent, and for what reward."""

    budget: int = Field(default=6, ge=1, le=MAX_BUDGET)
    """Acquisitions per specimen. A preview is one of them."""
    policy: Policy = "adaptive"
    data: DataConfig = DataConfig()
    sensor: SensorConfig = SensorConfig()
    agent: AgentConfig = AgentConfig()
    reward: RewardConfig = RewardConfig()
    augment: AugmentConfig = AugmentConfig()
