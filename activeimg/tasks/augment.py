"""Random changes to training specimens."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.precision import full_precision
from activeimg.tasks.settings import AugmentConfig


def augment(
    fields: Tensor,
    limits: AugmentConfig,
    generator: torch.Generator | None = None,
    sharp: bool = False,
) -> Tensor:
    """Warp and brighten each of the (B, C, H, W) fields by its own random amounts.

    Args:
        sharp: Take the nearest pixel. Interpolating would blur detail of one pixel.
    """
    maps, gain = draw_changes(fields.shape, limits, generator, fields.device)
    if maps is not None:
        # Half precision cannot tell neighbouring pixels' coordinates apart.
        with full_precision(fields):
            fields = warp(fields, maps, sharp)
    return fields if gain is None else fields * gain[:, :, None, None]


def draw_changes(
    shape: Sequence[int],
    limits: AugmentConfig,
    generator: torch.Generator | None,
    device: torch.device,
) -> tuple[Tensor | None, Tensor | None]:
    """For (B, C, H, W) fields: (B, 2, 3) maps, as `affine_grid` takes them, and (B, C) gains."""
    count, channels, height, width = shape
    draws = torch.rand(8 + channels, count, generator=generator, device=device) * 2 - 1
    maps, gain = None, None
    if limits.shift or limits.rotation or limits.zoom or limits.shear or limits.flips:
        maps = _maps(limits, draws[:8], height / width)
    if limits.gain:
        overall = torch.rand(count, 1, generator=generator, device=device) * 2 - 1
        gain = (1 + limits.gain * overall) * (1 + limits.gain / 2 * draws[8:].T)
    return maps, gain


def _maps(limits: AugmentConfig, draws: Tensor, aspect: float) -> Tensor:
    """`draws` is (8, B), uniform from -1 to 1."""
    angle = draws[0] * math.radians(limits.rotation)
    zoom = 1 + draws[1:3] * limits.zoom
    if limits.flips:
        zoom = zoom.copysign(draws[3:5])
    zoom_x, zoom_y = zoom
    shift_x, shift_y = draws[5:7] * 2 * limits.shift
    cos, sin = angle.cos(), angle.sin()
    to_x = [cos * zoom_x, (draws[7] * limits.shear - sin * zoom_x) * aspect, shift_x]
    to_y = [sin * zoom_y / aspect, cos * zoom_y, shift_y]
    return torch.stack(to_x + to_y, dim=1).view(-1, 2, 3)


def warp(fields: Tensor, maps: Tensor, sharp: bool = False) -> Tensor:
    """Apply one affine map to each field."""
    count, _, height, width = fields.shape
    # One matrix product for the batch: affine_grid takes longer than the sampling itself.
    y, x = ((torch.arange(n, device=fields.device) * 2 + 1) / n - 1 for n in (height, width))
    y, x = torch.meshgrid(y, x, indexing="ij")
    points = torch.stack([x, y, torch.ones_like(x)]).flatten(1)
    grid = (maps.flatten(0, 1) @ points).view(count, 2, height, width).permute(0, 2, 3, 1)
    mode = "nearest" if sharp else "bilinear"
    return F.grid_sample(fields, grid, mode, padding_mode="border", align_corners=False)
