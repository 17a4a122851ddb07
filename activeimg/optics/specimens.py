"""Thin specimens made from ordinary images.

A specimen is a stack of maps (B, 1 + K, h, w): its phase in radians at the mean wavelength, then
its absorption μ at each of K wavelengths. Zero is clear background.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

BLUE_GREEN_RED_NM = (460, 540, 610)
MASK_LEVEL = 0.02  # a pixel that is darker in every channel is a mask, not a stain
MIN_TRANSMITTANCE = 0.02
THICKNESS_BLUR = 1 / 8  # of the shorter side


def phase_object(images: Tensor, phase_rad: float, wavelengths_nm: Sequence[float]) -> Tensor:
    """Brightness from 0 to 1 becomes phase, and nothing absorbs."""
    phase = phase_rad * images.mean(1, keepdim=True)
    return F.pad(phase, (0, 0, 0, 0, 0, len(wavelengths_nm)))


def stained_object(images: Tensor, phase_rad: float, wavelengths_nm: Sequence[float]) -> Tensor:
    """Grey or RGB values are the share of light transmitted, and black is clear background.

    Phase follows the outline alone, so that no stain, and no label, can show in it.
    """
    filled = F.pad((images.amax(1, keepdim=True) > MASK_LEVEL).float(), (1, 1, 1, 1))
    # Resizing darkens the outermost pixels with the mask, so they are left out.
    inside = (_blur(filled, 3)[:, :, 1:-1, 1:-1] > 0.99).float()
    soft_edge = inside * _blur(inside, 3).square()
    side = 2 * round(THICKNESS_BLUR * min(images.shape[2:]) / 2) + 1
    thickness = (2 * _blur(_blur(inside, side), side) - 1).clamp(min=0)
    absorption = -0.5 * images.clamp(MIN_TRANSMITTANCE, 1).log()
    shares = _channel_shares(images.shape[1], tuple(wavelengths_nm), images.device).to(images.dtype)
    absorption = torch.einsum("kc,bchw->bkhw", shares, absorption)
    return torch.cat([phase_rad * thickness, absorption], dim=1) * soft_edge


def transmission(maps: Tensor, wavelengths: Tensor, grid: tuple[int, int]) -> Tensor:
    """exp(−μ + iφ), (B, K, *grid). Phase falls in proportion as the wavelength (K,) grows."""
    fine = F.interpolate(maps, grid, mode="bilinear")
    phase = fine[:, :1] * (wavelengths.mean() / wavelengths)[:, None, None]
    amplitude = fine[:, 1:].neg().exp()
    return torch.complex(amplitude * phase.cos(), amplitude * phase.sin())


@cache  # a captured step may copy nothing from the host
def _channel_shares(channels: int, wavelengths_nm: Sequence[float], device: torch.device) -> Tensor:
    """(K, channels), interpolating between the image's colours."""
    if channels == 1:
        return torch.ones(len(wavelengths_nm), 1, device=device)
    shares = [np.interp(wavelengths_nm, BLUE_GREEN_RED_NM, x) for x in np.eye(3)[::-1]]
    return torch.tensor(np.stack(shares, 1, dtype=np.float32), device=device)  # MPS has no float64


def _blur(maps: Tensor, side: int) -> Tensor:
    """Means of side × side windows, with zero beyond the border."""
    bands = []
    for length in maps.shape[2:]:
        places = torch.arange(length, device=maps.device)
        bands.append(((places[:, None] - places).abs() <= side // 2) / side)
    return bands[0] @ maps @ bands[1]
