"""The scope file: which devices to open, their limits, and how they match a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from activeimg.errors import UserError
from activeimg.hardware.driver_settings import IlluminateConfig, MicroManagerConfig
from activeimg.runs.resolve import (
    check_settings,
    merge,
    nest,
    parse_yaml,
    place_paths,
    without_empty,
)
from activeimg.tasks.preset_files import preset_names
from activeimg.tasks.section import Section

PATH_KEYS = (
    "calibration",
    "instrument",
    "light_function.function",
    "micro_manager.config",
    "micro_manager.adapters",
)


class VirtualConfig(Section):
    """A microscope made of stored specimens. All but the first three make it depart from a run."""

    config: str | None = None
    """A preset or file whose data and optics to use, instead of those of the run."""
    noise: bool = True
    seed: NonNegativeInt = 0
    gain: NonNegativeFloat = 1.0
    """Multiplies all light."""
    vignetting: float = Field(default=0.0, ge=0, lt=1)
    """The share of light that the corners lose."""
    led_brightness: float = Field(default=0.0, ge=0, lt=1)
    """The most by which an LED's output is off, as a share."""
    led_shift_mm: tuple[float, float] = (0.0, 0.0)
    led_rotation_deg: float = 0.0
    led_mirror: bool = False
    defocus_um: float = 0.0


class LightFunctionConfig(Section):
    function: str
    """`file.py:name` of a function that takes each light's level."""
    count: PositiveInt
    levels: int = Field(default=256, ge=2)
    colours: PositiveInt = 1


class ScopeCameraConfig(Section):
    field: tuple[NonNegativeInt, NonNegativeInt] | Literal["centre"] | None = None
    """The top and left of the model's frame on the camera. None requires that it fill it."""
    scale: float | None = Field(default=None, ge=0.01, le=10_000)
    """Camera pixels along a model pixel. None follows the two pixel sizes, or else is 1."""
    binning: Literal["software", "mean", "sum"] = "software"
    """Bin after reading, or let the camera bin, which averages or adds its pixels."""
    exposure_ms: PositiveFloat = 10.0
    """For patches, and for the frame that a detector reads."""
    discard_frames: int = Field(default=0, ge=0, le=100)
    white_count: PositiveFloat | None = None
    """For patches, the count that stands for the top of the training files' range."""
    offset: NonNegativeFloat | None = None
    """The count without light. None is the run's for LEDs, and 0 for patches."""
    electrons_per_count: PositiveFloat | None = None
    """None is the run's."""


class ScopeLedsConfig(Section):
    map: tuple[NonNegativeInt, ...] | None = None
    """The instrument's light for each of the run's LEDs. None matches them by position."""
    mirror: bool = False
    """The frames show the array with x reversed."""
    rotation_deg: float = 0.0
    """They show it, after any mirroring, turned by this angle from x towards y."""
    tolerance_na: PositiveFloat = 0.01
    photons_per_ms: PositiveFloat | None = None
    """What one LED at its top level gives a camera pixel, if there is no calibration."""
    lamp: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1)
    """The lights to use for patches, or for a detector's frame."""


class TimingConfig(Section):
    settle_ms: float = Field(default=0.0, ge=0, le=10_000)
    """Between lighting and exposing."""
    stage_settle_ms: float = Field(default=0.0, ge=0, le=60_000)
    timeout_s: float = Field(default=10.0, gt=0, le=3600)
    """For a device call, on top of its exposure."""
    slow_timeout_s: float = Field(default=60.0, gt=0, le=3600)
    """For opening the devices, and for a move."""


class LimitsConfig(Section):
    exposure_ms: tuple[NonNegativeFloat, PositiveFloat] = (0.0, 2000.0)
    light_ms: PositiveFloat = 60_000.0
    """The time that one stage position may be lit in all."""
    dose: PositiveFloat | None = None
    """The photons per model pixel that LED patterns may send to one stage position in all."""
    x_um: tuple[float, float] | None = None
    """The stage's range. It does not move without one."""
    y_um: tuple[float, float] | None = None

    @field_validator("exposure_ms", "x_um", "y_um")
    @classmethod
    def _rise(cls, span: tuple[float, float] | None) -> tuple[float, float] | None:
        if span is not None and span[0] > span[1]:
            raise ValueError("give the lower limit first")
        return span


class ScopeConfig(Section):
    """Every setting of a scope file."""

    virtual: VirtualConfig | None = None
    micro_manager: MicroManagerConfig | None = None
    instrument: str | None = None
    """`file.py:name` of a class or function that opens the user's own instrument."""
    illuminate: IlluminateConfig | None = None
    light_function: LightFunctionConfig | None = None
    calibration: str | None = None
    """The file that `activeimg calibrate` writes."""
    camera: ScopeCameraConfig = ScopeCameraConfig()
    leds: ScopeLedsConfig = ScopeLedsConfig()
    timing: TimingConfig = TimingConfig()
    limits: LimitsConfig = LimitsConfig()

    @model_validator(mode="after")
    def _name_each_device_once(self) -> Self:
        if sum(x is not None for x in (self.virtual, self.micro_manager, self.instrument)) > 1:
            raise ValueError("A scope takes only one of virtual, micro_manager and instrument")
        lights = sum(x is not None for x in (self.illuminate, self.light_function))
        if lights > (self.micro_manager is not None):
            raise ValueError("A scope takes one of illuminate and light_function, by micro_manager")
        return self


Scope = str | Path | Mapping[str, Any] | ScopeConfig


def load_scope(scope: Scope, overrides: Mapping[str, Any] | None = None) -> ScopeConfig:
    """Read `virtual`, a YAML file or a mapping, and apply settings given by dotted key."""
    settings: Any
    if isinstance(scope, ScopeConfig):
        settings = scope.model_dump()
    elif isinstance(scope, Mapping):
        settings = merge({}, dict(scope))
    elif scope == "virtual":
        settings = {"virtual": {}}
    elif Path(scope).is_file():
        settings = _read_file(Path(scope))
    else:
        raise UserError(f"--scope is '{scope}'. Give `virtual` or a scope file.")
    for key, value in (overrides or {}).items():
        settings = merge(settings, nest(key, value))
    place_paths(settings, Path.cwd(), PATH_KEYS)
    return check_settings(ScopeConfig, settings)


def _read_file(path: Path) -> dict[str, Any]:
    settings = parse_yaml(path.read_bytes(), path)
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as 'virtual: {{}}'.")
    # An empty section is absent, but a bare `virtual:` still names the only device of its file.
    has_device = any(settings.get(key) for key in ("micro_manager", "instrument"))
    if settings.get("virtual", {}) is None and not has_device:
        settings["virtual"] = {}
    settings = without_empty(ScopeConfig, settings)
    virtual = settings.get("virtual")
    is_preset = isinstance(virtual, dict) and virtual.get("config") in preset_names()
    place_paths(settings, path.parent, PATH_KEYS if is_preset else (*PATH_KEYS, "virtual.config"))
    return settings
