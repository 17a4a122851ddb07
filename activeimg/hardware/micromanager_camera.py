"""A Micro-Manager camera: its exposure, binning and region of interest."""

import math
import re
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import MicroManagerOptions
from activeimg.hardware.micromanager_core import device_label
from activeimg.hardware.protocol import Region

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

# Cameras round an exposure to their line time.
EXPOSURE_TOLERANCE = 0.05  # as a share, since any error is one in the dose

Roi = tuple[int, ...]  # left, top, width and height, in binned pixels


class Camera:
    """Sets only what differs, and believes only what it reads back."""

    def __init__(self, core: "CMMCorePlus", options: MicroManagerOptions, undo: ExitStack) -> None:
        self._core, self._hardware_roi = core, options.hardware_roi
        self._label = device_label(core, "Camera", "camera", options.camera, core.getCameraDevice())
        if not self._label:
            raise UserError("Micro-Manager has no current camera. Set micro_manager.camera.")
        if self._label != core.getCameraDevice():
            undo.callback(core.setCameraDevice, core.getCameraDevice())
            core.setCameraDevice("")  # or a Python camera would stay ahead of a compiled one
            core.setCameraDevice(self._label)
            undo.callback(core.setCameraDevice, "")
        self.channels = 1 if core.getNumberOfComponents() == 1 else 3
        if core.getNumberOfCameraChannels() > 1:
            raise UserError(f"{self._label!r} joins several cameras. Set micro_manager.camera.")
        if self.channels == 1 and core.getBytesPerPixel() > 2:
            raise UserError(
                f"The camera {self._label!r} gives 32-bit pixels, which are not counts. Set its "
                "pixel type to 8 or 16 bits."
            )
        self._binning_values = self._read_binning_values()
        self.binnings = tuple(sorted(self._binning_values)) or (1,)
        # The last request of each kind, and what the camera made of it.
        self._exposure: tuple[float, float] | None = None
        self._roi: tuple[Roi, Roi] | None = None

        undo.callback(core.setExposure, core.getExposure())
        undo.callback(self._restore_roi, self._read_roi())
        if self._binning_values:
            undo.callback(self._set_binning, core.getProperty(self._label, "Binning"))
            self._set_binning(self._binning_values[1])
        core.clearROI()
        self.frame = core.getImageHeight(), core.getImageWidth()
        self.bit_depth = options.bit_depth or core.getImageBitDepth()
        self.pixel_um = core.getPixelSizeUm() or None

    def snap(self, region: Region, exposure_ms: float) -> np.ndarray:
        self._check(region, exposure_ms)
        # Python integers, because the core refuses NumPy's.
        top, left, height, width = (int(side // region.binning) for side in region[:4])
        if self._binning_values:  # first, because it rescales the region of interest
            self._set_binning(self._binning_values[region.binning])
        roi = self._cover((left, top, width, height))
        self._set_exposure(float(exposure_ms))
        self._core.snapImage()
        frame = self._core.getImage()
        expected = (roi[3], roi[2]) if self.channels == 1 else (roi[3], roi[2], 3)
        if frame.shape != expected or frame.dtype.kind != "u":
            raise DeviceError(
                f"The camera {self._label!r} gave a {frame.dtype} frame of shape {frame.shape}, "
                f"in place of unsigned counts of shape {expected}."
            )
        return np.ascontiguousarray(frame[top - roi[1] :, left - roi[0] :][:height, :width])

    def _check(self, region: Region, exposure_ms: float) -> None:
        """Some adapters accept any region, and return a frame of its size."""
        top, left, height, width, binning = region
        if binning not in self.binnings:
            raise UserError(f"The camera cannot bin by {binning}. It offers {self.binnings}.")
        if any(side % binning for side in region[:4]):
            raise UserError(f"{region} must be made of whole multiples of its binning.")
        rows, columns = self.frame
        if not (0 <= top < top + height <= rows and 0 <= left < left + width <= columns):
            raise UserError(f"{region} is not within the camera's {rows} × {columns} pixels.")
        if not 0 < exposure_ms < math.inf:
            raise UserError(f"The exposure must be above zero and finite, not {exposure_ms} ms.")

    def _read_binning_values(self) -> dict[int, Any]:
        """The `Binning` property's value for each factor. Empty if it is to be left alone."""
        core, key = self._core, (self._label, "Binning")
        if not core.hasProperty(*key) or core.isPropertyReadOnly(*key):
            return {}
        names = list(core.getAllowedPropertyValues(*key))
        if not names and core.hasPropertyLimits(*key):
            low, high = core.getPropertyLowerLimit(*key), core.getPropertyUpperLimit(*key)
            names = [str(factor) for factor in range(max(1, int(low)), int(high) + 1)]
        as_value = type(core.getProperty(*key))  # text, except in a Python device
        squares = (re.fullmatch(r"(\d+)(\s*[xX*]\s*\1)?", name) for name in names)
        values = {int(match[1]): as_value(match[0]) for match in squares if match}
        return values if 1 in values else {}

    def _set_binning(self, value: Any) -> None:
        core, key = self._core, (self._label, "Binning")
        if core.getProperty(*key) != value:
            self._roi = None
            core.clearROI()
            core.setProperty(*key, value)
            core.waitForDevice(self._label)
            if (held := core.getProperty(*key)) != value:
                raise DeviceError(f"The camera was set to the binning {value}, but has {held}.")

    def _read_roi(self) -> Roi:
        return tuple(map(int, self._core.getROI()))

    def _restore_roi(self, roi: Roi) -> None:
        self._core.clearROI()
        if self._read_roi() != roi:
            self._core.setROI(*roi)

    def _cover(self, wanted: Roi) -> Roi:
        """Read out a region that holds `wanted`. Many cameras round to a coarse grid."""
        held = self._read_roi()
        if held == wanted or self._roi == (wanted, held):
            return held
        if self._hardware_roi:
            try:
                self._core.setROI(*wanted)
            except Exception as error:
                raise DeviceError(
                    f"The camera refused the region (x, y, width, height) = {wanted}: {error} "
                    "Set micro_manager.hardware_roi to false to crop whole frames instead."
                ) from error
            held = self._read_roi()
        if not _holds(held, wanted):
            self._core.clearROI()
            if not _holds(held := self._read_roi(), wanted):
                raise DeviceError(f"The camera reads out {held}, which does not hold {wanted}.")
        self._core.waitForDevice(self._label)
        self._roi = wanted, held
        return held

    def _set_exposure(self, wanted_ms: float) -> None:
        held_ms = self._core.getExposure()
        if held_ms == wanted_ms or self._exposure == (wanted_ms, held_ms):
            return
        self._core.setExposure(wanted_ms)
        held_ms = self._core.getExposure()  # an exposure out of range may be ignored silently
        if not math.isclose(held_ms, wanted_ms, rel_tol=EXPOSURE_TOLERANCE):
            raise UserError(
                f"The camera was asked for an exposure of {wanted_ms:g} ms, but has {held_ms:g} "
                "ms. Choose one that it supports."
            )
        self._exposure = wanted_ms, held_ms


def _holds(outer: Roi, inner: Roi) -> bool:
    return all(
        outer[axis] <= inner[axis]
        and inner[axis] + inner[axis + 2] <= outer[axis] + outer[axis + 2]
        for axis in (0, 1)
    )
