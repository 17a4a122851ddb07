"""The sections of a scope file that open devices."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from activeimg.tasks.section import Section


class MicroManagerOptions(Section):
    """How to use a core's devices. A label left as None means the core's current device."""

    camera: str | None = None
    xy_stage: str | None = None
    slm: str | None = None
    shutter: str | None = None
    """A lamp. Naming one chooses it over the core's current SLM."""
    ignore_shutters: tuple[str, ...] = ()
    """Shutters that gate no light, such as one before the camera. All others are kept shut."""
    slm_levels: int | None = Field(default=None, ge=2, le=65_536)
    """The SLM's pixel values, off included. None takes the range of its pixel type."""
    slm_on_value: int | None = Field(default=None, ge=1, le=65_535)
    """What a two-level SLM is sent for on. None is its adapter's, or its pixel type's highest."""
    slm_exposure_ms: PositiveFloat | None = 60_000.0
    """How long the SLM holds a pattern before it goes dark by itself. None leaves that as it is."""
    bit_depth: int | None = Field(default=None, ge=1, le=16)
    """For a camera that reports the size of its pixel type instead."""
    hardware_roi: bool = True
    """False reads whole frames and crops them."""
    stage_tolerance_um: PositiveFloat = 5.0
    """How far from its target the stage may stop."""


class MicroManagerConfig(MicroManagerOptions):
    config: str
    """The usual .cfg file."""
    adapters: str | None = None
    """The folder of device adapters. None lets pymmcore-plus find an installation."""
    presets: dict[str, str] = Field(default_factory=dict)
    """For each configuration group named, the preset to apply after loading."""


class IlluminateConfig(Section):
    port: str
    baud: PositiveInt = 115_200
    distance_mm: PositiveFloat | None = None
    """From LED 0 to the specimen. None takes the distance that the board holds."""
    colour: Literal["all", "red", "green", "blue", "white"] = "all"
    """`all` gives a light for each colour of each LED. The others give one for each LED."""
    timeout_s: PositiveFloat = 1.0
    """For each write, and for each reply."""
    connect_timeout_s: PositiveFloat = 5.0
    """For the board to start, and to list its LEDs."""
    line_bytes: int = Field(default=64, ge=16, le=2048)
    """The longest command. The firmware misreads one whose second USB packet comes late."""
