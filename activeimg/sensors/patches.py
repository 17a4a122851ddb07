"""A sensor that reads square regions of a field, at one or several scales."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.errors import UserError
from activeimg.precision import full_precision

MAX_ACTIONS = 20_000
BUMPS_PER_SIDE = 7
BUMP_WIDTH = 0.6  # of the distance between bumps


class PatchSensor(nn.Module):
    """Reads a patch at one of a grid of positions, and optionally a binned preview first.

    Scale s of a glimpse covers `patch * 2**s` pixels a side about the same centre, binned to
    `patch` samples a side. What lies outside the field reads as zero and is still paid for.

    Args:
        shape: The field's (channels, height, width).
        patch: The side of a patch, in pixels.
        stride: The largest distance between neighbouring positions, in pixels.
        scales: How many scales a glimpse holds.
        preview: The (height, width) that the whole field is binned to for the preview.
    """

    corners: Tensor
    sample_offsets: Tensor
    scale_starts: Tensor

    def __init__(
        self,
        shape: tuple[int, int, int],
        patch: int,
        stride: int,
        scales: int = 1,
        preview: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        _check_fit(shape, patch, scales, preview)
        self.shape, self.patch, self.scales, self.preview_size = shape, patch, scales, preview
        _, height, width = shape
        rows, columns = _positions(height, patch, stride), _positions(width, patch, stride)
        self.num_actions = len(rows) * len(columns)
        if self.num_actions > MAX_ACTIONS:
            raise UserError(
                f"sensor.stride {stride} gives {self.num_actions:,} patch positions, and the "
                f"limit is {MAX_ACTIONS:,}. Raise sensor.stride."
            )
        self.preview_cost = math.prod(preview) if preview else 0
        self.look_cost = scales * patch**2
        # (A, 2): the top row and left column of each action's patch
        self.register_buffer("corners", torch.cartesian_prod(rows, columns), persistent=False)
        self._index_pyramid()

    @property
    def measurement_shape(self) -> tuple[int, int, int, int]:
        """(scales, channels, patch, patch)."""
        return self.scales, self.shape[0], self.patch, self.patch

    def prepare(self, specimens: Tensor) -> Tensor:
        """Bin (B, C, H, W) fields at every scale. Returns the flattened levels, (B, C, N)."""
        if tuple(specimens.shape[1:]) != self.shape:
            raise UserError(
                f"Expected images of shape {self.shape} (channels, height, width), "
                f"got {tuple(specimens.shape[1:])}."
            )
        if self.scales == 1:
            return specimens.flatten(2)
        levels = [specimens.flatten(2)]
        for scale, step in enumerate(self._level_steps[1:], start=1):
            margin = self._margin(scale)
            level = _bin(F.pad(specimens, (margin, margin + 1) * 2), 2**scale, step)
            levels.append(level.flatten(2))
        return torch.cat(levels, dim=2)

    def preview(self, specimens: Tensor) -> Tensor | None:
        """The fields binned to (B, C, *preview)."""
        return None if self.preview_size is None else binned(specimens, self.preview_size)

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """The glimpse that each action (B,) names, (B, *measurement_shape)."""
        index = self.scale_starts.index_select(0, action)[:, :, None] + self.sample_offsets
        index = index.flatten(1)[:, None].expand(-1, self.shape[0], -1)
        samples = prepared.gather(2, index)
        return samples.unflatten(2, (self.scales, self.patch, self.patch)).transpose(1, 2)

    def cost(self, action: Tensor) -> Tensor:
        """Samples read. A sample counts once, however many channels or binned pixels it holds."""
        return torch.full(action.shape, float(self.look_cost), device=action.device)

    def boxes(self, action: int) -> list[tuple[int, int, int]]:
        """The (top, left, side) in pixels of each scale of one glimpse, finest first."""
        top, left = self.corners[action].tolist()
        return [
            (top - self._margin(scale), left - self._margin(scale), self.patch * 2**scale)
            for scale in range(self.scales)
        ]

    def origins(self) -> Tensor:
        """(A, scales, 2), the top row and left column of each of those boxes."""
        return torch.stack([self.corners - self._margin(x) for x in range(self.scales)], 1)

    def action_names(self) -> list[str]:
        """Each patch's top row and left column, as in `r12c8`."""
        return [f"r{top}c{left}" for top, left in self.corners.tolist()]

    def action_features(self) -> Tensor:
        """(A, F) unit vectors that are alike for nearby positions, so learning carries over."""
        last = self.corners.amax(0).clamp(min=1)
        place = self.corners / last * (BUMPS_PER_SIDE - 1)
        bumps = torch.exp(-(((place[:, :, None] - torch.arange(BUMPS_PER_SIDE)) / BUMP_WIDTH) ** 2))
        return F.normalize((bumps[:, 0, :, None] * bumps[:, 1, None, :]).flatten(1), dim=1)

    def footprints(self, rows: int, columns: int) -> Tensor:
        """(A, rows × columns): how much of each patch lies in each cell of a grid on the field."""
        shares = []
        for axis, cells in enumerate((rows, columns)):
            edges = torch.linspace(0, self.shape[1 + axis], cells + 1)
            start = self.corners[:, axis, None]
            shares.append(_overlap(start, start + self.patch, edges) / self.patch)
        return (shares[0][:, :, None] * shares[1][:, None, :]).flatten(1)

    def _margin(self, scale: int) -> int:
        """Pixels by which a scale reaches past the top and left of its patch."""
        return self.patch * (2**scale - 1) // 2

    def _index_pyramid(self) -> None:
        """Work out where each glimpse's samples lie in the result of `prepare`."""
        _, height, width = self.shape
        common_step = math.gcd(*self.corners.flatten().tolist())
        self._level_steps: list[int] = []
        starts, offsets, level_start = [], [], 0
        for scale in range(self.scales):
            bin_side = 2**scale
            # A level holds only the bins that some glimpse can reach.
            step = math.gcd(bin_side, common_step)
            padding = 2 * self._margin(scale) + 1 if scale else 0
            rows, columns = ((side + padding - bin_side) // step + 1 for side in (height, width))
            corner = self.corners // step
            within = torch.arange(self.patch) * (bin_side // step)
            starts.append(level_start + corner[:, 0] * columns + corner[:, 1])
            offsets.append((within[:, None] * columns + within).flatten())
            self._level_steps.append(step)
            level_start += rows * columns
        self.register_buffer("scale_starts", torch.stack(starts, 1), persistent=False)  # (A, S)
        self.register_buffer("sample_offsets", torch.stack(offsets), persistent=False)  # (S, P²)


def binned(fields: Tensor, size: tuple[int, int]) -> Tensor:
    """Area means of (B, C, H, W) fields, (B, C, *size)."""
    if size == fields.shape[2:]:
        return fields
    down, across = (_bin_weights(*x, fields) for x in zip(fields.shape[2:], size, strict=True))
    with full_precision(fields):
        return down @ (fields @ across.T)


def _bin(fields: Tensor, side: int, step: int) -> Tensor:
    """Means of side × side windows, `step` apart. Sums of slices beat avg_pool2d on a CPU."""
    span = 1  # pixels that each value covers so far
    spacing = 1  # pixels between neighbouring values
    while span < side:
        shift, skip = span // spacing, 2 if spacing < step else 1
        fields = fields[:, :, :-shift:skip] + fields[:, :, shift::skip]
        fields = fields[..., :-shift:skip] + fields[..., shift::skip]
        span, spacing = span * 2, spacing * skip
    return fields / side**2


def _bin_weights(pixels: int, bins: int, like: Tensor) -> Tensor:
    """(bins, pixels) area weights: a pixel on a boundary is shared between its two bins."""
    edges = torch.linspace(0, pixels, bins + 1, device=like.device, dtype=like.dtype)
    pixel_edges = torch.arange(pixels + 1, device=like.device, dtype=like.dtype)
    return _overlap(edges[:-1, None], edges[1:, None], pixel_edges) * (bins / pixels)


def _overlap(start: Tensor, stop: Tensor, edges: Tensor) -> Tensor:
    """The length that each interval (N, 1) shares with each cell between `edges`, (N, cells)."""
    return (torch.minimum(stop, edges[1:]) - torch.maximum(start, edges[:-1])).clamp(min=0)


def _positions(side: int, patch: int, stride: int) -> Tensor:
    """Evenly spread starts that reach both borders."""
    count = math.ceil((side - patch) / stride) + 1
    return torch.linspace(0, side - patch, count).round().long()


def _check_fit(
    shape: tuple[int, int, int], patch: int, scales: int, preview: tuple[int, int] | None
) -> None:
    _, height, width = shape
    if patch > min(height, width):
        raise UserError(
            f"sensor.patch is {patch} pixels, larger than the {height}×{width} images. "
            f"Use at most {min(height, width)}."
        )
    if scales > 1 and patch * 2 ** (scales - 2) >= 2 * max(height, width):
        raise UserError(
            f"sensor.scales is {scales}, but fewer scales of a {patch}-pixel patch already "
            f"cover the {height}×{width} images. Lower it."
        )
    if preview and (preview[0] > height or preview[1] > width):
        raise UserError(
            f"sensor.preview is {preview[0]}×{preview[1]}, larger than the {height}×{width} "
            "images. Lower it."
        )
