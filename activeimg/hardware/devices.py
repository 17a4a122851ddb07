"""Opening the devices that a scope file names."""

from collections.abc import Callable

from activeimg.errors import UserError
from activeimg.hardware.protocol import Instrument, Lights
from activeimg.hardware.scope import ScopeConfig
from activeimg.hardware.user_code import imported

METHODS = ("describe", "light", "dark", "snap", "close")


def opener(scope: ScopeConfig, instrument: Instrument | None) -> Callable[[], Instrument]:
    """A function that opens the scope's devices, or returns the one that the caller opened."""
    if instrument is not None:
        if scope.virtual or scope.micro_manager or scope.instrument:
            raise UserError("An instrument was passed, but the scope names one too. Drop either.")
        return lambda: _with_methods(instrument)
    if scope.instrument is not None:
        factory = imported(scope.instrument)
        return lambda: _with_methods(factory())
    if scope.micro_manager is None:
        raise UserError("The scope names no devices. Add micro_manager, instrument or virtual.")
    return lambda: _open_micro_manager(scope)


def _with_methods(instrument: Instrument) -> Instrument:
    if missing := [name for name in METHODS if not callable(getattr(instrument, name, None))]:
        raise UserError(f"The instrument lacks the methods {', '.join(missing)}.")
    return instrument


def _open_micro_manager(scope: ScopeConfig) -> Instrument:
    from activeimg.hardware.function_lights import FunctionLights
    from activeimg.hardware.illuminate import IlluminateArray
    from activeimg.hardware.micromanager import MicroManager

    assert scope.micro_manager is not None
    lights: Lights | None = None
    if scope.illuminate is not None:
        lights = IlluminateArray(scope.illuminate)
    elif (own := scope.light_function) is not None:
        lights = FunctionLights(imported(own.function), own.count, own.levels, own.colours)
    try:
        return MicroManager(scope.micro_manager, lights)
    except BaseException:
        if lights is not None:
            lights.close()
        raise
