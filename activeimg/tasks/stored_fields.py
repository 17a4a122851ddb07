"""Large fields that stay in the cache, so that an episode costs what it reads."""

import copy
import math
import tempfile
import weakref
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.data.cache import cache_root, check_free_space, writing_cache
from activeimg.precision import full_precision
from activeimg.sensors.patches import PatchSensor, binned
from activeimg.tasks.augment import warp
from activeimg.tasks.summary import as_fields

OVERSAMPLING = 2  # of a preview, while it is warped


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
        if self.maps is not None:
            y, x = self._warped(self.maps, y, x)
        values = self._pixels(y.clamp(0, height - 1) * width + x.clamp(0, width - 1))
        return self._brightened(values * inside[:, None])

    def preview(self, size: tuple[int, int]) -> Tensor:
        """(B, C, *size). A warp applies to a finer binning, not to every pixel."""
        fine = size if self.maps is None else (OVERSAMPLING * size[0], OVERSAMPLING * size[1])
        if not self.images.flags.writeable:
            view = _KeptViews.of(self.images, fine).take(self.images, self.rows)
        else:
            view = torch.stack([_view(self.images, row, fine) for row in self.rows])
        if self.maps is not None:
            with full_precision(view):
                view = binned(warp(view, self.maps), size)
        return self._brightened(view)

    def _warped(self, maps: Tensor, y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The row and column of the pixel that `warp` puts at each place, when it is sharp."""
        _, _, height, width = self.shape
        y, x = (2 * y + 1) / height - 1, (2 * x + 1) / width - 1
        by_x, by_y, shift = maps[..., None, None].unbind(2)
        x, y = (by_x * x[:, None] + by_y * y[:, None] + shift).unbind(1)
        y, x = (((z + 1) * n / 2 - 0.5).round().long() for z, n in ((y, height), (x, width)))
        return y, x

    def _pixels(self, places: Tensor) -> Tensor:
        """(B, side, side) places in each plane, to (B, C, side, side) values."""
        _, channels, height, width = self.shape
        planes = (self.rows[:, None] * channels + np.arange(channels)) * (height * width)
        index = planes[:, :, None, None] + places.numpy()[:, None]
        return as_fields(torch.from_numpy(np.take(self.images.reshape(-1), index)))

    def _brightened(self, values: Tensor) -> Tensor:
        return values if self.gain is None else values * self.gain[:, :, None, None]


class _KeptViews:
    """Binned fields in a temporary file, so that every pixel is read only once."""

    _by_images: ClassVar[dict[tuple[int, tuple[int, int]], "_KeptViews"]] = {}

    def __init__(self, shape: tuple[int, ...]) -> None:
        with writing_cache():
            check_free_space(4 * math.prod(shape), "The previews")
            with tempfile.TemporaryFile(dir=cache_root()) as file:  # the map keeps it open
                self.views = np.memmap(file, np.float32, "w+", shape=shape)
        self.is_made = np.zeros(shape[0], dtype=bool)

    @classmethod
    def of(cls, images: np.ndarray, size: tuple[int, int]) -> "_KeptViews":
        """Those of these read-only images, for as long as the images are open."""
        if (key := (id(images), size)) not in cls._by_images:
            cls._by_images[key] = cls((*images.shape[:2], *size))
            weakref.finalize(images, cls._by_images.pop, key)
        return cls._by_images[key]

    def take(self, images: np.ndarray, rows: np.ndarray) -> Tensor:
        for row in np.unique(rows[~self.is_made[rows]]):
            self.views[row] = _view(images, row, self.views.shape[2:]).numpy()
        self.is_made[rows] = True
        return torch.from_numpy(self.views[rows])


def _view(images: np.ndarray, row: int, size: tuple[int, int]) -> Tensor:
    """(C, *size). One field at a time, so that rounding does not depend on its batch."""
    return binned(as_fields(torch.from_numpy(images[[row]])), size)[0]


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
