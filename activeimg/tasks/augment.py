"""Random changes to training specimens."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.precision import full_precision
from activeimg.tasks.settings import AugmentConfig


def augment(
    fields: Tensor, limits: AugmentConfig, generator: torch.Generator | None = None
) -> Tensor:
    """Warp and brighten each of the (B, C, H, W) fields by its own random amounts."""
    count, channels = fields.shape[:2]
    draws = torch.rand(8 + channels, count, generator=generator, device=fields.device) * 2 - 1
    if limits.shift or limits.rotation or limits.zoom or limits.shear or limits.flips:
        # Half precision cannot tell neighbouring pixels' coordinates apart.
        with full_precision(fields):
            fields = _warp(fields, limits, draws[:8])
    if limits.gain:
        per_channel = draws[8:].T
        overall = torch.rand(count, 1, generator=generator, device=fields.device) * 2 - 1
        gain = (1 + limits.gain * overall) * (1 + limits.gain / 2 * per_channel)
        fields = fields * gain[:, :, None, None]
    return fields


def _warp(fields: Tensor, limits: AugmentConfig, draws: Tensor) -> Tensor:
    """Apply one affine map per field. `draws` is (8, B), uniform from -1 to 1."""
    count, _, height, width = fields.shape
    angle = draws[0] * math.radians(limits.rotation)
    zoom = 1 + draws[1:3] * limits.zoom
    if limits.flips:
        zoom = zoom.copysign(draws[3:5])
    zoom_x, zoom_y = zoom
    shift_x, shift_y = draws[5:7] * 2 * limits.shift
    cos, sin, aspect = angle.cos(), angle.sin(), height / width
    to_x = [cos * zoom_x, (draws[7] * limits.shear - sin * zoom_x) * aspect, shift_x]
    to_y = [sin * zoom_y / aspect, cos * zoom_y, shift_y]
    maps = torch.stack(to_x + to_y, dim=1).view(count * 2, 3)

    # One matrix product for the batch: affine_grid takes longer than the sampling itself.
    y, x = ((torch.arange(n, device=fields.device) * 2 + 1) / n - 1 for n in (height, width))
    y, x = torch.meshgrid(y, x, indexing="ij")
    points = torch.stack([x, y, torch.ones_like(x)]).flatten(1)
    grid = (maps @ points).view(count, 2, height, width).permute(0, 2, 3, 1)
    return F.grid_sample(fields, grid, padding_mode="border", align_corners=False)
