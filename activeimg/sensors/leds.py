"""A sensor that lights an LED pattern and takes one camera frame."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from activeimg.errors import UserError
from activeimg.optics.camera import Camera
from activeimg.precision import full_precision

StackShape = tuple[int, int, int, int]
"""(LEDs, camera channels, height, width)."""


class Variation(NamedTuple):
    """How each of B episodes departs from its stack. Applying it to a frame spares copying L."""

    brightness: Tensor | None = None
    """(B, L), each LED's output as a share of the nominal one."""
    led_order: Tensor | None = None
    """(B, L), the LED that takes the place of each stored one when the specimen is turned."""
    pixel_order: Tensor | None = None
    """(B, H × W), the stored pixel that each pixel shows."""


@dataclass(frozen=True, eq=False)
class LedSensor:
    """LEDs are mutually incoherent, so a pattern's image is the weighted sum of a stack's frames.

    A specimen is its stack of single-LED images, simulated or measured. A measurement is a frame
    in electrons, (B, C, H, W).

    Attributes:
        photons: Those that reach a pixel in one exposure, for each unit of a stack's values.
        codebook: (A, L) patterns that an action indexes. With None, an action is the pattern:
            weights (B, L) that are not negative and sum to one.
        whole_stack: Take every LED in turn, at a full dose each, as the preview.
        preview_generator: The source of that preview's noise.
        quick_noise: Approximate the noise, for training.
    """

    shape: StackShape
    photons: float
    camera: Camera
    codebook: Tensor | None = None
    whole_stack: bool = False
    preview_generator: torch.Generator | None = None
    variation: Variation | None = None
    quick_noise: bool = False

    @property
    def num_actions(self) -> int | None:
        return None if self.codebook is None else len(self.codebook)

    @property
    def look_cost(self) -> int:
        return self.shape[2] * self.shape[3]

    @property
    def preview_cost(self) -> int:
        return self.shape[0] * self.look_cost if self.whole_stack else 0

    def prepare(self, specimens: Tensor) -> Tensor:
        """(B, L, C, H, W) stacks as (B, L, C × H × W)."""
        if specimens.shape[1:] != self.shape:
            raise UserError(
                f"Expected stacks of shape {self.shape} (LEDs, channels, height, width), "
                f"got {tuple(specimens.shape[1:])}."
            )
        return specimens.flatten(2)

    def preview(self, specimens: Tensor) -> Tensor | None:
        """Every single-LED frame, (B, L, C, H, W), if the whole stack is taken."""
        if not self.whole_stack:
            return None
        brightness, led_order, _ = self.variation or Variation()
        if led_order is not None:
            episodes = torch.arange(len(specimens), device=specimens.device)[:, None]
            specimens = specimens[episodes, led_order.argsort(1)]
        scale = self.photons if brightness is None else self.photons * brightness[:, :, None]
        frames = self._expose(specimens.flatten(2) * scale, self.preview_generator)
        return frames.view(specimens.shape)

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        brightness, led_order, _ = self.variation or Variation()
        weights = self.photons * self.weights(action)
        if brightness is not None:
            weights = weights * brightness
        if led_order is not None:
            weights = weights.gather(1, led_order)
        with full_precision(prepared):
            photons = weights[:, None] @ prepared
        return self._expose(photons, generator).view(-1, *self.shape[1:])

    def cost(self, action: Tensor) -> Tensor:
        """Pixels read. Every exposure also sends the same dose."""
        return torch.full(action.shape[:1], float(self.look_cost), device=action.device)

    def weights(self, action: Tensor) -> Tensor:
        """Each action's pattern, (B, L)."""
        return action if self.codebook is None else self.codebook.index_select(0, action)

    def _expose(self, photons: Tensor, generator: torch.Generator | None) -> Tensor:
        if self.variation is not None and (order := self.variation.pixel_order) is not None:
            frames = photons.view(len(photons), -1, self.look_cost)
            photons = frames.gather(2, order[:, None].expand_as(frames))
        return self.camera.expose(photons, generator, self.quick_noise)
