"""Random changes to single-LED stacks, limited to those that the optics would have made too."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from activeimg.errors import UserError
from activeimg.optics.geometry import LedArray
from activeimg.sensors.leds import Variation
from activeimg.tasks.settings import AugmentConfig, TaskConfig


class StackVariation(nn.Module):
    """Draws each episode's brightness and, for measured stacks, a shift and a turn or mirroring.

    Turning a frame turns its illumination too, so the LEDs trade places with it.

    Args:
        frame: (H, W).
        simulated: Whether the specimens were already warped, before the optics.
    """

    symmetries: Tensor
    led_orders: Tensor

    def __init__(
        self, config: TaskConfig, leds: LedArray, frame: tuple[int, int], simulated: bool
    ) -> None:
        super().__init__()
        limits, self.tolerance, self.frame = config.augment, config.tolerance, frame
        self.shift = 0.0 if simulated else limits.shift
        symmetries = [(0, 0, 0)] if simulated else _symmetries(limits, frame)
        orders = [np.arange(len(leds)), *(_led_order(leds, *x) for x in symmetries[1:])]
        # (S, 3): whether to transpose, then to reverse the rows and the columns
        self.register_buffer("symmetries", torch.tensor(symmetries).bool(), persistent=False)
        self.register_buffer("led_orders", torch.tensor(np.array(orders)), persistent=False)

    def forward(self, count: int, generator: torch.Generator | None) -> Variation:
        limits, device = self.tolerance, self.led_orders.device

        def uniform(columns: int) -> Tensor:
            return torch.rand(count, columns, generator=generator, device=device) * 2 - 1

        brightness = None
        if limits.gain or limits.led_brightness:
            each = 1 + limits.led_brightness * uniform(self.led_orders.shape[1])
            brightness = (1 + limits.gain * uniform(1)) * each
        if len(self.symmetries) == 1 and not self.shift:
            return Variation(brightness)
        chosen = torch.randint(len(self.symmetries), (count,), generator=generator, device=device)
        transposed, *reversals = self.symmetries[chosen].T[:, :, None]
        sources = []
        for side, is_reversed in zip(self.frame, reversals, strict=True):
            places = torch.arange(side, device=device)
            shift = (uniform(1) * self.shift * side).round().long()
            sources.append(
                (torch.where(is_reversed, places.flip(0), places) + shift).clamp(0, side - 1)
            )
        rows, columns, width = sources[0][:, :, None], sources[1][:, None], self.frame[1]
        pixels = torch.where(transposed[:, None], columns * width + rows, rows * width + columns)
        return Variation(brightness, self.led_orders[chosen], pixels.flatten(1))


def _symmetries(limits: AugmentConfig, frame: tuple[int, int]) -> list[tuple[int, int, int]]:
    """The first is the identity."""
    for name in ("zoom", "shear", "led_shift_mm", "defocus_um"):
        if getattr(limits, name):
            raise UserError(f"augment.{name} needs simulated optics. Set it to 0 for stacks.")
    if limits.rotation not in (0, 180):
        raise UserError("Measured stacks turn only by quarters. Set augment.rotation to 0 or 180.")
    quarter_turns = limits.rotation > 0 and frame[0] == frame[1]
    return [
        (transpose, rows, columns)
        for transpose, rows, columns in itertools.product(range(1 + quarter_turns), (0, 1), (0, 1))
        if limits.flips or (transpose + rows + columns) % 2 == 0
        if limits.flips or limits.rotation or not rows
    ]


def _led_order(leds: LedArray, transpose: int, rows: int, columns: int) -> np.ndarray:
    matrix = np.diag([(-1) ** columns, (-1) ** rows]) @ np.roll(np.eye(2), transpose, axis=0)
    if (order := leds.permutation(matrix)) is None:
        raise UserError(
            "Flipping or turning a measured stack moves its LEDs, so it needs a leds.layout that "
            "is symmetric about the axis. Set augment.flips to false and augment.rotation to 0."
        )
    return order
