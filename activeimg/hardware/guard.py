"""The only way to an instrument: it enforces limits and time-outs, and switches the light off."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from activeimg.errors import DeviceError, LightMayBeOnError, UserError
from activeimg.hardware.calls import DeviceThread
from activeimg.hardware.console import before_console_closes
from activeimg.hardware.dimming import whole_levels
from activeimg.hardware.interruptions import Interruptions
from activeimg.hardware.protocol import Description, Instrument, Lighting, Region
from activeimg.hardware.scope import ScopeConfig

DARK_ATTEMPTS = 2
MAY_BE_ON = (
    "THE LIGHT MAY BE ON: the instrument did not confirm that it is off. Switch it off by hand."
)

Position = tuple[float, float]
"""The stage's x and y in µm."""

log = logging.getLogger(__name__)


class Light(NamedTuple):
    """The illumination of one exposure."""

    levels: np.ndarray
    """(lights,) whole numbers. All zero is a dark frame."""
    exposure_ms: float
    photons_per_ms: float = 0.0
    """Sent to the specimen per model pixel. Zero where it is not known."""


@dataclass
class Spent:
    """What an exposure, or a stage position in all, has received."""

    light_ms: float = 0.0
    dose: float = 0.0

    def add(self, other: "Spent") -> None:
        self.light_ms += other.light_ms
        self.dose += other.dose


@dataclass
class Exposure:
    """One frame and how it was taken."""

    light: Light
    region: Region
    counts: np.ndarray
    """(C, rows, columns)."""
    call_ms: dict[str, float]


@contextmanager
def guarded(open_instrument: Callable[[], Instrument], scope: ScopeConfig) -> Iterator["Guard"]:
    """Open an instrument, and leave it dark however the block ends."""
    interruptions, thread = Interruptions(), DeviceThread()
    guard: Guard | None = None

    def abandon() -> None:
        interruptions.terminate()
        if guard is not None:
            guard.abandon()

    with interruptions.installed(), before_console_closes(abandon):
        try:
            with interruptions.held():
                instrument = _open(thread, open_instrument, scope.timing.slow_timeout_s)
                guard = Guard(instrument, scope, thread, interruptions)
            guard.start()
            yield guard
        finally:
            with interruptions.held():
                try:
                    if guard is not None:
                        guard.close()
                finally:
                    thread.stop()


def _open(thread: DeviceThread, opening: Callable[[], Instrument], timeout_s: float) -> Instrument:
    try:
        return thread.submit("opening", opening).result(timeout_s)
    except DeviceError as error:
        raise LightMayBeOnError(f"{error} {MAY_BE_ON}") from error


