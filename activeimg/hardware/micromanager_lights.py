"""The light sources of a Micro-Manager core: an SLM as an LED array, or a shutter as a lamp."""

import math
import re
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.function_lights import checked_levels
from activeimg.hardware.protocol import COLOURS_NM, Lighting

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

# Mirror arrays, whose pixels are on or off, and each one's value for on. The core cannot tell.
ON_VALUES = {"MightexPolygon1000": 255, "Mosaic3": 1}
NO_TIMER = re.compile("unsupported|not ?(yet )?(implemented|supported)", re.IGNORECASE)


def set_shutter(core: "CMMCorePlus", label: str, is_open: bool) -> None:
    core.setShutterOpen(label, is_open)
    core.waitForDevice(label)
    if core.getShutterOpen(label) != is_open:
        raise DeviceError(f"The shutter {label!r} did not {'open' if is_open else 'shut'}.")


def shut_all(core: "CMMCorePlus", labels: list[str]) -> None:
    """One that fails does not stop the others from shutting."""
    with ExitStack() as stack:
        for label in labels:
            stack.callback(set_shutter, core, label, False)


class ShutterLamp:
    """One light with two levels."""

    def __init__(self, core: "CMMCorePlus", label: str) -> None:
        self._core, self._label = core, label

    def describe(self) -> Lighting:
        return Lighting()

    def light(self, levels: np.ndarray) -> None:
        set_shutter(self._core, self._label, bool(checked_levels(levels, Lighting())[0]))

    def dark(self) -> None:
        set_shutter(self._core, self._label, False)

    def close(self) -> None:
        """The shutter belongs to the core."""


class SlmLights:
    """A light for each pixel, row by row. A colour SLM has all red first, then green, then blue.

    The SLM is blank once this is constructed.
    """

    def __init__(
        self,
        core: "CMMCorePlus",
        label: str,
        levels: int | None = None,
        on_value: int | None = None,
    ) -> None:
        self._core, self._label = core, label
        self._exposure_ms: float | None = None
        self._held_ms = math.inf
        self._shown_at: float | None = None
        self._is_python = hasattr(core, "isPyDevice") and core.isPyDevice(label)
        self._colours = 1 if core.getSLMNumberOfComponents(label) == 1 else 3
        self._size = core.getSLMHeight(label), core.getSLMWidth(label)
        # The core takes only bytes for a compiled adapter.
        size = core.getSLMBytesPerPixel(label) if self._is_python else 1
        self._dtype = np.uint8 if size == 1 else np.uint16
        self.dark()
        held = self._read_back()
        most = 2 if held is not None and held.dtype == bool else 256 ** min(size, 2)
        on_value = on_value or (
            ON_VALUES.get(core.getDeviceName(label)) if levels in (None, 2) else None
        )
        levels = levels or (2 if on_value else None)
        is_integer = size <= 2 and (held is None or held.dtype.kind in "bu")
        if levels is None and not is_integer:
            raise UserError(
                f"The pixel type of the SLM {label!r} does not give its levels. Set "
                "micro_manager.slm_levels, and it will be sent the whole numbers below that."
            )
        if levels is not None and levels > most:
            raise UserError(
                f"micro_manager.slm_levels is {levels}, but the pixels of the SLM {label!r} hold "
                f"{most} values. Lower it."
            )
        if on_value is not None and (levels != 2 or on_value >= most):
            raise UserError(
                f"micro_manager.slm_on_value is for an SLM of two levels, and must be below {most} "
                f"for {label!r}. Correct it, or micro_manager.slm_levels."
            )
        self._step = (on_value or (most - 1 if is_integer else 1)) if levels == 2 else 1
        count = self._colours * self._size[0] * self._size[1]
        wavelengths_nm = tuple(COLOURS_NM.values()) if self._colours == 3 else None
        self._lighting = Lighting(count, levels or most, self._colours, None, wavelengths_nm)

    def describe(self) -> Lighting:
        return self._lighting

    def light(self, levels: np.ndarray) -> None:
        pixels = self._step * checked_levels(levels, self._lighting)
        self._shown_at = time.monotonic()
        self._show(pixels.reshape(self._colours, *self._size))

    def hold_patterns(self, exposure_ms: float, undo: ExitStack) -> None:
        """Many SLMs go dark by themselves once their own exposure has passed."""
        core, label = self._core, self._label
        try:
            before_ms = core.getSLMExposure(label)
            core.setSLMExposure(label, exposure_ms)
        except Exception as error:
            if NO_TIMER.search(repr(error)):
                return
            raise UserError(
                f"The SLM {label!r} refused to hold a pattern for {exposure_ms:g} ms ({error}). "
                "Lower micro_manager.slm_exposure_ms, or set it to null if the SLM has no timer."
            ) from error
        undo.callback(core.setSLMExposure, label, before_ms)
        self._exposure_ms, self._held_ms = exposure_ms, core.getSLMExposure(label) or math.inf

    def check_held_for(self, exposure_ms: float) -> None:
        if self._shown_at is None:
            return
        needed_ms = 1000 * (time.monotonic() - self._shown_at) + exposure_ms
        if needed_ms > self._held_ms:
            raise UserError(
                f"The SLM {self._label!r} holds a pattern for {self._held_ms:g} ms, but this "
                f"exposure needs {needed_ms:.0f}. Use more light or, if the SLM allows it, raise "
                "micro_manager.slm_exposure_ms. Set that to null if it has no timer."
            )

    def dark(self) -> None:
        self._shown_at = None
        self._show(np.zeros((self._colours, *self._size), self._dtype))

    def close(self) -> None:
        """The SLM belongs to the core."""

    def _show(self, planes: np.ndarray) -> None:
        """`planes` is (colours, height, width)."""
        image = planes[0] if self._colours == 1 else np.moveaxis(planes, 0, -1)
        # A copy, because a Python device is handed the very array and may keep or change it.
        self._core.setSLMImage(self._label, np.array(image, self._dtype, order="C"))
        held = self._read_back()
        if held is not None and not np.array_equal(held, image):
            raise DeviceError(f"The SLM {self._label!r} does not hold the image that it was sent.")
        if self._exposure_ms is not None and image.any():  # another user of the core may change it
            self._core.setSLMExposure(self._label, self._exposure_ms)
        self._core.displaySLMImage(self._label)
        self._core.waitForDevice(self._label)

    def _read_back(self) -> np.ndarray | None:
        """The loaded image, which only some Python devices can give."""
        if not (self._is_python and hasattr(self._core, "getSLMImage")):
            return None
        try:
            return np.asarray(self._core.getSLMImage(self._label))
        except NotImplementedError:
            return None
