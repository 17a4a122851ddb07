"""`activeimg check`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from activeimg.hardware.conformance import check_instrument
from activeimg.hardware.led_drive import lamp_levels
from activeimg.hardware.opening import opened
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.scope import Scope, load_scope


def check(
    *,
    scope: Scope | None = None,
    instrument: Instrument | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Check that an instrument behaves as `acquire` needs. It switches the light on.

    It lights `leds.lamp`, or else the LED nearest the axis or, if that is not known, all. Returns
    `passed`, the checks made, or raises `DeviceError` at the first that fails.
    """
    with opened(load_scope(scope or {}, overrides), None, instrument) as scope_in_use:
        guard = scope_in_use.guard
        lighting, lamp = guard.description.lighting, guard.scope.leds.lamp
        if lamp is not None:
            lights = np.flatnonzero(lamp_levels(lighting, lamp))
        elif lighting.sines is not None and np.ndim(lighting.sines) == 2:
            lights = np.linalg.norm(lighting.sines, axis=1).argsort()[:1]
        else:
            lights = np.arange(lighting.count)
        return {"passed": list(check_instrument(guard, lights))}