class Guard:
    """An open instrument.

    Attributes:
        spent: The light that each position has had. None is wherever the stage stood at first.
    """

    description: Description

    def __init__(
        self,
        instrument: Instrument,
        scope: ScopeConfig,
        thread: DeviceThread,
        interruptions: Interruptions,
    ) -> None:
        self._instrument, self._thread = instrument, thread
        self.scope, self.interruptions = scope, interruptions
        self.position: Position | None = None
        self.spent: dict[Position | None, Spent] = defaultdict(Spent)
        self._call_ms: dict[str, float] = {}
        self._is_abandoned = False

    def start(self) -> None:
        self._call("dark")
        self.description = self._call("describe")
        if not isinstance(self.description, Description):
            raise DeviceError(f"describe gave {self.description!r}, not a Description.")

    def check_position(self, position: Position, name: str = "A position") -> None:
        limits = self.scope.limits
        if not self.description.has_stage:
            raise UserError("Stage positions were given, but the instrument has no stage.")
        for axis, value, span in zip("xy", position, (limits.x_um, limits.y_um), strict=True):
            if span is None:
                raise UserError(f"The stage moves only within limits. Set limits.{axis}_um.")
            if not span[0] <= value <= span[1]:
                raise UserError(
                    f"{name} has {axis} = {value:g} µm, outside limits.{axis}_um, {span[0]:g} to "
                    f"{span[1]:g}. Correct one of them."
                )

    def move(self, position: Position | None) -> float:
        """Returns the milliseconds that it took."""
        if position is None or position == self.position:
            return 0.0
        self.check_position(position)
        self._call("move", *position, timeout_s=self.scope.timing.slow_timeout_s)
        self.position = position
        time.sleep(self.scope.timing.stage_settle_ms / 1000)
        return self._call_ms.pop("move")

    def expose(
        self,
        light: Light,
        region: Region,
        keep: Callable[[Spent, Exposure | None], None] | None = None,
    ) -> Exposure:
        """Light, snap and switch off. The exposure's own `light` says if it had to be dimmed.

        Args:
            keep: Is given the light spent and any frame, even after a failure or a signal.
        """
        self._check_levels(light.levels)
        light = dimmed(light, self.description.lighting)
        planned = self._check(light, region)
        self._call_ms, exposure, started = {}, None, time.perf_counter()
        with self.interruptions.held():
            try:
                counts = self._snap_in(light, region)
                exposure = Exposure(light, region, counts, self._call_ms)
                self._call("dark")
            except BaseException:
                self._switch_off()
                raise
            finally:
                # A virtual scope's exposures take no time, and its computing is not light.
                elapsed_ms = 0 if self.scope.virtual else 1000 * (time.perf_counter() - started)
                light_ms = max(planned.light_ms, elapsed_ms) * bool(planned.light_ms)
                spent = Spent(light_ms, light_ms * light.photons_per_ms)
                self.spent[self.position].add(spent)
                if keep is not None:
                    keep(spent, exposure)
        return exposure

    def abandon(self) -> None:
        """From any thread: switch off for good, without waiting for an exposure to end."""
        self._is_abandoned = True
        self._switch_off()

    def close(self) -> None:
        is_dark = self._switch_off()
        if not self._thread.unfinished:
            closing = self._thread.submit("close", self._instrument.close)
            if not closing.succeeds(self.scope.timing.timeout_s):
                log.warning("The instrument did not close cleanly.")
        if not is_dark:
            raise LightMayBeOnError(MAY_BE_ON)

    def _snap_in(self, light: Light, region: Region) -> np.ndarray:
        timing = self.scope.timing
        if light.levels.any():
            self._call("light", light.levels.copy())
            if timing.settle_ms:
                time.sleep(timing.settle_ms / 1000)
        timeout_s = timing.timeout_s + light.exposure_ms / 1000
        for _ in range(self.scope.camera.discard_frames + 1):
            self.interruptions.raise_waiting()
            counts = self._call("snap", region, light.exposure_ms, timeout_s=timeout_s)
        channels = self.description.channels
        size = region.height // region.binning, region.width // region.binning
        shape = size if channels == 1 else (*size, channels)
        counts = np.array(counts)  # a camera may reuse its buffer
        if counts.shape != shape or counts.dtype not in (np.uint8, np.uint16, np.uint32):
            raise DeviceError(
                f"snap gave {counts.dtype} of shape {counts.shape} for {region}. "
                f"Expected unsigned counts of shape {shape}."
            )
        return counts.reshape(*size, channels).transpose(2, 0, 1)

    def _check_levels(self, levels: np.ndarray) -> None:
        lighting = self.description.lighting
        is_whole = levels.shape == (lighting.count,) and levels.dtype.kind in "iu"
        if not (is_whole and levels.min() >= 0 and levels.max() < lighting.levels):
            raise UserError(f"The instrument cannot show the levels {levels}.")

    def _check(self, light: Light, region: Region) -> Spent:
        """What an exposure will cost, if it is allowed."""
        limits, (height, width) = self.scope.limits, self.description.frame
        top, left, rows, columns, _ = region
        if not (0 <= top < top + rows <= height and 0 <= left < left + columns <= width):
            raise UserError(f"{region} is not within the {height}×{width} camera.")
        check_exposure(light.exposure_ms, self.scope)
        light_ms = lit_ms(light, self.scope)
        planned, so_far = (
            Spent(light_ms, light_ms * light.photons_per_ms),
            self.spent[self.position],
        )
        for name in ("light_ms", "dose"):
            total, limit = getattr(so_far, name) + getattr(planned, name), getattr(limits, name)
            if limit is not None and not total <= limit * (1 + 1e-6):
                raise UserError(
                    f"The next exposure would bring this position to {total:g}, past "
                    f"limits.{name} of {limit:g}, so it was not made."
                )
        return planned

    def _call(self, name: str, *arguments: Any, timeout_s: float | None = None) -> Any:
        def make() -> Any:
            # Judged in turn, so that no light can follow the `dark` of `abandon`.
            if name == "light" and self._is_abandoned:
                return None
            return getattr(self._instrument, name)(*arguments)

        started = time.perf_counter()
        result = self._thread.submit(name, make).result(timeout_s or self.scope.timing.timeout_s)
        self._call_ms[name] = 1000 * (time.perf_counter() - started)
        return result

    def _switch_off(self) -> bool:
        """Whether the light is now certainly off."""
        timeout_s = self.scope.timing.timeout_s
        dark = self._instrument.dark
        for _ in range(DARK_ATTEMPTS):
            stuck = self._thread.unfinished
            in_turn = self._thread.submit("dark", dark)
            if stuck:
                spare = DeviceThread()
                at_once = spare.submit("dark", dark)
                spare.stop()
                # A `light` that is stuck may yet switch on, so only the `dark` behind it counts.
                if at_once.succeeds(timeout_s) and "light" not in stuck:
                    return True
            if in_turn.succeeds(timeout_s):
                return True
        return False


def dimmed(light: Light, lighting: Lighting) -> Light:
    """The same shares and the same dose, within the source's current limit."""
    levels = whole_levels(light.levels, lighting)
    if np.array_equal(levels, light.levels):
        return light
    share = float(levels.sum() / light.levels.sum())
    return Light(levels, light.exposure_ms / share, light.photons_per_ms * share)


def lit_ms(light: Light, scope: ScopeConfig) -> float:
    """The least time for which an exposure keeps the light on."""
    frames = scope.camera.discard_frames + 1
    return (scope.timing.settle_ms + frames * light.exposure_ms) * bool(light.levels.any())


def check_exposure(exposure_ms: float, scope: ScopeConfig) -> None:
    shortest, longest = scope.limits.exposure_ms
    if not (exposure_ms > 0 and shortest * (1 - 1e-9) <= exposure_ms <= longest * (1 + 1e-9)):
        raise UserError(
            f"An exposure needs {exposure_ms:.4g} ms, outside limits.exposure_ms, {shortest:g} to "
            f"{longest:g}. Change the limits, or how bright the light is."
        )
