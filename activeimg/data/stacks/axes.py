"""Tell which axis of an array is which, or name the option that would."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from activeimg.data.specimens import Preprocessing
from activeimg.data.stack_config import StackConfig
from activeimg.data.stacks.blanks import DUKE_BLANK_FRAMES, DUKE_SHAPE
from activeimg.errors import UserError

FLAT_PIXELS = 784  # Fourier-MNIST's 28×28 frames
ROLES = ("led", "specimen", "colour")


@dataclass(frozen=True)
class Axes:
    """One way to read an array of this shape."""

    shape: tuple[int, ...]
    pixels: tuple[int, ...]
    """The axes of rows and columns, or the one axis of a flattened square frame."""
    led: int
    specimen: int | None = None
    colour: int | None = None

    @property
    def stack_shape(self) -> tuple[int, int, int, int]:
        """(frames, colours, H, W)."""
        sides = [self.shape[axis] for axis in self.pixels]
        height, width = sides if len(sides) == 2 else [math.isqrt(sides[0])] * 2
        return self.shape[self.led], 1 if self.colour is None else 3, height, width

    @property
    def specimens(self) -> int | None:
        """The length of the specimen axis, if there is one."""
        return None if self.specimen is None else self.shape[self.specimen]

    def stacks(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """Each (frames, colours, H, W) stack of the array, or of a run of its specimens."""
        order = [a for a in (self.specimen, self.led, self.colour, *self.pixels) if a is not None]
        arranged = block.transpose(order)
        for stack in [arranged] if self.specimen is None else arranged:
            yield stack.reshape(self.stack_shape)


@dataclass(frozen=True)
class Expectation:
    """What is known of the stacks before a file is opened."""

    config: StackConfig
    trained: Preprocessing | None

    def fits_frames(self, frames: int) -> bool:
        """Whether a stack of this many frames has the LEDs that are expected."""
        if self.trained is not None:
            return frames == self.trained.stored_frames
        blank = self.config.blank_frames
        if blank is None:
            blank = DUKE_BLANK_FRAMES if frames == DUKE_SHAPE[2] else ()
        chosen = range(frames) if self.config.frames is None else self.config.frames
        could_be_kept = len(chosen) - sum(frame in chosen for frame in blank)
        return self.config.leds in (frames, could_be_kept) and all(
            frame < frames for frame in self.config.frames or ()
        )


def choose_axes(
    shape: tuple[int, ...],
    name: str,
    expected: Expectation,
    labels: int | None = None,
    pixels: tuple[int, ...] | None = None,
) -> Axes:
    """The one reading that fits. `labels` counts the specimens; `pixels` are known frame axes."""

    def fits(axes: Axes) -> bool:
        return expected.fits_frames(axes.shape[axes.led])

    config, trained = expected.config, expected.trained
    described = f"{name} holds an array of shape {'×'.join(map(str, shape))}"
    possible = [axes for axes in _readings(shape) if pixels in (None, axes.pixels)]
    readings = [axes for axes in possible if _obeys(axes, config)]
    if trained is not None and not any(map(fits, readings)):
        # The options describe the training files, and new ones may be laid out otherwise.
        config = StackConfig()
        readings = [axes for axes in possible if _obeys(axes, config)]
    if labels is not None and readings:
        readings = [axes for axes in readings if axes.specimens == labels]
        if not readings:
            raise UserError(
                f"{described}, which is not a stack for each of its {labels} labels. "
                "Give one label for each specimen, or check data.stacks.specimen_axis."
            )
    if not readings:
        options = [f"data.stacks.{r}_axis" for r in ROLES if _option(config, r) is not None]
        raise UserError(
            f"{described}, which does not fit {' and '.join(options)}. Axes count from 0."
            if options
            else f"{described}. A stack has rows, columns and two or more LEDs, and may have "
            "specimens and three colours."
        )

    # From the strongest evidence to the weakest. One that no reading meets decides nothing.
    clues: list[Callable[[Axes], bool]] = [
        lambda a: trained is not None and a.stack_shape == trained.stored_shape,
        _is_duke,
        lambda a: config.led_axis is None or len(a.pixels) == 2,
        lambda a: a.pixels[-1] - a.pixels[0] <= 1 or (len(shape) == 3 and fits(a)),
        lambda a: len(a.pixels) == 2 and shape[a.pixels[0]] == shape[a.pixels[1]],
        fits,
        lambda a: trained is not None and a.stack_shape[1] == trained.colours,
    ]
    for clue in clues:
        readings = [axes for axes in readings if clue(axes)] or readings
    if len(readings) > 1:
        raise UserError(f"{described}, {_doubt(readings, expected)}")
    return readings[0]


def _readings(shape: tuple[int, ...]) -> Iterator[Axes]:
    if not 3 <= len(shape) <= 5:
        return
    for pixels in combinations(range(len(shape)), 2):
        rest = [axis for axis in range(len(shape)) if axis not in pixels]
        for led, *others in permutations(rest):
            if len(others) < 2:
                yield Axes(shape, pixels, led, specimen=others[0] if others else None)
            if others and shape[others[-1]] == 3:
                yield Axes(shape, pixels, led, others[0] if others[1:] else None, others[-1])
    if len(shape) == 3:
        for flat, led, specimen in permutations(range(3)):
            if math.isqrt(shape[flat]) ** 2 == shape[flat]:
                yield Axes(shape, (flat,), led, specimen)


def _option(config: StackConfig, role: str) -> int | None:
    return getattr(config, f"{role}_axis")


def _obeys(axes: Axes, config: StackConfig) -> bool:
    """Whether the reading follows the options, and is a usual one where they are silent."""
    rank = len(axes.shape)
    for role in ROLES:
        given, axis = _option(config, role), getattr(axes, role)
        if given is not None and (axis is None or given not in (axis, axis - rank)):
            return False
    if len(axes.pixels) == 1 and axes.shape[axes.pixels[0]] != FLAT_PIXELS:
        return config.led_axis is not None and config.specimen_axis is not None
    if axes.colour is not None and config.colour_axis is None:
        follows_frame = axes.colour == axes.pixels[1] + 1
        if not follows_frame and not axes.led + 1 == axes.colour == axes.pixels[0] - 1:
            return False
    return config.led_axis is not None or min(axes.shape[axes.led], *axes.stack_shape[2:]) != 1


def _is_duke(axes: Axes) -> bool:
    first = axes.pixels[0]
    in_order = (*axes.pixels, axes.led) == (first, first + 1, first + 2)
    return in_order and axes.shape[first : first + 3] == DUKE_SHAPE and axes.colour is None


def _doubt(readings: list[Axes], expected: Expectation) -> str:
    shape = readings[0].shape
    led_axes = sorted({axes.led for axes in readings})
    if len(led_axes) == 1:
        options = [r for r in ROLES[1:] if len({getattr(axes, r) for axes in readings}) > 1]
        if len(shape) == 3:
            options.append("led")  # on its own, this says that the frames are not flattened
        advice = " or ".join(f"data.stacks.{role}_axis" for role in options)
        return f"and its LEDs are on axis {led_axes[0]}, but the others are unclear. Set {advice}."
    choices = " or ".join(f"{axis} ({shape[axis]} frames)" for axis in led_axes)
    count = expected.trained.stored_frames if expected.trained else expected.config.leds
    unmet = count is not None and not any(expected.fits_frames(shape[a]) for a in led_axes)
    return (
        f"and its LED axis is unclear{f': none has the {count} frames expected' if unmet else ''}. "
        f"Set data.stacks.led_axis to {choices}."
    )
