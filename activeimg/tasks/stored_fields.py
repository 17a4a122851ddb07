"""Large fields that stay in the cache, so that an episode costs what it reads."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.precision import full_precision
from activeimg.sensors.patches import PatchSensor, binned
from activeimg.tasks.augment import warp
from activeimg.tasks.summary import as_fields

OVERSAMPLING = 2  # of a preview, while it is warped
VALUES_AT_ONCE = 2**19  # what stays in a core's cache


class StoredFields:
    """Stands for the (B, C, H, W) batch `images[rows]`, on the CPU, with any random changes."""

    device = torch.device("cpu")

    def __init__(self, images: np.ndarray, rows: np.ndarray) -> None:
        self.images, self.rows = images, rows
        self.shape = torch.Size((len(rows), *images.shape[1:]))
        self.maps: Tensor | None = None
        self.gain: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, device: Any, **_: Any) -> "StoredFields | Tensor":
        """Another device gets the whole images."""
        is_cpu = torch.device(device).type == "cpu"
        return self if is_cpu else torch.from_numpy(self.images[self.rows]).to(device)

    def changed(self, maps: Tensor | None, gain: Tensor | None) -> "StoredFields":
        """With the results of `draw_changes`."""
        fields = copy.copy(self)
        fields.maps, fields.gain = maps, gain
        return fields

    def read(self, corners: Tensor, side: int) -> Tensor:
        """(B, C, side, side) from the (B, 2) top rows and left columns. Outside, it is zero."""
        _, _, height, width = self.shape
        y, x = (corners[:, :, None] + torch.arange(side)).unbind(1)
        y, x = y[:, :, None], x[:, None, :]
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        if self.maps is None:
            values = self._pixels(y.clamp(0, height - 1) * width + x.clamp(0, width - 1))
        else:
            values = self._warped(self.maps, (2 * y + 1) / height - 1, (2 * x + 1) / width - 1)
        return self._brightened(values * inside[:, None])

    def preview(self, size: tuple[int, int]) -> Tensor:
        """(B, C, *size). A warp applies to a finer binning, not to every pixel."""
        fine = size if self.maps is None else (OVERSAMPLING * size[0], OVERSAMPLING * size[1])
        parts = np.array_split(self.rows, min(len(self), 1 + self.shape.numel() // VALUES_AT_ONCE))
        view = torch.cat([binned(as_fields(torch.from_numpy(self.images[x])), fine) for x in parts])
        if self.maps is not None:
            with full_precision(view):
                view = binned(warp(view, self.maps), size)
        return self._brightened(view)

    def _warped(self, maps: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """Bilinear samples at coordinates from -1 to 1, as `grid_sample` gives them."""
        _, _, height, width = self.shape
        by_x, by_y, shift = maps[..., None, None].unbind(2)
        x, y = (by_x * x[:, None] + by_y * y[:, None] + shift).unbind(1)
        x, y = (((z + 1) * n / 2 - 0.5).clamp(0, n - 1) for z, n in ((x, width), (y, height)))
        left, top = x.floor().clamp(max=width - 2), y.floor().clamp(max=height - 2)
        first = top.long() * width + left.long()
        across, down = (x - left)[:, None], (y - top)[:, None]
        upper, lower = (
            torch.lerp(self._pixels(row), self._pixels(row + 1), across)
            for row in (first, first + width)
        )
        return torch.lerp(upper, lower, down)

    def _pixels(self, places: Tensor) -> Tensor:
        """(B, side, side) places in each plane, to (B, C, side, side) values."""
        _, channels, height, width = self.shape
        planes = (self.rows[:, None] * channels + np.arange(channels)) * (height * width)
        index = planes[:, :, None, None] + places.numpy()[:, None]
        return as_fields(torch.from_numpy(np.take(self.images.reshape(-1), index)))

    def _brightened(self, values: Tensor) -> Tensor:
        return values if self.gain is None else values * self.gain[:, :, None, None]


class StoredFieldSensor:
    """A patch sensor's measurements, of `StoredFields`."""

    def __init__(self, sensor: PatchSensor) -> None:
        self.sensor, self.cost, self._origins = sensor, sensor.cost, sensor.origins()
        self.num_actions, self.preview_cost = sensor.num_actions, sensor.preview_cost

    def prepare(self, specimens: Any) -> Any:
        return specimens

    def preview(self, specimens: Any) -> Tensor | None:
        return self.sensor.preview_size and specimens.preview(self.sensor.preview_size)

    def measure(
        self, prepared: Any, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        scales = [
            F.avg_pool2d(prepared.read(corners, self.sensor.patch * 2**scale), 2**scale)
            for scale, corners in enumerate(self._origins[action].unbind(1))
        ]
        return torch.stack(scales, 1)
