"""Opening a Micro-Manager core, and finding its devices."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import MicroManagerConfig

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus


@contextmanager
def device_errors(purpose: str) -> Iterator[None]:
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


def borrow_core(core: "CMMCorePlus") -> "CMMCorePlus":
    if not isinstance(core, _core_class()):
        raise UserError(f"Give a .cfg file or a pymmcore-plus core, not a {type(core).__name__}.")
    if core.getCameraDevice() and core.isSequenceRunning():
        raise UserError("The camera is in live mode. Call core.stopSequenceAcquisition() first.")
    return core


def load_core(config: MicroManagerConfig) -> "CMMCorePlus":
    path = Path(config.config).expanduser()
    if not path.is_file():
        raise UserError(f"There is no file {path}. Set micro_manager.config to your .cfg file.")
    adapters = None if config.adapters is None else Path(config.adapters).expanduser()
    if adapters is not None and not adapters.is_dir():
        raise UserError(f"There is no folder {adapters}. Correct micro_manager.adapters.")
    has_python_devices = bool(re.search(rb"^\s*#py ", path.read_bytes(), re.MULTILINE))
    core = _core_class(has_python_devices)(mm_path=None if adapters is None else str(adapters))

    # A core that still relays events aborts Python at exit, and nothing here listens to them.
    # The method is disabled in CMMCorePlus, whose base is pymmcore's or pymmcore-nano's core.
    super(_core_class(), core).registerCallback(None)
    try:
        core.loadSystemConfiguration(path)
    except Exception as error:
        raise UserError(
            f"Micro-Manager could not load {path}: {error}\nCheck that the devices are on and not "
            "in use, and that the adapters (micro_manager.adapters) are of this core's "
            f"{core.getAPIVersionInfo()}."
        ) from error
    return core


def apply_presets(core: "CMMCorePlus", presets: dict[str, str]) -> None:
    for group, preset in presets.items():
        if not core.isConfigDefined(group, preset):
            known = {g: list(core.getAvailableConfigs(g)) for g in core.getAvailableConfigGroups()}
            raise UserError(
                f"micro_manager.presets names {group}: {preset}, but the .cfg file has {known}."
            )
        core.setConfig(group, preset)
        core.waitForConfig(group, preset)


def device_labels(core: "CMMCorePlus", kind: str) -> list[str]:
    from pymmcore_plus import DeviceType

    return list(core.getLoadedDevicesOfType(DeviceType[kind]))


def device_label(
    core: "CMMCorePlus", kind: str, key: str, chosen: str | None, current: str = ""
) -> str:
    """The device that the setting `key` has `chosen`, or else the `current` one, or ''."""
    if chosen is not None and chosen not in (known := device_labels(core, kind)):
        raise UserError(
            f"micro_manager.{key} names {chosen!r}, but the {kind} devices are {known}. Choose one."
        )
    return current if chosen is None else chosen
