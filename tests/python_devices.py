"""Any `Instrument`, presented as the Python devices of a Micro-Manager core."""

import logging
import os
from contextlib import contextmanager

import numpy as np
import pytest

from activeimg.hardware.driver_settings import MicroManagerOptions
from activeimg.hardware.protocol import Region

# Importing pymmcore-plus would open a log in the home folder, and it raises the root log level.
os.environ["PYTEST_RUNNING"] = "1"
_root_level = logging.root.level
unicore = pytest.importorskip("pymmcore_plus.experimental.unicore")
CMMCorePlus = pytest.importorskip("pymmcore_plus").CMMCorePlus
logging.root.setLevel(_root_level)


class Camera(unicore.SimpleCameraDevice):
    """Snaps the instrument's whole frame, which the base class crops."""

    def __init__(self, instrument):
        self.instrument, self.about = instrument, instrument.describe()
        self.exposure_ms, self.binning = 10.0, 1
        super().__init__()
        self.set_property_allowed_values("Binning", self.about.binnings)

    def sensor_shape(self):
        size = tuple(side // self.binning for side in self.about.frame)
        return size if self.about.channels == 1 else (*size, 3)

    def dtype(self):
        return np.uint8 if self.about.bit_depth <= 8 else np.uint16

    def get_exposure(self):
        return self.exposure_ms

    def set_exposure(self, exposure):
        self.exposure_ms = exposure

    def get_binning(self):
        return self.binning

    def set_binning(self, binning):
        self.binning = int(binning)
        self.clear_roi()

    def snap(self, buffer):
        height, width = (side * self.binning for side in buffer.shape[:2])
        region = Region(0, 0, height, width, self.binning)
        buffer[:] = self.instrument.snap(region, self.exposure_ms)
        return {}


class Slm(unicore.SLMDevice):
    """Square if the number of positions allows it, or else one row."""

    def __init__(self, instrument):
        super().__init__()
        self.instrument, self.lighting = instrument, instrument.describe().lighting
        self.pixels = np.zeros(self.shape(), self.dtype())
        self.exposure_ms = 0.0

    def shape(self):
        if self.lighting.colours == 3:
            positions, colours = self.lighting.count // 3, (3,)
        else:
            positions, colours = self.lighting.count, ()
        side = round(positions**0.5)
        return (side, side, *colours) if side**2 == positions else (1, positions, *colours)

    def dtype(self):
        return np.uint8 if self.lighting.levels <= 256 else np.uint16

    def set_image(self, pixels):
        self.pixels = pixels

    def get_image(self):
        return self.pixels

    def display_image(self):
        planes = self.pixels if self.pixels.ndim == 2 else np.moveaxis(self.pixels, -1, 0)
        if planes.any():
            levels = planes > 0 if self.lighting.levels == 2 else planes
            self.instrument.light(levels.reshape(-1).astype(np.int64))
        else:
            self.instrument.dark()

    def get_exposure(self):
        return self.exposure_ms

    def set_exposure(self, interval_ms):
        self.exposure_ms = interval_ms


class Shutter(unicore.ShutterDevice):
    def __init__(self, instrument):
        super().__init__()
        self.instrument, self.is_open = instrument, False

    def get_open(self):
        return self.is_open

    def set_open(self, open):
        if open:
            self.instrument.light(np.ones(1, np.int64))
        else:
            self.instrument.dark()
        self.is_open = open


class Stage(unicore.XYStageDevice):
    def __init__(self, instrument):
        super().__init__()
        self.instrument, self.position_um, self.origin_um = instrument, (0.0, 0.0), [0.0, 0.0]
        self.stops = 0

    def set_position_um(self, x, y):
        target = x + self.origin_um[0], y + self.origin_um[1]
        self.instrument.move(*target)
        self.position_um = target

    def get_position_um(self):
        return self.position_um[0] - self.origin_um[0], self.position_um[1] - self.origin_um[1]

    def home(self):
        self.set_position_um(0.0, 0.0)

    def stop(self):
        self.stops += 1

    def set_origin_x(self):
        self.origin_um[0] = self.position_um[0]

    def set_origin_y(self):
        self.origin_um[1] = self.position_um[1]


def options_for(instrument):
    """What Python devices cannot report: a bit depth, and levels short of their pixel type's."""
    about = instrument.describe()
    return MicroManagerOptions(bit_depth=about.bit_depth, slm_levels=about.lighting.levels)


@contextmanager
def core_for(instrument, **replacements):
    """A core with the devices Camera, SLM or Shutter (for a plain lamp), and XY.

    A keyword with one of those labels gives the device to load instead, or None for none.
    The instrument is not closed, and its light is left as it is, for a test to look at.
    """
    about = instrument.describe()
    is_lamp = (about.lighting.count, about.lighting.levels) == (1, 2)
    devices = {
        "Camera": Camera(instrument),
        "SLM": None if is_lamp else Slm(instrument),
        "Shutter": Shutter(instrument) if is_lamp else None,
        "XY": Stage(instrument) if about.has_stage else None,
        **replacements,
    }
    core = unicore.UniMMCore()
    super(CMMCorePlus, core).registerCallback(None)  # or Python aborts at exit
    roles = {
        "Camera": core.setCameraDevice,
        "SLM": core.setSLMDevice,
        "Shutter": core.setShutterDevice,
        "XY": core.setXYStageDevice,
    }
    try:
        for label, device in devices.items():
            if device is not None:
                core.loadPyDevice(label, device)
                core.initializeDevice(label)
                roles[label](label)
        if about.pixel_um is not None:
            core.definePixelSizeConfig("Only")
            core.setPixelSizeUm("Only", about.pixel_um)
        yield core
    finally:
        core.unloadAllDevices()
