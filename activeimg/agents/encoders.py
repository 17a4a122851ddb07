"""Networks that turn a measurement into a vector."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

EncoderKind = Literal["cnn", "dense"]

MAX_SCENE_SIDE = 16
LAYOUT_SIDE = 4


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


class LookEncoder(nn.Module):
    """Encodes a measurement, then scales and shifts the code by the action that took it.

    Args:
        shape: A measurement's (C, H, W).
        action_features: (A, F).
        standardise: Applied to the measurement first.
        width: The size of the code.
        channels: Filters in the first convolution.
    """

    action_features: Tensor

    def __init__(
        self,
        shape: tuple[int, int, int],
        action_features: Tensor,
        standardise: Standardise,
        kind: EncoderKind,
        width: int,
        channels: int,
    ) -> None:
        super().__init__()
        self.register_buffer("action_features", action_features)
        self.standardise = standardise
        if kind == "cnn":
            self.body = _patch_convolutions(shape, channels)
        else:
            self.body = nn.Sequential(
                nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU(inplace=True)
            )
        self.project = nn.Linear(self.body(torch.zeros(1, *shape)).shape[1], width)
        self.gain = nn.Parameter(0.5 * torch.randn(action_features.shape[1], width))
        self.shift = nn.Parameter(0.5 * torch.randn(action_features.shape[1], width))

    def forward(self, choice: Tensor, measurement: Tensor) -> Tensor:
        """(B, width), not negative."""
        code = self.project(self.body(self.standardise(measurement)))
        where = self.action_features.index_select(0, choice)
        return torch.addmm(torch.addcmul(code, code, where @ self.gain), where, self.shift).relu_()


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
            layers += _convolution(depth, filters, 3 if layers else 5, stride=2, pad=True)
            depth = filters
        layers += _convolution(depth, channels, 3, pad=True)
        layers += _convolution(channels, channels, 3, pad=True)
        self.body = nn.Sequential(*layers)
        self.grid, self.scene_width = (rows, columns), channels
        self.pool = nn.AdaptiveMaxPool2d(LAYOUT_SIDE)
        self.layout = nn.Linear(channels * LAYOUT_SIDE**2, width)
        self.presence = nn.Linear(channels, width)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """The code (B, width), not negative, and the scene (B, cells, scene_width)."""
        view = self.standardise(view).contiguous(memory_format=torch.channels_last)
        maps = self.body(view)
        pooled = self.pool(maps).flatten(2)
        code = self.layout(pooled.flatten(1)) + self.presence(pooled.max(2).values)
        return code.relu_(), maps.flatten(2).transpose(1, 2)


def _patch_convolutions(shape: tuple[int, int, int], channels: int) -> nn.Sequential:
    """Unpadded convolutions down to 2×2 or so. Every pixel of the patch reaches the output."""
    depth, side, _ = shape
    layers: list[nn.Module] = []
    while side > 4:
        kernel = 3 if side % 2 else 4
        layers += _convolution(depth, channels, kernel, stride=2)
        depth, side = channels, (side - kernel) // 2 + 1
    filters = 2 * channels
    layers += _convolution(depth, filters, max(side - 1, 1))
    return nn.Sequential(*layers, nn.Flatten())


def _convolution(
    depth: int, filters: int, kernel: int, stride: int = 1, pad: bool = False
) -> list[nn.Module]:
    padding = kernel // 2 if pad else 0
    return [nn.Conv2d(depth, filters, kernel, stride, padding), nn.ReLU(inplace=True)]
