"""A microscope behind Micro-Manager, driven through pymmcore-plus.

The core is called directly. Its acquisition engine carries on after device errors.
"""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import MicroManagerConfig, MicroManagerOptions
from activeimg.hardware.micromanager_lights import ShutterLamp, SlmLights, shut_all
from activeimg.hardware.protocol import Description, Lights, Region

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

# Cameras round an exposure to their line time.
EXPOSURE_TOLERANCE = 0.05  # as a share, since any error is one in the dose

Roi = tuple[int, ...]  # left, top, width and height, in binned pixels


class MicroManager:
    """Implements `Instrument`. Every light is off once this is constructed.

    Args:
        core_or_config: A loaded core, which `close` restores and leaves loaded. Or settings or a
            .cfg file, for a core that `close` unloads.
        lights: The light source. It is closed with this object, or if opening fails. None takes
            the core's SLM, or else its shutter.
        options: How to use the devices of a core or a .cfg file.
    """

    def __init__(
        self,
        core_or_config: "CMMCorePlus | MicroManagerConfig | str | Path",
        lights: Lights | None = None,
        options: MicroManagerOptions | None = None,
    ) -> None:
        self._state_lock = threading.Lock()
        self._is_busy = self._is_closed = False
        self._release_core = ExitStack()
        try:
            with _device_errors("open the devices"):
                try:
                    if lights is not None:
                        lights.dark()
                finally:  # the core's own lights must go off even so
                    self._open(core_or_config, lights, options)
        except BaseException:
            with suppress(Exception), self._release_core:
                if lights is not None:
                    lights.close()
            raise

    def describe(self) -> Description:
        return self._description

    def light(self, levels: np.ndarray) -> None:
        with self._calling("switch the light on"):
            self._lights.light(levels)

    def dark(self) -> None:
        """The core holds this up while a call to the light's own device adapter hangs."""
        if self._is_closed:
            raise DeviceError("The microscope has been closed.")
        with _device_errors("switch the light off"):
            try:
                self._lights.dark()
            finally:
                # They were last seen shut, and asking again could wait on the call that hangs.
                if not self._is_busy:
                    shut_all(self.core, [*filter(self.core.getShutterOpen, self._other_shutters)])

    def snap(self, region: Region, exposure_ms: float) -> np.ndarray:
        with self._calling("snap a frame"):
            if self.core.getAutoShutter():  # another user of the core has switched it back on
                self.core.setAutoShutter(False)
            return self._camera.snap(region, exposure_ms)

    def move(self, x_um: float, y_um: float) -> None:
        if not self._stage:
            raise UserError("Micro-Manager has no XY stage. Name one in micro_manager.xy_stage.")
        target = float(x_um), float(y_um)
        if not all(map(math.isfinite, target)):
            raise UserError(f"A stage position must be finite, not {target}.")
        with self._calling("move the stage"):
            try:
                self.core.setXYPosition(self._stage, *target)
                self.core.waitForDevice(self._stage)
            except BaseException:
                with suppress(Exception):
                    self.core.stop(self._stage)
                raise
            reached = tuple(self.core.getXYPosition(self._stage))
        if not math.dist(reached, target) <= self._stage_tolerance_um:
            raise DeviceError(
                f"The stage was sent to {target} µm and stopped at {reached}. Check its travel, or "
                "raise micro_manager.stage_tolerance_um."
            )

    def close(self) -> None:
        """If a call hangs, the core is released when that call returns."""
        if self._is_closed:
            return
        with _device_errors("release the devices"), ExitStack() as steps:
            steps.callback(self._mark_closed)
            steps.callback(self._lights.close)
            if not self._is_busy:
                self.dark()

    def _mark_closed(self) -> None:
        with self._state_lock:
            self._is_closed, is_idle = True, not self._is_busy
        if is_idle:
            self._release_core.close()

    @contextmanager
    def _calling(self, purpose: str) -> Iterator[None]:
        with self._state_lock:
            if self._is_closed:
                raise DeviceError("The microscope has been closed.")
            if self._is_busy:
                raise DeviceError(f"Cannot {purpose}: an earlier call has not returned.")
            self._is_busy = True
        with _device_errors(purpose):
            try:
                yield
            finally:
                with self._state_lock:
                    self._is_busy, was_closed = False, self._is_closed
                if was_closed:
                    with self._release_core, suppress(Exception):
                        self._lights.dark()  # this call may just have switched it on

    def _open(
        self,
        source: "CMMCorePlus | MicroManagerConfig | str | Path",
        lights: Lights | None,
        options: MicroManagerOptions | None,
    ) -> None:
        options = options or MicroManagerOptions()
        if isinstance(source, str | Path):
            source = MicroManagerConfig(**{**options.model_dump(), "config": str(source)})
        elif isinstance(source, MicroManagerConfig) and options.model_fields_set:
            raise UserError("Put the options in the MicroManagerConfig, which has all their keys.")
        if isinstance(source, MicroManagerConfig):
            core, options = _load(source), source
            self._release_core.callback(core.unloadAllDevices)
        else:
            core = _borrow(source)
            self._release_core.callback(core.setAutoShutter, core.getAutoShutter())
        self.core = core
        core.setAutoShutter(False)
        try:
            if isinstance(options, MicroManagerConfig):
                _apply_presets(core, options.presets)
        finally:
            self._open_lights(lights, options)
        self._stage = _label(core, "XYStage", "xy_stage", options.xy_stage, core.getXYStageDevice())
        self._stage_tolerance_um = options.stage_tolerance_um
        self._camera = camera = _Camera(core, options, self._release_core)
        self._description = Description(
            frame=camera.frame,
            bit_depth=camera.bit_depth,
            lighting=self._lights.describe(),
            channels=camera.channels,
            binnings=camera.binnings,
            pixel_um=camera.pixel_um,
            has_stage=bool(self._stage),
        )

    def _open_lights(self, lights: Lights | None, options: MicroManagerOptions) -> None:
        """Darken all that the core has before any setting can be refused."""
        core = self.core
        shutters = [s for s in _labels(core, "Shutter") if s not in options.ignore_shutters]
        with ExitStack() as darkening:
            darkening.callback(shut_all, core, shutters)
            for label in _labels(core, "SLM"):
                if label in (core.getSLMDevice(), options.slm):
                    darkening.callback(SlmLights, core, label, levels=2)  # opening blanks it
        for label in options.ignore_shutters:
            _label(core, "Shutter", "ignore_shutters", label)
        slm = _label(core, "SLM", "slm", options.slm, core.getSLMDevice())
        lamp = _label(core, "Shutter", "shutter", options.shutter, core.getShutterDevice())
        if sum(choice is not None for choice in (lights, options.slm, options.shutter)) > 1:
            raise UserError(
                "Choose one light source: micro_manager.slm, micro_manager.shutter, or an LED "
                "array beside Micro-Manager."
            )
        if lights is None and slm and options.shutter is None:
            lights = SlmLights(core, slm, options.slm_levels)
        elif lights is None and lamp in shutters:
            lights = ShutterLamp(core, lamp)
            shutters.remove(lamp)
        elif lights is None:
            raise UserError(
                "Micro-Manager has no current SLM or shutter, so the light could not be switched "
                "off. Set micro_manager.slm or micro_manager.shutter, or add an LED array."
            )
        self._lights, self._other_shutters = lights, shutters


