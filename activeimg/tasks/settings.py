"""The settings that define a task. Importing this module does not import torch."""

from typing import Literal, NamedTuple, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from activeimg.data import DataConfig
from activeimg.data.config import Size
from activeimg.tasks.cost_settings import SecondsConfig
from activeimg.tasks.led_settings import (
    CameraConfig,
    LedsConfig,
    LightConfig,
    OpticsConfig,
    SpecimenConfig,
)
from activeimg.tasks.own_settings import ClassifierConfig, CustomConfig
from activeimg.tasks.section import Section
from activeimg.tasks.stop_settings import StopConfig

SharedPolicy = Literal["adaptive", "greedy", "fixed", "random"]
PatchPolicy = Literal[SharedPolicy, "low-res", "full"]
LedPolicy = Literal[SharedPolicy, "centre", "bright-field", "dark-field", "dpc", "ring", "full"]
Policy = Literal[PatchPolicy, LedPolicy]
POLICIES: tuple[Policy, ...] = get_args(Policy)
POLICIES_BY_SENSOR: dict[str, tuple[Policy, ...]] = {
    "patches": get_args(PatchPolicy),
    "leds": get_args(LedPolicy),
    "endoscope": ("adaptive",),
}

ONLY_FOR = {
    "patches": ("sensor.patch", "sensor.stride", "sensor.scales", "sensor.preview"),
    "leds": (
        *("leds", "optics", "specimen", "camera", "light"),
        *("augment.led_brightness", "augment.led_shift_mm", "augment.defocus_um"),
    ),
}
NEED_CLASSES = ("augment", "classifier", "custom", "seconds", "stop", "reward.cost")

MAX_BUDGET = 256


class SensorConfig(Section):
    kind: Literal["patches", "leds", "endoscope"] = "patches"
    """The other keys here are for patches. LEDs have sections of their own."""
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
    error_costs: dict[str, dict[str, float]] = Field(default_factory=dict)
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
    gain: float | None = Field(default=None, ge=0, lt=1)
    """As a share of the brightness. Each channel varies by a further half of it.

    For this key and those below, None is that of `TaskConfig.tolerance`.
    """
    led_brightness: float | None = Field(default=None, ge=0, lt=1)
    """As a share, drawn for each LED."""
    led_shift_mm: float | None = Field(default=None, ge=0)
    """Of a simulated LED array, along each axis."""
    defocus_um: float | None = Field(default=None, ge=0)


class Tolerance(NamedTuple):
    """The errors of an instrument that a run trains for, named as in `AugmentConfig`."""

    gain: float = 0.0
    led_brightness: float = 0.0
    led_shift_mm: float = 0.0
    defocus_um: float = 0.0


class TaskConfig(Section):
    """What is measured, by which agent, and for what reward."""

    budget: int = Field(default=6, ge=1, le=MAX_BUDGET)
    """Acquisitions per specimen. A preview is one of them."""
    policy: Policy = "adaptive"
    data: DataConfig = DataConfig()
    sensor: SensorConfig = SensorConfig()
    agent: AgentConfig = AgentConfig()
    classifier: ClassifierConfig = ClassifierConfig()
    custom: CustomConfig = CustomConfig()
    reward: RewardConfig = RewardConfig()
    seconds: SecondsConfig = SecondsConfig()
    augment: AugmentConfig = AugmentConfig()
    stop: StopConfig = StopConfig()
    leds: LedsConfig = LedsConfig()
    optics: OpticsConfig = OpticsConfig()
    specimen: SpecimenConfig = SpecimenConfig()
    camera: CameraConfig = CameraConfig()
    light: LightConfig = LightConfig()

    @property
    def led_colours(self) -> int:
        """The colours that a pattern sets apart. Under a colour camera, every LED is white."""
        return 1 if self.camera.colour else len(self.leds.wavelengths_nm)

    @property
    def led_count(self) -> int | None:
        """The weights in a pattern, where the geometry is known."""
        return self.leds.position_count and self.leds.position_count * self.led_colours

    @property
    def tolerance(self) -> Tolerance:
        """What `augment` gives and, where it gives nothing, the errors of a real LED array."""
        usual = Tolerance()
        if self.sensor.kind == "leds":
            usual = Tolerance(gain=0.3, led_brightness=0.2)
        if self.sensor.kind == "leds" and self.data.source != "led-stacks" and self.optics.na:
            # A quarter of a wave at the pupil's edge: the objective's depth of focus
            depth_um = min(self.leds.wavelengths_nm) / 1000 / (2 * self.optics.na**2)
            usual = usual._replace(led_shift_mm=0.6, defocus_um=float(f"{depth_um:.2g}"))
        given = self.augment.model_dump(include=set(Tolerance._fields), exclude_none=True)
        return usual._replace(**given)

    def with_tolerance(self) -> Self:
        """A copy that states its tolerance, so that a stored run keeps the one it trained for."""
        return self.changed(augment=self.tolerance._asdict())

    @property
    def policies(self) -> tuple[Policy, ...]:
        """Those that this sensor can follow."""
        needs_positions = ("dpc", "ring") if self.leds.layout is None else ()
        return tuple(x for x in POLICIES_BY_SENSOR[self.sensor.kind] if x not in needs_positions)

    @property
    def has_own_parts(self) -> bool:
        """Whether the classifier, the sensor or the reward is the user's choice of code."""
        return any(x.model_dump(exclude_defaults=True) for x in (self.classifier, self.custom))

    @property
    def data_to_read(self) -> DataConfig:
        """`data`, told how many frames the geometry expects in a stack."""
        if self.data.source != "led-stacks" or self.data.stacks.leds or not self.led_count:
            return self.data
        stacks = self.data.stacks.model_copy(update={"leds": self.led_count})
        return self.data.model_copy(update={"stacks": stacks})

    @model_validator(mode="after")
    def _suit_the_sensor(self) -> Self:
        kind = self.sensor.kind
        if self.policy not in POLICIES_BY_SENSOR[kind]:
            offered = ", ".join(self.policies)
            raise ValueError(f"policy is '{self.policy}', which {kind} do not have. Use {offered}")
        if self.policy not in self.policies:
            raise ValueError(f"The {self.policy} policy needs the LEDs' positions. Set leds.layout")
        if kind == "patches" and self.data.source == "led-stacks":
            raise ValueError("LED stacks need sensor.kind leds. Use the led-stacks preset")
        if (kind == "endoscope") != (self.data.source == "tissue"):
            raise ValueError(
                "Only the endoscope reads data.source tissue. Use the endoscope preset"
            )
        unused = [x for other, prefixes in ONLY_FOR.items() if other != kind for x in prefixes]
        for prefix in (*unused, *(NEED_CLASSES if kind == "endoscope" else ())):
            name, _, key = prefix.partition(".")
            for changed, value in getattr(self, name).model_dump(exclude_defaults=True).items():
                if key in ("", changed) and (name != "augment" or value):
                    raise ValueError(f"{name}.{changed} does nothing when sensor.kind is {kind}")
        return self
