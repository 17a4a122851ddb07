"""An instrument as its scope file and calibration describe it, matched to a configuration."""

from dataclasses import dataclass

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.guard import Light, dimmed
from activeimg.hardware.led_drive import LedDrive, lamp_levels
from activeimg.hardware.led_map import match_leds
from activeimg.hardware.pixels import Pixels, Readout, choose_scale
from activeimg.hardware.protocol import Description
from activeimg.hardware.scope import ScopeConfig
from activeimg.optics.geometry import LedArray
from activeimg.tasks.led_layout import planned_array
from activeimg.tasks.settings import TaskConfig


@dataclass(frozen=True)
class Rig:
    description: Description
    scope: ScopeConfig
    calibration: Calibration | None

    @classmethod
    def of(cls, description: Description, scope: ScopeConfig) -> "Rig":
        path = scope.calibration
        return cls(
            description, scope, None if path is None else Calibration.read(path, description)
        )

    def pixels(self, size: tuple[int, int], scale: float, usual_offset: float) -> Pixels:
        camera, offset = self.scope.camera, self.scope.camera.offset
        if offset is None:
            offset = (
                usual_offset if self.calibration is None else float(self.calibration.dark.mean())
            )
        return Pixels(self.description, camera, self.calibration, size, offset, scale)

    def all_leds(self, config: TaskConfig) -> tuple[LedArray, np.ndarray]:
        """A configuration's LEDs and their lights. With no geometry, those of the instrument."""
        lighting, chosen = self.description.lighting, self.scope.leds.map
        leds = planned_array(config, len(chosen) if chosen else lighting.count)
        in_order = np.arange(len(leds)) if len(leds) == lighting.count else None
        return leds, match_leds(config, leds, lighting, self.scope.leds, in_order)


class LedRig:
    """Turns patterns into exposures, and their frames into electrons.

    Args:
        lights: (L,), the instrument's light for each LED.
        size: The model's frame. None takes all of the camera.
    """

    def __init__(
        self, rig: Rig, config: TaskConfig, lights: np.ndarray, size: tuple[int, int] | None
    ) -> None:
        description, settings, camera = rig.description, rig.scope.camera, config.camera
        knows_offset = settings.offset is not None or rig.calibration is not None
        if description.bit_depth != camera.bit_depth and not (
            settings.electrons_per_count and knows_offset
        ):
            raise UserError(
                f"The camera has {description.bit_depth} bits, but the run's has "
                f"{camera.bit_depth}. Give camera.electrons_per_count and camera.offset in the "
                "scope file, or train for this camera."
            )
        scale = choose_scale(description, settings, config.optics.pixel_um)
        size = size or (int(description.frame[0] / scale), int(description.frame[1] / scale))
        self.pixels = rig.pixels(size, scale, camera.offset)
        own_gain = camera.full_well / (2**camera.bit_depth - 1 - camera.offset)
        # A model pixel collects the electrons of scale² camera pixels.
        self.electrons_per_count = (settings.electrons_per_count or own_gain) * scale**2
        if rig.calibration is not None:
            rates = rig.calibration.counts_per_ms * self.electrons_per_count
        elif (stated := rig.scope.leds.photons_per_ms) is not None:
            rates = np.full(description.lighting.count, stated * scale**2)
        else:
            raise UserError(
                "A dose needs the LEDs' brightness. Name a calibration file in the scope file and "
                "run `activeimg calibrate`, or state leds.photons_per_ms."
            )
        self.drive, self.scope = LedDrive(description.lighting, lights, rates), rig.scope

    def finding_light(self, bright_field: np.ndarray, dose: float) -> Light:
        """`leds.lamp` for `camera.exposure_ms`, or else a dose from the bright-field LEDs."""
        lamp = self.scope.leds.lamp
        if lamp is None and not bright_field.any():
            raise UserError("No LED is bright field. List those for the detector in leds.lamp.")
        if lamp is None:
            return self.drive.light(bright_field / bright_field.sum(), dose)
        levels, rate = lamp_levels(self.drive.lighting, lamp), self.drive.rates.mean() * len(lamp)
        light = Light(levels, self.scope.camera.exposure_ms, float(rate))
        return dimmed(light, self.drive.lighting)

    def electrons(self, counts: np.ndarray, readout: Readout) -> np.ndarray:
        """(C, H, W) float32."""
        values = self.pixels.values(counts, readout) - self.pixels.dark_value
        return values * self.electrons_per_count
