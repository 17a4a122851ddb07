"""Image formation for a thin specimen under one tilted plane wave per LED."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from activeimg.precision import full_precision

# Specimens are taken in groups that fit a CPU's cache.
VALUES_PER_GROUP = 2**19


class Microscope(nn.Module):
    """Maps a complex transmission to the image under each LED, integrated over camera pixels.

    The image is |F⁻¹[T(f) P(f + s / λ)]|², with T the specimen's spectrum, P the pupil and s the
    direction in which the light travels. Moving the pupil instead of tilting the wave is exact
    for any tilt, given that the specimen repeats beyond the field. A clear specimen gives 1 under
    a bright-field LED.

    Args:
        sines: (P, 2), each LED's direction from the specimen, as NA in x and y.
        wavelengths_um: The K colours, each of which is sent from every position.
        na: The objective's numerical aperture, below 1.
        pixel_um: A camera pixel's side at the specimen.
        frame: The camera's (H, W).
        defocus_um: How far the light travels from the specimen to the plane in focus.
        min_oversampling: The fewest specimen samples along a pixel's side.

    Attributes:
        grid: The (rows, columns) on which to give the specimen: fine enough for the pupil plus
            the steepest tilt.
    """

    sines: Tensor
    wavelengths_um: Tensor
    row_means: Tensor
    column_means: Tensor

    def __init__(
        self,
        sines: Tensor,
        wavelengths_um: Sequence[float],
        na: float,
        pixel_um: float,
        frame: tuple[int, int],
        defocus_um: float = 0.0,
        min_oversampling: int = 1,
    ) -> None:
        super().__init__()
        self.na, self.pixel_um, self.frame, self.defocus_um = na, pixel_um, frame, defocus_um
        self.register_buffer("sines", sines, persistent=False)
        self.register_buffer("wavelengths_um", sines.new_tensor(wavelengths_um), persistent=False)
        cycles_per_pixel = pixel_um / min(wavelengths_um)
        highest = (na + float(sines.abs().max())) * cycles_per_pixel
        oversampling = max(math.floor(2 * highest) + 1, min_oversampling)
        self.grid = frame[0] * oversampling, frame[1] * oversampling
        # Only the frequencies that the pupil passes are carried further. Their intensity has
        # twice the bandwidth, and is sampled just finely enough to hold it.
        self._window = [math.floor(2 * na * cycles_per_pixel * side) + 1 for side in frame]
        self._samples = [_fast_size(2 * window - 1) for window in self._window]
        for axis, name in enumerate(("row_means", "column_means")):
            means = _pixel_means(frame[axis], self._samples[axis], self.grid[axis])
            self.register_buffer(name, means.to(sines.dtype), persistent=False)

    @property
    def values_per_specimen(self) -> int:
        """The size of the largest array that one specimen needs."""
        lights = len(self.sines) * len(self.wavelengths_um)
        return max(lights * max(map(math.prod, (self._samples, self.frame))), math.prod(self.grid))

    def forward(
        self,
        transmission: Tensor,
        sines: Tensor | None = None,
        defocus_um: Tensor | float | None = None,
    ) -> Tensor:
        """(B, K, *grid) complex to (B, K, P, H, W). The other arguments replace our own."""
        expected = (len(self.wavelengths_um), *self.grid)
        if transmission.shape[1:] != expected:
            raise ValueError(
                f"Expected specimens of shape {expected} (colours, rows, columns), "
                f"got {tuple(transmission.shape[1:])}."
            )
        bins, pupils = self._pupils(
            self.sines if sines is None else sines,
            self.defocus_um if defocus_um is None else defocus_um,
        )
        budget = VALUES_PER_GROUP if transmission.is_cpu else 64 * VALUES_PER_GROUP
        groups = transmission.split(max(budget // self.values_per_specimen, 1))
        with full_precision(transmission):
            return torch.cat([self._images(group, bins, pupils) for group in groups])

    def _images(self, transmission: Tensor, bins: Tensor, pupils: Tensor) -> Tensor:
        spectra = torch.fft.fft2(transmission, norm="forward").flatten(1)
        passed = spectra.index_select(1, bins).view(-1, *pupils.shape) * pupils
        # One axis at a time, so that the first transform skips the columns of padding.
        fields = torch.fft.ifft(passed, self._samples[0], dim=-2, norm="forward")
        fields = torch.fft.ifft(fields, self._samples[1], dim=-1, norm="forward")
        # Real and imaginary parts alternate along a row, so one product adds and integrates them.
        squares = torch.view_as_real(fields).flatten(-2).square_()
        return self.row_means @ (squares @ self.column_means.T.repeat_interleave(2, dim=0))

    def _pupils(self, sines: Tensor, defocus_um: Tensor | float) -> tuple[Tensor, Tensor]:
        """Flat indices into a specimen's spectra, and the pupil there, (K, P, *window)."""
        wavelengths = self.wavelengths_um[:, None, None]
        bins, directions = [], []
        for axis, travel in enumerate(-sines.flip(1).T[:, :, None]):
            step = wavelengths / (self.frame[axis] * self.pixel_um)  # NA per frequency bin
            first = ((-self.na - travel) / step).ceil()
            frequency = first + torch.arange(self._window[axis], device=sines.device)
            on_grid = 2 * frequency.abs() < self.grid[axis]
            directions.append(torch.where(on_grid, frequency * step + travel, 1.0))
            bins.append(frequency.long() % self.grid[axis])
        sine_squared = directions[0][..., None] ** 2 + directions[1][..., None, :] ** 2
        # cos − 1, in a form that keeps its precision near the axis
        sag = -sine_squared / (1 + (1 - sine_squared).clamp(min=0).sqrt())
        phase = 2 * math.pi * defocus_um * sag / wavelengths[..., None]
        colour = torch.arange(len(wavelengths), device=sines.device)[:, None, None, None]
        flat = (colour * self.grid[0] + bins[0][..., None]) * self.grid[1] + bins[1][..., None, :]
        return flat.flatten(), torch.polar((sine_squared <= self.na**2).to(phase.dtype), phase)


def _pixel_means(pixels: int, samples: int, grid: int) -> Tensor:
    """(pixels, samples): the exact mean over each pixel of a band-limited periodic signal."""
    frequency = torch.fft.rfftfreq(samples, 1 / samples, dtype=torch.float64)
    # Sample 0 lies at the centre of the specimen's first cell.
    centres = (torch.arange(pixels, dtype=torch.float64)[:, None] + 0.5) / pixels - 0.5 / grid
    response = torch.sinc(frequency / pixels) * torch.exp(-2j * math.pi * frequency * centres)
    return torch.fft.irfft(response, samples)


def _fast_size(least: int) -> int:
    """The next length with no prime factor above 7."""
    size = least
    while pow(210, size.bit_length(), size):
        size += 1
    return size
