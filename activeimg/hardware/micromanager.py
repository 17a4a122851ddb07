"""A microscope behind Micro-Manager, driven through pymmcore-plus.

The core is called directly. Its acquisition engine carries on after device errors.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import MicroManagerConfig, MicroManagerOptions
from activeimg.hardware.micromanager_camera import Camera
from activeimg.hardware.micromanager_core import (
    apply_presets,
    borrow_core,
    device_errors,
    device_label,
    device_labels,
    load_core,
)
from activeimg.hardware.micromanager_lights import ShutterLamp, SlmLights, shut_all
from activeimg.hardware.protocol import Description, Lights, Region

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus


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
            with device_errors("open the devices"):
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
        with device_errors("switch the light off"):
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
            if isinstance(self._lights, SlmLights):
                self._lights.check_held_for(exposure_ms)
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
        with device_errors("release the devices"), ExitStack() as steps:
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
        with device_errors(purpose):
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
            core, options = load_core(source), source
            self._release_core.callback(core.unloadAllDevices)
        else:
            core = borrow_core(source)
            self._release_core.callback(core.setAutoShutter, core.getAutoShutter())
        self.core = core
        core.setAutoShutter(False)
        try:
            if isinstance(options, MicroManagerConfig):
                apply_presets(core, options.presets)
        finally:
            self._open_lights(lights, options)
        self._stage = device_label(
            core, "XYStage", "xy_stage", options.xy_stage, core.getXYStageDevice()
        )
        self._stage_tolerance_um = options.stage_tolerance_um
        self._camera = camera = Camera(core, options, self._release_core)
        self._description = Description(
            frame=camera.frame,
            bit_depth=camera.bit_depth,
            lighting=self._lights.describe(),
            channels=camera.channels,
            binnings=camera.binnings,
            pixel_um=camera.pixel_um,
            has_stage=bool(self._stage),
            is_demo=core.getDeviceLibrary(core.getCameraDevice()) == "DemoCamera",
        )

    def _open_lights(self, lights: Lights | None, options: MicroManagerOptions) -> None:
        """Darken all that the core has before any setting can be refused."""
        core = self.core
        shutters = [s for s in device_labels(core, "Shutter") if s not in options.ignore_shutters]
        with ExitStack() as darkening:
            darkening.callback(shut_all, core, shutters)
            for label in device_labels(core, "SLM"):
                if label in (core.getSLMDevice(), options.slm):
                    darkening.callback(SlmLights, core, label, levels=2)  # opening blanks it
        for label in options.ignore_shutters:
            device_label(core, "Shutter", "ignore_shutters", label)
        slm = device_label(core, "SLM", "slm", options.slm, core.getSLMDevice())
        lamp = device_label(core, "Shutter", "shutter", options.shutter, core.getShutterDevice())
        if sum(choice is not None for choice in (lights, options.slm, options.shutter)) > 1:
            raise UserError(
                "Choose one light source: micro_manager.slm, micro_manager.shutter, or an LED "
                "array beside Micro-Manager."
            )
        if lights is None and slm and options.shutter is None:
            lights = SlmLights(core, slm, options.slm_levels, options.slm_on_value)
            if options.slm_exposure_ms is not None:
                lights.hold_patterns(options.slm_exposure_ms, self._release_core)
        elif lights is None and lamp in shutters:
            lights = ShutterLamp(core, lamp)
            shutters.remove(lamp)
        elif lights is None:
            raise UserError(
                "Micro-Manager has no current SLM or shutter, so the light could not be switched "
                "off. Set micro_manager.slm or micro_manager.shutter, or add an LED array."
            )
        self._lights, self._other_shutters = lights, shutters
