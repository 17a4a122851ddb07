"""The settings of an LED-array microscope. Lengths carry their unit in their name."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from activeimg.data.config import Size
from activeimg.tasks.section import ONE_OR_MANY, Section

MAX_LEDS = 5000

Family = Literal["singles", "halves", "rings", "colours"]
Wavelength = Annotated[float, Field(ge=200, le=2000)]


class LedsConfig(Section):
    layout: Literal["grid", "rings", "table"] | None = None
    """None leaves the positions unknown, which only measured stacks allow."""
    rows: PositiveInt = 5
    columns: PositiveInt = 5
    pitch_mm: PositiveFloat = 4.0
    order: Literal["raster", "spiral"] = "raster"
    ring_counts: tuple[PositiveInt, ...] = ()
    ring_radii_mm: tuple[NonNegativeFloat, ...] = ()
    positions_mm: tuple[tuple[float, float] | tuple[float, float, PositiveFloat], ...] = ()
    """The `table` layout's x, y and, where it is not `height_mm`, distance along the axis."""
    table: str | None = None
    """A CSV file. Resolving a configuration moves its rows into `positions_mm`."""
    height_mm: PositiveFloat = 60.0
    """From the array to the specimen."""
    offset_mm: tuple[float, float] = (0.0, 0.0)
    """The x and y of the array's origin, from the optical axis."""
    wavelengths_nm: Annotated[tuple[Wavelength, ...], ONE_OR_MANY] = Field(
        default=(530.0,), min_length=1
    )
    """The colours that every position has."""
    levels: int = Field(default=16, ge=2, le=65_536)
    """An LED's brightness levels, off included."""

    @property
    def position_count(self) -> int | None:
        counts = {
            "grid": self.rows * self.columns,
            "rings": sum(self.ring_counts),
            "table": len(self.positions_mm),
        }
        return None if self.layout is None else counts[self.layout]

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        placing = self.model_dump(exclude_defaults=True, exclude={"wavelengths_nm", "levels"})
        if self.layout is None and placing:
            raise ValueError(f"leds.{next(iter(placing))} needs leds.layout: grid, rings or table")
        if self.layout == "rings" and not 0 < len(self.ring_counts) == len(self.ring_radii_mm):
            raise ValueError("give ring_counts and ring_radii_mm one entry for each ring")
        if self.layout == "table" and not self.positions_mm:
            raise ValueError("the table layout needs leds.table, a CSV file of x and y in mm")
        if (count := (self.position_count or 1) * len(self.wavelengths_nm)) > MAX_LEDS:
            raise ValueError(f"it has {count:,} LEDs, colours included. The limit is {MAX_LEDS:,}")
        return self


class OpticsConfig(Section):
    na: float | None = Field(default=None, gt=0, lt=1)
    """The objective's. Without it, measured frames are bright field if they are bright."""
    pixel_um: PositiveFloat | None = None
    """A camera pixel's side at the specimen."""
    defocus_um: float = 0.0
    frame: Size | None = None
    """The simulated camera's height and width. None is the images' size."""


class SpecimenConfig(Section):
    """How an image becomes a thin specimen."""

    model: Literal["phase", "stain"] = "stain"
    phase_rad: float = 1.0
    """Of a white pixel under `phase`, and of a cell's middle under `stain`."""
    margin: float = Field(default=0.0, ge=0, le=1)
    """Clear background added on each side, as a share of the image's side."""


class CameraConfig(Section):
    read_noise: NonNegativeFloat = 1.5
    """Electrons, root mean square."""
    full_well: PositiveFloat = 30_000.0
    """The electrons that give the highest count."""
    bit_depth: int = Field(default=16, ge=2, le=16)
    offset: NonNegativeInt = 100
    """The count of a pixel without light."""
    noise: bool = True
    colour: bool = False
    """Simulate white LEDs and a channel for each wavelength, not one LED for each."""

    @model_validator(mode="after")
    def _leave_room_above_the_offset(self) -> Self:
        if self.offset >= 2**self.bit_depth - 1:
            raise ValueError(f"an offset of {self.offset} fills {self.bit_depth} bits. Lower it")
        return self


class LightConfig(Section):
    dose: float = Field(default=1000.0, gt=0, le=1e9)
    """Photons sent to the specimen in each exposure, per camera pixel."""
    actions: Literal["weights", "codebook"] = "weights"
    codebook: Annotated[tuple[Family, ...], ONE_OR_MANY] = ("singles", "halves", "rings", "colours")
    patterns: dict[str, dict[NonNegativeInt, NonNegativeFloat]] = Field(default_factory=dict)
    """Name → LED number → relative brightness. They join the codebook."""
    ring: tuple[NonNegativeFloat, PositiveFloat] | None = None
    """The inner and outer NA for the `ring` policy. None takes the best on validation."""
    colour: NonNegativeInt | Literal["all", "in-turn"] | None = None
    """Which colours a classical pattern lights. None takes the best on validation."""
