"""A whole instrument. Replace each method's body with calls to your devices."""

import numpy as np

from activeimg.hardware.protocol import Description, Lighting, Region


class OwnScope:
    def __init__(self) -> None:
        self.lamp, self.position = 0, (0.0, 0.0)

    def describe(self) -> Description:
        lighting = Lighting(count=1, levels=2)  # for an LED array, give its LEDs and their levels
        return Description((240, 320), bit_depth=8, lighting=lighting, channels=3, has_stage=True)

    def light(self, levels: np.ndarray) -> None:
        self.lamp = int(levels[0])

    def dark(self) -> None:
        self.lamp = 0  # raise unless the light is certainly off

    def snap(self, region: Region, exposure_ms: float) -> np.ndarray:
        counts = min(2 * self.lamp * exposure_ms, 255)
        return np.full((region.height, region.width, 3), counts, dtype=np.uint8)

    def move(self, x_um: float, y_um: float) -> None:
        self.position = x_um, y_um  # return only once the stage has arrived

    def close(self) -> None:
        pass
