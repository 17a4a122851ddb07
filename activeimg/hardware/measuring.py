"""The measurements behind `activeimg calibrate`."""

from collections import defaultdict
from dataclasses import replace
from statistics import median

import numpy as np

from activeimg.errors import UserError
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.guard import Guard, Light, dimmed
from activeimg.hardware.protocol import Region
from activeimg.optics.geometry import looks_bright_field

DARK_FRAMES = 64
FLAT_FRAMES = 16
CENTRE_SIDE = 256
WELL_FILLED = (0.15, 0.6)  # of the camera's range, for the brightest hundredth of the pixels
MIN_RESPONSE = 0.05  # below it a pixel is dead, and dividing by its response would only add noise


class Bench:
    """Exposures of a calibration slide. It is no specimen, so limits apply to each one alone."""

    def __init__(self, guard: Guard) -> None:
        self.guard, self.description = guard, guard.description
        height, width = self.description.frame
        rows, columns = min(height, CENTRE_SIDE), min(width, CENTRE_SIDE)
        self.whole = Region(0, 0, height, width)
        self.centre = Region((height - rows) // 2, (width - columns) // 2, rows, columns)
        scope = guard.scope
        shortest, longest = scope.limits.exposure_ms
        lit_for = (scope.limits.light_ms - scope.timing.settle_ms) / (
            scope.camera.discard_frames + 1
        )
        self.exposure_range = shortest, min(longest, lit_for)
        self._call_ms: dict[str, list[float]] = defaultdict(list)

    def timings(self) -> dict[str, float]:
        """The median milliseconds of each call. That of `snap` leaves out the exposure."""
        return {name: median(times) for name, times in self._call_ms.items()}

    def time_stage(self) -> None:
        """Step 100 µm from the middle of the stage's range and back."""
        x, y = self.guard.scope.limits.x_um, self.guard.scope.limits.y_um
        if x is None or y is None:
            raise UserError("Timing the stage needs limits.x_um and limits.y_um.")
        middle = sum(x) / 2, sum(y) / 2
        self.guard.move(middle)
        for position in [(min(middle[0] + 100, x[1]), middle[1]), middle] * 2:
            self._call_ms["move"].append(self.guard.move(position))

    def frame(
        self, lights: np.ndarray, exposure_ms: float, region: Region, repeats: int = 1
    ) -> np.ndarray:
        """The mean counts (C, rows, columns) with the listed lights at their top level."""
        total = np.zeros((self.description.channels, region.height, region.width))
        for _ in range(repeats):
            self.guard.spent.clear()
            exposure = self.guard.expose(self._light(lights, exposure_ms), region)
            total += exposure.counts
            for name, elapsed_ms in exposure.call_ms.items():
                self._call_ms[name].append(max(elapsed_ms - exposure_ms * (name == "snap"), 0))
        return total / repeats

    def signal(self, lights: np.ndarray, exposure_ms: float, dark: np.ndarray) -> np.ndarray:
        """Counts above the dark frame, in the middle of the camera."""
        return self.frame(lights, exposure_ms, self.centre) - self.middle(dark)

    def middle(self, pixels: np.ndarray) -> np.ndarray:
        top, left, height, width, _ = self.centre
        return pixels[:, top : top + height, left : left + width]

    def good_exposure(self, lights: np.ndarray, dark: np.ndarray) -> float:
        """The milliseconds that fill a good part of the camera's range, or the most allowed."""
        stretch = dimmed(self._light(lights, 1), self.description.lighting).exposure_ms
        shortest, longest = (x / stretch for x in self.exposure_range)
        full = 2**self.description.bit_depth - 1 - dark.mean()
        exposure_ms = float(np.clip(self.guard.scope.camera.exposure_ms, shortest, longest))
        for _ in range(8):
            filled = np.quantile(self.signal(lights, exposure_ms, dark), 0.99) / full
            factor = 0.1 if filled > 0.95 else min(0.4 / max(filled, 1e-6), 30)
            better = float(np.clip(exposure_ms * factor, shortest, longest))
            if WELL_FILLED[0] <= filled <= WELL_FILLED[1] or better == exposure_ms:
                break
            exposure_ms = better
        if filled > 0.95:
            raise UserError("The camera saturates at the shortest exposure. Dim the light.")
        return exposure_ms

    def rates(self, lights: np.ndarray, dark: np.ndarray, exposure_ms: float) -> np.ndarray:
        """Each light's counts per millisecond, over all channels. One that saturates is retaken."""
        rates, full = [], 2**self.description.bit_depth - 1 - dark.mean()
        for light in lights[:, None]:
            time_ms, signal = exposure_ms, self.signal(light, exposure_ms, dark)
            if np.quantile(signal, 0.99) > 0.9 * full:
                time_ms = self.good_exposure(light, dark)
                signal = self.signal(light, time_ms, dark)
            rates.append(signal.mean(axis=(1, 2)).sum() / time_ms)
        return np.array(rates)

    def _light(self, lights: np.ndarray, exposure_ms: float) -> Light:
        lighting = self.description.lighting
        levels = np.isin(np.arange(lighting.count), lights) * (lighting.levels - 1)
        return Light(levels, exposure_ms)


def measure_field(
    bench: Bench, lights: np.ndarray, colours: np.ndarray, lit_together: bool
) -> Calibration:
    """On an empty field: the dark frame, the flat field, and the bright-field lights' output.

    Args:
        lights, colours: (L,), the lights in use and the colour of each.
        lit_together: They form one lamp, so the flat field takes all of them.
    """
    shortest, longest = bench.exposure_range
    dark_ms = float(np.clip(bench.guard.scope.camera.exposure_ms, shortest, longest))
    dark = bench.frame(lights[:0], dark_ms, bench.whole, DARK_FRAMES)
    together_ms = bench.good_exposure(lights, dark)
    noise = bench.signal(lights[:0], dark_ms, dark).std()
    if bench.signal(lights, together_ms, dark).mean() < max(3 * noise, 1):
        raise UserError("The camera sees no light. Check the light path, and use an empty field.")
    rates = bench.rates(lights, dark, min(4 * together_ms, longest))
    bright = looks_bright_field(rates, colours)
    used = lights if lit_together else lights[bright]
    flat = bench.frame(used, bench.good_exposure(used, dark), bench.whole, FLAT_FRAMES) - dark
    flat /= flat.mean(axis=(1, 2), keepdims=True).clip(min=1e-6)
    flat = np.where(flat < MIN_RESPONSE, 1, flat)

    # An empty field sends the camera nothing of a dark-field LED, so it counts as typical.
    typical = np.array([np.median(rates[bright & (colours == x)]) for x in colours])
    counts_per_ms = np.zeros(bench.description.lighting.count)
    counts_per_ms[lights] = np.where(bright, rates, typical) / bench.middle(flat).mean()
    bright_field = np.isin(np.arange(len(counts_per_ms)), lights[bright])
    return Calibration(
        dark.astype(np.float32), flat.astype(np.float32), counts_per_ms, bright_field
    )


def measure_diffuser(
    bench: Bench, before: Calibration, lights: np.ndarray, colours: np.ndarray
) -> Calibration:
    """Through a diffuser every LED reaches the camera, which gives the dark-field ones' output."""
    bright, counts_per_ms = before.bright_field[lights], before.counts_per_ms.copy()
    rates = bench.rates(lights, before.dark, bench.good_exposure(lights[bright][:1], before.dark))
    for colour in np.unique(colours):
        known, unknown = (colours == colour) & bright, (colours == colour) & ~bright
        if unknown.any() and not np.median(rates[unknown]) > 0.05 * rates[known].mean() > 0:
            raise UserError("The dark-field LEDs hardly reach the camera. Put a diffuser in place.")
        scale = counts_per_ms[lights[known]].sum() / rates[known].sum()
        counts_per_ms[lights[unknown]] = scale * rates[unknown]
    return replace(before, counts_per_ms=counts_per_ms)
