"""The errors that a user can act on."""

import difflib
from collections.abc import Sequence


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


def suggestion(word: str, known: Sequence[str]) -> str:
    """A sentence to append to a message, if a known word is close to a mistyped one."""
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.75)
    return f" Did you mean '{close[0]}'?" if close else ""
