"""A light source made of the user's own function."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.protocol import Lighting


def checked_levels(levels: ArrayLike, lighting: Lighting) -> np.ndarray:
    """A (count,) int64 copy. Devices wrap or truncate what is out of range, and say nothing."""
    values = np.asarray(levels)
    if values.shape != (lighting.count,) or values.dtype.kind not in "buif":
        raise UserError(
            f"A pattern needs a number for each of {lighting.count} lights, but it has the shape "
            f"{values.shape} and the type {values.dtype}."
        )
    valid = (values >= 0) & (values < lighting.levels) & (values == np.floor(values))
    if not valid.all():
        light = int(valid.argmin())
        raise UserError(
            f"Light {light} was given the level {values[light]}. Levels are whole numbers from 0 "
            f"to {lighting.levels - 1}."
        )
    if lighting.max_total_level is not None and values.sum() > lighting.max_total_level:
        raise UserError(
            f"The pattern's levels add up to {values.sum():.0f}, but the light source's current "
            f"limit allows {lighting.max_total_level}. Dim it, and expose for longer."
        )
    return values.astype(np.int64)


class FunctionLights:
    """Lights that `function` sets from (count,) whole-numbered levels. All zeros means dark.

    The function returns once the light has changed, or raises. If it hangs, it is called with
    zeros from a second thread. The other arguments are those of `Lighting`.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], object],
        count: int,
        levels: int = 256,
        colours: int = 1,
        sines: ArrayLike | None = None,
    ) -> None:
        if not callable(function):
            raise UserError(f"The lights need a function that takes levels, not {function!r}.")
        for name, value, least in (
            ("count", count, 1),
            ("levels", levels, 2),
            ("colours", colours, 1),
        ):
            if not isinstance(value, int | np.integer) or value < least:
                raise UserError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        if count % colours:
            raise UserError(
                f"{count} lights cannot be parted among {colours} colours. Count every colour of "
                "every position as a light."
            )
        if sines is not None:
            sines = np.array(sines, dtype=float)
            if sines.shape != (count // colours, 2) or not (np.hypot(*sines.T) <= 1).all():
                raise UserError(
                    f"sines needs the shape {(count // colours, 2)}: each position's NA in x and "
                    f"y, together at most 1. It has the shape {sines.shape}."
                )
        self._function = function
        self._lighting = Lighting(int(count), int(levels), int(colours), sines)
        self._is_lighting = False
        self._dark_calls = 0

    def describe(self) -> Lighting:
        return self._lighting

    def light(self, levels: np.ndarray) -> None:
        levels = checked_levels(levels, self._lighting)
        dark_calls = self._dark_calls
        self._is_lighting = True
        try:
            self._call(levels)
        finally:
            self._is_lighting = False
            if overtaken := self._dark_calls != dark_calls:
                self.dark()  # the pattern may have landed after the other thread's zeros
        if overtaken:
            raise DeviceError("The lights were switched off before the pattern was shown.")

    def dark(self) -> None:
        self._dark_calls += 1
        may_be_relit = self._is_lighting
        self._call(np.zeros(self._lighting.count, np.int64))
        if may_be_relit:
            raise DeviceError("The light function is still busy with a pattern, and may show it.")

    def close(self) -> None:
        """The function's devices are the user's to release."""

    def _call(self, levels: np.ndarray) -> None:
        try:
            self._function(levels)
        except Exception as error:
            raise DeviceError(f"The light function failed: {error!r}") from error
