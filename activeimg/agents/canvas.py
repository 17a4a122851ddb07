"""A picture of all that has been acquired, kept at the end of an agent's memory.

A canvas is (B, C + 1, H, W). Its last channel is each pixel's fineness: one over the side of the
sample that it shows, and zero where nothing has been read. Finer samples cover coarser ones.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.precision import full_precision

Shape = tuple[int, int, int]


class Resize(nn.Module):
    """Antialiased bilinear resizing as two matrix products, which ONNX reproduces exactly."""

    down: Tensor
    across: Tensor

    def __init__(self, old: tuple[int, int], new: tuple[int, int]) -> None:
        super().__init__()
        self.is_needed = tuple(old) != tuple(new)
        for name, before, after in zip(("down", "across"), old, new, strict=True):
            rows = torch.eye(before)[None, None]
            weights = F.interpolate(rows, (after, before), mode="bilinear", antialias=True)
            self.register_buffer(name, weights[0, 0], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        with full_precision(images):
            return self.down @ (images @ self.across.T) if self.is_needed else images


class PaintingPreviewEncoder(nn.Module):
    """Adds to a preview's code the canvas that shows it."""

    def __init__(self, encoder: nn.Module, shape: Shape, preview: tuple[int, int]) -> None:
        super().__init__()
        self.encoder, self.resize = encoder, Resize(preview, shape[1:])
        self.fineness = math.sqrt(math.prod(preview) / math.prod(shape[1:]))

    def forward(self, preview: Tensor) -> tuple[Tensor, Tensor]:
        code, scene = self.encoder(preview)
        pixels = self.resize(preview)
        canvas = torch.cat([pixels, torch.full_like(pixels[:, :1], self.fineness)], 1)
        return torch.cat([code, canvas.flatten(1)], 1), scene


class PaintingEncoder(nn.Module):
    """Adds to a glimpse's code the canvas that shows it alone.

    Args:
        origins: (A, scales, 2), the top row and left column of each scale of each action.
    """

    origins: Tensor

    def __init__(self, encoder: nn.Module, shape: Shape, origins: Tensor) -> None:
        super().__init__()
        self.encoder, self.shape = encoder, shape
        self.register_buffer("origins", origins, persistent=False)

    def forward(self, choice: Tensor, glimpse: Tensor) -> Tensor:
        origins = self.origins.index_select(0, choice)
        canvas = self._paint(glimpse[:, 0], origins[:, 0], 1)
        for scale in range(1, glimpse.shape[1]):
            canvas = overlay(self._paint(glimpse[:, scale], origins[:, scale], 2**scale), canvas)
        return torch.cat([self.encoder(choice, glimpse), canvas.flatten(1)], 1)

    def _paint(self, samples: Tensor, origins: Tensor, side: int) -> Tensor:
        """Spread (B, C, P, P) samples, each over side × side pixels."""
        with full_precision(samples):
            count = samples.shape[-1]
            down = _cover(origins[:, 0], count, side, self.shape[1])
            across = _cover(origins[:, 1], count, side, self.shape[2])
            # A sample that straddles the border was averaged with zeros.
            inside = down.sum(2)[..., None] * across.sum(2)[:, :, None] / side**2
            values = samples / inside.clamp(min=side**-2)
            values = torch.cat([values, torch.full_like(values[:, :1], 1 / side)], 1)
            return down @ values @ across.mT


class CanvasMemory(nn.Module):
    """A memory of `width` features, followed by the canvas of everything that it was given."""

    def __init__(self, memory: nn.Module, width: int, shape: Shape) -> None:
        super().__init__()
        self.memory, self.width, self.shape = memory, width, shape

    def start(self, remaining: Tensor) -> tuple[Tensor, Tensor]:
        memory, features = self.memory.start(remaining)  # type: ignore[operator]
        return F.pad(memory, (0, math.prod(_canvas_shape(self.shape)))), features

    def forward(self, memory: Tensor, code: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
        canvas = overlay(canvas_of(memory, self.shape), canvas_of(code, self.shape))
        memory, features = self.memory(memory[:, : self.width], code[:, : self.width], remaining)
        return torch.cat([memory, canvas.flatten(1)], 1), features


def canvas_of(memory: Tensor, shape: Shape) -> Tensor:
    """The canvas at the end of a memory or a code, for a field of `shape`."""
    sizes = _canvas_shape(shape)
    return memory.detach()[:, -math.prod(sizes) :].reshape(-1, *sizes)


def overlay(old: Tensor, new: Tensor) -> Tensor:
    return torch.where(new[:, -1:] >= old[:, -1:], new, old)


def _canvas_shape(shape: Shape) -> Shape:
    return shape[0] + 1, shape[1], shape[2]


def _cover(starts: Tensor, samples: int, side: int, pixels: int) -> Tensor:
    """(B, 1, pixels, samples): one where a sample covers a pixel, along one axis."""
    edges = side * torch.arange(samples, device=starts.device)
    offsets = torch.arange(pixels, device=starts.device)[:, None] - edges - starts[:, None, None]
    return ((offsets >= 0) & (offsets < side)).float()[:, None]
