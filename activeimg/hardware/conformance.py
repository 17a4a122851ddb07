"""A check that an instrument keeps the promises of the protocol."""

import logging
from collections.abc import Iterator

import numpy as np

from activeimg.errors import DeviceError
from activeimg.hardware.guard import Guard, Light, dimmed
from activeimg.hardware.measuring import Bench
from activeimg.hardware.protocol import Description, Lighting, Region

log = logging.getLogger(__name__)


def check_instrument(guard: Guard, lights: np.ndarray) -> Iterator[str]:
    """Yields each promise that was kept, and raises `DeviceError` at the first that was not.

    Args:
        lights: Those to switch on. The camera must be able to see them.
    """
    description, bench = guard.description, Bench(guard)
    _check_description(description)
    yield "describe is consistent"

    exposure_ms, none = guard.scope.camera.exposure_ms, lights[:0]
    if description.is_demo:
        log.warning(
            "Micro-Manager's demo camera draws its frames whatever the light, so what they show "
            "is not checked."
        )
        bench.frame(lights, exposure_ms, bench.whole)
        yield "light and dark are confirmed"
        _check_regions(bench, lights, exposure_ms, None)
        yield "regions and binnings have their shapes"
        return
    dark = bench.frame(none, exposure_ms, bench.whole, repeats=2)
    noise = max(bench.signal(none, exposure_ms, dark).std(), 0.5)
    exposure_ms = bench.good_exposure(lights, dark)
    lit = bench.frame(lights, exposure_ms, bench.whole)
    signal = (lit - dark).mean()
    _require(signal > 3 * noise, "light made no frame brighter. Is the frame older than the call?")
    _require(lit.max() < 2**description.bit_depth, "snap gave counts beyond the bit depth")
    yield "light brightens the next frame"

    after = (bench.frame(none, exposure_ms, bench.whole) - dark).mean()
    advice = "Shut out any other light, or raise camera.discard_frames if frames come late"
    _require(after < 0.1 * signal, f"the frame after dark was still lit. {advice}")
    yield "dark darkens the next frame"

    if exposure_ms / 2 >= guard.scope.limits.exposure_ms[0]:
        half = (bench.frame(lights, exposure_ms / 2, bench.whole) - dark).mean() / signal
        _require(0.35 < half < 0.65, f"half the exposure gave {half:.0%} of the signal")
        yield "signal follows the exposure"

    full = _at_the_top(description.lighting, lights, exposure_ms)
    if (top := int(full.levels.max())) > 1:
        lower = guard.expose(full._replace(levels=full.levels // 2), bench.whole)
        share = (lower.counts - dark).mean() / signal / ((top // 2) / top)
        _require(0.75 < share < 1.25, f"level {top // 2} gave {share:.0%} of what it should")
        yield "signal follows the level"

    _check_regions(bench, lights, exposure_ms, lit)
    yield "regions and binnings have their shapes"


def _check_description(description: Description) -> None:
    lighting = description.lighting
    _require(
        len(description.frame) == 2 and min(description.frame) > 0, "frame is no (height, width)"
    )
    _require(description.channels in (1, 3), "channels is neither 1 nor 3")
    _require(1 <= description.bit_depth <= 32, "bit_depth is not from 1 to 32")
    _require(lighting.levels >= 2, "lighting.levels must count off as well as on")
    positions, left_over = divmod(lighting.count, lighting.colours)
    _require(positions > 0 and not left_over, "lighting.count is no multiple of lighting.colours")
    if lighting.sines is not None:
        fits = np.shape(lighting.sines) == (positions, 2) and np.abs(lighting.sines).max() <= 1
        _require(fits, f"lighting.sines is not ({positions}, 2) values of NA")


def _check_regions(
    bench: Bench, lights: np.ndarray, exposure_ms: float, whole: np.ndarray | None
) -> None:
    """The guard checks each frame's shape. With detail in view, its place can be checked too."""
    height, width = bench.description.frame
    for binning in bench.description.binnings:
        rows, columns = (max(n // binning, 1) * binning for n in (height // 2, width // 3))
        top, left = (
            (n - size) // binning * binning for n, size in ((height, rows), (width, columns))
        )
        light = _at_the_top(bench.description.lighting, lights, exposure_ms)
        part = bench.guard.expose(light, Region(top, left, rows, columns, binning)).counts
        if binning == 1 and whole is not None:
            here = np.abs(part - whole[:, top : top + rows, left : left + columns]).mean()
            corner = np.abs(part - whole[:, :rows, :columns]).mean()
            _require(here <= 2 * corner + 1, "snap ignores a region's top and left")


def _at_the_top(lighting: Lighting, lights: np.ndarray, exposure_ms: float) -> Light:
    levels = np.isin(np.arange(lighting.count), lights) * (lighting.levels - 1)
    return dimmed(Light(levels, exposure_ms), lighting)


def _require(holds: bool | np.bool, problem: str) -> None:
    if not holds:
        raise DeviceError(f"The instrument fails the check: {problem}".removesuffix(".") + ".")
