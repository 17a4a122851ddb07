"""From a model's pixels to the camera's, and from raw counts back."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from activeimg.errors import UnreadableError, UserError
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.protocol import Description, Region
from activeimg.hardware.scope import ScopeCameraConfig

PIXEL_SIZE_TOLERANCE = 0.05


class Box(NamedTuple):
    """A rectangle in pixels."""

    top: int
    left: int
    height: int
    width: int


class Readout(NamedTuple):
    """A region to read, and the area averages that turn it into a model's samples."""

    region: Region
    down: np.ndarray | None
    """(rows, the frame's rows). Both are None if the frame needs no resampling."""
    across: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Pixels:
    """The camera, as a model with frames of `size` uses it.

    Attributes:
        offset: The count without light.
        scale: Camera pixels along one of the model's.
    """

    description: Description
    settings: ScopeCameraConfig
    calibration: Calibration | None
    size: tuple[int, int]
    offset: float
    scale: float

    @property
    def max_count(self) -> int:
        return 2**self.description.bit_depth - 1

    def field(self, around: Box | None = None) -> Box:
        """The model's frame on the camera: where the scope puts it, or centred on a box."""
        (height, width), (rows, columns) = (
            self.description.frame,
            (max(round(n * self.scale), 1) for n in self.size),
        )
        if around is not None:
            top = around.top + (around.height - rows) // 2
            return Box(top, around.left + (around.width - columns) // 2, rows, columns)
        corner = self.settings.field
        if corner == "centre":
            corner = (height - rows) // 2, (width - columns) // 2
        box = Box(*(corner or (0, 0)), rows, columns)
        if not self.holds(box) or (corner is None and (rows, columns) != (height, width)):
            raise UserError(
                f"The run's frames take {rows}×{columns} camera pixels, and the camera has "
                f"{height}×{width}. Place them within it with camera.field and camera.scale."
            )
        return box

    def checked(self, box: Box) -> Box:
        if not self.holds(box):
            raise UnreadableError("it reaches past the edge of the camera")
        return box

    def holds(self, box: Box) -> bool:
        height, width = self.description.frame
        return 0 <= box.top <= height - box.height and 0 <= box.left <= width - box.width

    def readout(
        self, field: Box, part: Box | None = None, samples: tuple[int, int] | None = None
    ) -> Readout:
        """How to read `part` of the model's frame as so many samples. Beyond the frame is zero.

        Args:
            field: Where that frame is on the camera.
        """
        binnings = (1,) if self.settings.binning == "software" else self.description.binnings
        part = part or Box(0, 0, *self.size)
        return _readout(field, self.size, part, samples or self.size, tuple(binnings))

    def values(self, counts: np.ndarray, readout: Readout) -> np.ndarray:
        """(C, rows, columns) float32, in counts of one pixel. A calibration takes off the dark."""
        top, left, height, width, binning = readout.region
        values: np.ndarray = counts.astype(np.float32)
        if binning > 1 and self.settings.binning == "sum":
            values = (values - self.offset) / binning**2 + self.offset
        if self.calibration is not None:
            dark, flat = (
                _binned(x[:, top : top + height, left : left + width], binning)
                for x in (self.calibration.dark, self.calibration.flat)
            )
            values = (values - dark) / flat
        if readout.down is None or readout.across is None:
            return values
        return readout.down @ values @ readout.across.T

    @property
    def dark_value(self) -> float:
        """What `values` gives without light."""
        return self.offset if self.calibration is None else 0.0


def choose_scale(
    description: Description, settings: ScopeCameraConfig, pixel_um: float | None
) -> float:
    """Camera pixels along a model pixel whose side is `pixel_um`, if that is known."""
    if pixel_um is None or description.pixel_um is None:
        return settings.scale or 1
    scale = settings.scale or max(round(pixel_um / description.pixel_um), 1)
    if abs(scale * description.pixel_um / pixel_um - 1) > PIXEL_SIZE_TOLERANCE:
        fitting = pixel_um / description.pixel_um
        advice = (
            f"Set camera.scale to {fitting:.4g}"
            if fitting > 1 - PIXEL_SIZE_TOLERANCE
            else "The camera would miss the run's finest detail: magnify more"
        )
        raise UserError(
            f"The run's pixels are {pixel_um:g} µm, but {scale:g} of the camera's make "
            f"{scale * description.pixel_um:g} µm. {advice}, or train for this camera."
        )
    return scale


@lru_cache(maxsize=4096)
def _readout(
    field: Box,
    size: tuple[int, int],
    part: Box,
    samples: tuple[int, int],
    binnings: tuple[int, ...],
) -> Readout:
    edges, spans = [], []
    for axis in range(2):
        start, length = field[axis], field[2 + axis]
        in_model = part[axis] + np.linspace(0, part[2 + axis], samples[axis] + 1)
        edges.append(np.round(start + in_model * length / size[axis], 6))
        spans.append(
            (max(math.floor(edges[-1][0]), start), min(math.ceil(edges[-1][-1]), start + length))
        )
    bounds = np.concatenate([*edges, *spans])
    binning = max((n for n in binnings if not (bounds % n).any()), default=1)
    weights = []
    for edge, (first, last) in zip(edges, spans, strict=True):
        cells = np.arange(first, last + 1, binning)
        shared = np.minimum(edge[1:, None], cells[1:]) - np.maximum(edge[:-1, None], cells[:-1])
        weights.append((shared.clip(min=0) / np.diff(edge)[:, None]).astype(np.float32))
    (top, bottom), (left, right) = spans
    region = Region(top, left, bottom - top, right - left, binning)
    if all(np.array_equal(x, np.eye(len(x))) for x in weights):
        return Readout(region, None, None)
    return Readout(region, *weights)


def _binned(pixels: np.ndarray, binning: int) -> np.ndarray:
    if binning == 1:
        return pixels
    channels, height, _ = pixels.shape
    return pixels.reshape(channels, height // binning, binning, -1, binning).mean(axis=(2, 4))
