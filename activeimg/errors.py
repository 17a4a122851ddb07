"""The errors that a user can act on."""


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the fix."""


class DivergenceError(UserError):
    """Training produced a loss or a weight that is not finite."""


class UnlitPatternError(UserError):
    """An LED array has no LEDs for a classical pattern, such as none in the dark field."""


class WorkerError(RuntimeError):
    """A process that was helping to train has failed."""


class DeviceError(RuntimeError):
    """An instrument failed, or did not answer in time."""


class LightMayBeOnError(DeviceError):
    """Switching the light off could not be confirmed."""


class UnreadableError(Exception):
    """A specimen on an instrument gets no answer. The message says why."""
