"""What activeimg asks of a microscope. A class needs these methods, and no base class.

Limits, time-outs and switching off are handled above this layer, so a method only has to do its
job and return once it is done, or raise.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

COLOURS_NM = {"red": 625.0, "green": 525.0, "blue": 470.0}


class Region(NamedTuple):
    """A rectangle of the camera, in its unbinned pixels. All four are multiples of `binning`."""

    top: int
    left: int
    height: int
    width: int
    binning: int = 1


@dataclass(frozen=True)
class Lighting:
    """What a light source can do. A plain lamp is one light with two levels.

    Attributes:
        count: The lights that can be set apart. With several colours, every position of the
            first colour comes first.
        levels: A light's brightness levels, off included. Output is proportional to level.
        colours: How many colours each position has.
        sines: (count / colours, 2), each position's illumination NA in x and y, if known.
        wavelengths_nm: Roughly each colour's, if known.
        max_total_level: The most that a pattern's levels may add up to, if the current is limited.
            A brighter pattern is dimmed, and exposed for longer.
    """

    count: int = 1
    levels: int = 2
    colours: int = 1
    sines: np.ndarray | None = None
    wavelengths_nm: tuple[float, ...] | None = None
    max_total_level: int | None = None


@dataclass(frozen=True)
class Description:
    """What an instrument can do.

    Attributes:
        frame: The whole camera's (height, width), unbinned.
        channels: 1, or 3 for red, green and blue.
        binnings: The factors that the camera can bin by.
        pixel_um: An unbinned pixel's side at the specimen, if known.
        is_demo: The camera draws a test pattern, whatever the light and the region.
    """

    frame: tuple[int, int]
    bit_depth: int
    lighting: Lighting = Lighting()
    channels: int = 1
    binnings: tuple[int, ...] = (1,)
    pixel_um: float | None = None
    has_stage: bool = False
    is_demo: bool = field(default=False, compare=False)


class Instrument(Protocol):
    """A camera, a light source and perhaps a stage.

    Calls come one at a time from one thread. The exception is `dark`, which comes from a second
    thread if another call hangs, or is under way when a Windows console closes.
    """

    def describe(self) -> Description:
        """Must not switch on a light."""

    def light(self, levels: np.ndarray) -> None:
        """Show (count,) whole-numbered levels, of which at least one is above zero."""

    def dark(self) -> None:
        """Switch every light off. Raise unless that is certain."""

    def snap(self, region: Region, exposure_ms: float) -> np.ndarray:
        """Unsigned counts, (rows, columns) or (rows, columns, 3), exposed after this call began."""

    def move(self, x_um: float, y_um: float) -> None:
        """Return once the stage has arrived."""

    def close(self) -> None:
        """Release the devices. It is called after `dark`."""


class Lights(Protocol):
    """A light source on its own, to put beside a Micro-Manager camera."""

    def describe(self) -> Lighting: ...

    def light(self, levels: np.ndarray) -> None: ...

    def dark(self) -> None: ...

    def close(self) -> None: ...