class _Camera:
    """Sets only what differs, and believes only what it reads back."""

    def __init__(self, core: "CMMCorePlus", options: MicroManagerOptions, undo: ExitStack) -> None:
        self._core, self._hardware_roi = core, options.hardware_roi
        self._label = _label(core, "Camera", "camera", options.camera, core.getCameraDevice())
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


@contextmanager
def _device_errors(purpose: str) -> Iterator[None]:
    """The core raises many built-in types, and passes on whatever a Python device raises."""
    try:
        yield
    except (DeviceError, UserError):
        raise
    except Exception as error:
        raise DeviceError(f"Micro-Manager could not {purpose}: {error}") from error


def _core_class(python_devices: bool = False) -> "type[CMMCorePlus]":
    root_level = logging.root.level
    try:
        from pymmcore_plus import CMMCorePlus
    except ImportError as error:
        raise UserError(
            'Micro-Manager needs pymmcore-plus: pip install "activeimg[hardware]"'
        ) from error
    logging.root.setLevel(root_level)  # the import turns on every library's debug messages
    if not python_devices:
        return CMMCorePlus
    from pymmcore_plus.experimental.unicore import UniMMCore

    return UniMMCore


def _borrow(core: "CMMCorePlus") -> "CMMCorePlus":
    if not isinstance(core, _core_class()):
        raise UserError(f"Give a .cfg file or a pymmcore-plus core, not a {type(core).__name__}.")
    if core.getCameraDevice() and core.isSequenceRunning():
        raise UserError("The camera is in live mode. Call core.stopSequenceAcquisition() first.")
    return core


def _load(config: MicroManagerConfig) -> "CMMCorePlus":
    path = Path(config.config).expanduser()
    if not path.is_file():
        raise UserError(f"There is no file {path}. Set micro_manager.config to your .cfg file.")
    adapters = None if config.adapters is None else Path(config.adapters).expanduser()
    if adapters is not None and not adapters.is_dir():
        raise UserError(f"There is no folder {adapters}. Correct micro_manager.adapters.")
    has_python_devices = bool(re.search(rb"^\s*#py ", path.read_bytes(), re.MULTILINE))
    core = _core_class(has_python_devices)(mm_path=None if adapters is None else str(adapters))

    from pymmcore import CMMCore

    # A core that still relays events aborts Python at exit, and nothing here listens to them.
    CMMCore.registerCallback(core, None)
    try:
        core.loadSystemConfiguration(path)
    except Exception as error:
        raise UserError(
            f"Micro-Manager could not load {path}: {error}\nCheck that the devices are on and not "
            "in use, and that the adapters (micro_manager.adapters) are of this core's "
            f"{core.getAPIVersionInfo()}."
        ) from error
    return core


def _apply_presets(core: "CMMCorePlus", presets: dict[str, str]) -> None:
    for group, preset in presets.items():
        if not core.isConfigDefined(group, preset):
            known = {g: list(core.getAvailableConfigs(g)) for g in core.getAvailableConfigGroups()}
            raise UserError(
                f"micro_manager.presets names {group}: {preset}, but the .cfg file has {known}."
            )
        core.setConfig(group, preset)
        core.waitForConfig(group, preset)


def _labels(core: "CMMCorePlus", kind: str) -> list[str]:
    from pymmcore_plus import DeviceType

    return list(core.getLoadedDevicesOfType(DeviceType[kind]))


def _label(core: "CMMCorePlus", kind: str, key: str, chosen: str | None, current: str = "") -> str:
    """The device that the setting `key` has `chosen`, or else the `current` one, or ''."""
    if chosen is not None and chosen not in (known := _labels(core, kind)):
        raise UserError(
            f"micro_manager.{key} names {chosen!r}, but the {kind} devices are {known}. Choose one."
        )
    return current if chosen is None else chosen
