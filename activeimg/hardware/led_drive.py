"""From a pattern and a dose to an instrument's levels and exposure time."""

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.dimming import whole_levels
from activeimg.hardware.guard import Light
from activeimg.hardware.protocol import Lighting


class LedDrive:
    """Sends each LED its share of a dose, however bright that LED is.

    Args:
        lights: (L,), the instrument's light for each of the model's LEDs.
        photons_per_ms: (lighting.count,) that each light sends a model pixel at its top level.
    """

    def __init__(self, lighting: Lighting, lights: np.ndarray, photons_per_ms: np.ndarray) -> None:
        self.lighting, self.lights = lighting, lights
        self.rates = photons_per_ms[lights].astype(float)
        if not (self.rates > 0).all():
            raise UserError(f"The calibration found no light from LED {self.rates.argmin()}.")

    def light(self, weights: np.ndarray, dose: float) -> Light:
        """For (L,) weights that sum to one."""
        top, drive = self.lighting.levels - 1, weights / self.rates
        steps = whole_levels(drive * (top / drive.max()), self.lighting)
        levels = np.zeros(self.lighting.count, dtype=np.int64)
        levels[self.lights] = steps
        photons_per_ms = float(steps @ self.rates) / top
        return Light(levels, dose / photons_per_ms, photons_per_ms)


def lamp_levels(lighting: Lighting, lamp: tuple[int, ...] | None) -> np.ndarray:
    """The levels of a plain exposure."""
    if lamp is None and lighting.count > 1:
        raise UserError(
            f"The instrument has {lighting.count} lights. List those to use in leds.lamp."
        )
    if lamp is not None and max(lamp) >= lighting.count:
        raise UserError(f"leds.lamp names light {max(lamp)} of only {lighting.count}.")
    levels = np.zeros(lighting.count, dtype=np.int64)
    levels[list(lamp or (0,))] = lighting.levels - 1
    return levels
