"""The camera: shot noise, read noise, saturation and bit depth."""

from dataclasses import dataclass

import torch
from torch import Tensor

NOISE_STRIDE = 31
MIN_VARIANCE = 0.05  # electrons². It bounds the gradient at a lone photon in the dark.


@dataclass(frozen=True)
class Camera:
    """Turns expected photons into a reading in electrons, with the dark offset taken off.

    Attributes:
        read_noise: Electrons, root mean square.
        full_well: The electrons that give the highest count.
        offset: The count of a pixel without light.
        noise: False leaves only saturation and rounding.
    """

    read_noise: float
    full_well: float
    bit_depth: int
    offset: int
    noise: bool = True

    @property
    def max_count(self) -> int:
        return 2**self.bit_depth - 1

    @property
    def electrons_per_count(self) -> float:
        return self.full_well / (self.max_count - self.offset)

    @property
    def read_variance(self) -> float:
        """Of a pixel without light, in electrons squared. Rounding to counts adds to it."""
        return self.read_noise**2 + self.electrons_per_count**2 / 12

    def expose(
        self, photons: Tensor, generator: torch.Generator | None = None, quick: bool = False
    ) -> Tensor:
        """One reading of (B, ...) expected photons.

        A Poisson draw has no gradient, so the reading gets that of a normal variable with the
        same mean and variance, at the value drawn.

        Args:
            quick: Approximate the noise, for training only.
        """
        with torch.no_grad():
            mean = photons.clamp(min=0)
            electrons = mean
            if self.noise:
                electrons = (self._quick_draw if quick else self._true_draw)(mean, generator)
            levels = (electrons / self.electrons_per_count).round_()
            levels.clamp_(-self.offset, self.max_count - self.offset)
            reading = levels.mul_(self.electrons_per_count)
            if not photons.requires_grad:
                return reading
            slope = (electrons - mean).div_(mean + (self.read_noise**2 + MIN_VARIANCE))
            slope = slope.mul_(0.5).add_(1).mul_((self.full_well - electrons).sign_().relu_())
        return torch.addcmul(reading, photons - photons.detach(), slope)

    def _true_draw(self, mean: Tensor, generator: torch.Generator | None) -> Tensor:
        normal = torch.randn(mean.shape, generator=generator, device=mean.device)
        return torch.poisson(mean, generator).add_(normal, alpha=self.read_noise)

    def _quick_draw(self, mean: Tensor, generator: torch.Generator | None) -> Tensor:
        """Exact in mean, variance and the chance of no photon, and several times as fast.

        The first photon arrives after an exponential wait, and the rest are a normal variable.
        Frames share draws, each at another offset, so no frame holds the same draw twice.
        """
        pixels = mean[0].numel()
        length = pixels + NOISE_STRIDE * (len(mean) - 1)
        wait = torch.rand(length, generator=generator, device=mean.device).neg_().log1p_().neg_()
        normal = torch.randn(length, generator=generator, device=mean.device)
        wait, normal = (x.unfold(0, pixels, NOISE_STRIDE) for x in (wait, normal))
        rest = (mean.flatten(1) - wait).relu_()
        spread = (rest + self.read_noise**2).sqrt_()
        return rest.sign().add_(rest).addcmul_(spread, normal).view(mean.shape)
