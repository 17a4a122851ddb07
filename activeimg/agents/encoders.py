"""Networks that turn a measurement into a vector."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EncoderKind = Literal["cnn", "dense"]
GlimpseShape = tuple[int, int, int, int]

MAX_SCENE_SIDE = 16
LAYOUT_SIDE = 4
MODULATION_GAIN = 4.0  # lets Adam move the modulation as fast as Muon moves the filters


class Standardise(nn.Module):
    """Shifts and scales each channel by constants, so that no unread pixel has any effect."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean[:, None, None].clone())
        self.register_buffer("std", std[:, None, None].clone())

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class WindowConvolution(nn.Module):
    """An unpadded convolution and ReLU, from (B, side², depth) to (B, new_side², filters).

    It gathers the windows and multiplies once. On inputs as small as a patch, that takes half
    the time of `nn.Conv2d` on a CPU.
    """

    windows: Tensor

    def __init__(self, side: int, depth: int, filters: int, kernel: int, stride: int) -> None:
        super().__init__()
        pixels = torch.arange(side * side).view(side, side)
        windows = pixels.unfold(0, kernel, stride).unfold(1, kernel, stride)
        self.register_buffer("windows", windows.flatten(), persistent=False)
        self.new_side = len(windows)
        self.filters = nn.Linear(kernel * kernel * depth, filters)

    def forward(self, maps: Tensor) -> Tensor:
        # With one channel, dropping its axis makes the gather several times faster.
        windows = maps.squeeze(2).index_select(1, self.windows)
        responses = self.filters(windows.view(-1, self.filters.in_features)).relu_()
        return responses.view(len(maps), -1, self.filters.out_features)


class PatchCNN(nn.Module):
    """Convolutions down to 2×2, arranged so that every sample of the patch reaches the output.

    The scales of a glimpse do not line up, so each passes through the same filters on its own.
    """

    def __init__(self, shape: GlimpseShape, channels: int) -> None:
        super().__init__()
        scales, depth, side, _ = shape
        layers = []
        while side > 5:
            layers.append(WindowConvolution(side, depth, channels, 4 - side % 2, stride=2))
            depth, side = channels, layers[-1].new_side
        kernel, stride = (3, 2) if side == 5 else (max(side - 1, 1), 1)
        filters = 2 * channels if scales == 1 else channels
        layers.append(WindowConvolution(side, depth, filters, kernel, stride))
        self.layers = nn.Sequential(*layers)

    def forward(self, glimpses: Tensor) -> Tensor:
        """(B, scales, C, side, side) to (B, features)."""
        maps = glimpses.flatten(0, 1).flatten(2).transpose(1, 2).contiguous()
        return self.layers(maps).view(len(glimpses), -1)


class LookEncoder(nn.Module):
    """Encodes a measurement, then scales and shifts the code by the action that took it.

    Args:
        shape: A measurement's (scales, C, side, side).
        action_features: (A, F).
        standardise: Applied to the measurement first.
        width: The size of the code.
        channels: Filters in the first convolution.
    """

    action_features: Tensor

    def __init__(
        self,
        shape: GlimpseShape,
        action_features: Tensor,
        standardise: Standardise,
        kind: EncoderKind,
        width: int,
        channels: int,
    ) -> None:
        super().__init__()
        self.register_buffer("action_features", action_features)
        self.standardise = standardise
        self.body: nn.Module
        if kind == "cnn":
            self.body = PatchCNN(shape, channels)
        else:
            self.body = nn.Sequential(
                nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU(inplace=True)
            )
        self.project = nn.Linear(self.body(torch.zeros(1, *shape)).shape[1], width)
        spread = 0.5 / MODULATION_GAIN
        self.gain = nn.Parameter(spread * torch.randn(action_features.shape[1], width))
        self.shift = nn.Parameter(spread * torch.randn(action_features.shape[1], width))

    def forward(self, choice: Tensor, measurement: Tensor) -> Tensor:
        """(B, width), not negative."""
        code = self.project(self.body(self.standardise(measurement)))
        where = MODULATION_GAIN * self.action_features.index_select(0, choice)
        return torch.addmm(torch.addcmul(code, code, where @ self.gain), where, self.shift).relu_()


class GridMaxPool(nn.Module):
    """`nn.AdaptiveMaxPool2d(cells)` for maps of one size, from operators that every backend has.

    On MPS, torch 2.13 and earlier get that wrong where the cells do not divide the sides.
    """

    rows: Tensor
    columns: Tensor

    def __init__(self, rows: int, columns: int, cells: int) -> None:
        super().__init__()
        for name, length in (("rows", rows), ("columns", columns)):
            edges = torch.arange(cells + 1) * length
            first, last = edges[:-1, None] // cells, (edges[1:, None] - 1) // cells
            # A narrow window repeats its last pixel, which leaves its maximum as it is.
            windows = (first + torch.arange(int((last - first).max()) + 1)).minimum(last)
            self.register_buffer(name, windows.flatten(), persistent=False)
        self.window = len(self.rows) // cells, len(self.columns) // cells
        self.divides = rows % cells == columns % cells == 0

    def forward(self, maps: Tensor) -> Tensor:
        """(B, C, rows, columns) to (B, C, cells, cells)."""
        if not self.divides:  # gathered with channels last, as the convolutions leave them
            maps = maps.permute(0, 2, 3, 1).index_select(1, self.rows)
            maps = maps.index_select(2, self.columns).permute(0, 3, 1, 2)
        return F.max_pool2d(maps, self.window)


class FieldEncoder(nn.Module):
    """A CNN for a view of the whole field: a preview, or the full image.

    Attributes:
        grid: The (rows, columns) of the scene that it returns.
        scene_width: Features in each cell of that scene.
    """

    def __init__(
        self, shape: tuple[int, int, int], standardise: Standardise, width: int, channels: int
    ) -> None:
        super().__init__()
        self.standardise = standardise
        depth, rows, columns = shape
        layers: list[nn.Module] = []
        while max(rows, columns) > MAX_SCENE_SIDE:
            rows, columns = math.ceil(rows / 2), math.ceil(columns / 2)
            filters = channels if max(rows, columns) <= MAX_SCENE_SIDE else math.ceil(channels / 2)
            layers += _convolution(depth, filters, 3 if layers else 5, stride=2)
            depth = filters
        layers += _convolution(depth, channels, 3)
        layers += _convolution(channels, channels, 3)
        self.body = nn.Sequential(*layers)
        self.grid, self.scene_width = (rows, columns), channels
        self.pool = GridMaxPool(rows, columns, LAYOUT_SIDE)
        self.layout = nn.Linear(channels * LAYOUT_SIDE**2, width)
        self.presence = nn.Linear(channels, width)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """The code (B, width), not negative, and the scene (B, cells, scene_width)."""
        view = self.standardise(view).contiguous(memory_format=torch.channels_last)
        maps = self.body(view)
        pooled = self.pool(maps).flatten(2)
        code = self.layout(pooled.flatten(1)) + self.presence(pooled.max(2).values)
        return code.relu_(), maps.flatten(2).transpose(1, 2)


def _convolution(depth: int, filters: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(depth, filters, kernel, stride, kernel // 2), nn.ReLU(inplace=True)]
