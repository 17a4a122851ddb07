"""A few frames of a specimen that show a shifted array or a wrong focus.

A shifted array brings the dark-field LEDs of one side nearer the pupil, so that they scatter more
light into it. Out of focus, the image moves as the light comes from one side and then the other.
"""

import math

import numpy as np
import torch
from torch import Tensor

from activeimg.tasks.led_simulation import ALIKE_ALIGNED
from activeimg.tasks.leds import LedTask
from activeimg.tasks.summary import as_fields

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest of each reading, on an instrument within a run's tolerance."""

DARK_PHOTONS, BRIGHT_PHOTONS = 300, 30_000  # in a whole frame
OVER_READ_NOISE, FEWEST_COUNTS = 20, 10
LEAST_SHARE = 1e-4  # of the light sent. A pattern that gives less is not worth its dose
SPECIMENS = 512


class Probe:
    """Pairs of opposite halves of the array, without the LEDs that may cross the pupil's edge.

    Attributes:
        weights: (P, L). Each pair's two patterns follow one another.
        doses: (P,) photons a pixel.
    """

    def __init__(self, task: LedTask) -> None:
        self.task, leds = task, task.leds
        assert leds.sines is not None
        steady = ~task.crossing & (leds.colours == leds.colours[len(leds) // 2])
        shares = task.frame_mean.sum(1).numpy() / task.dose
        self._pairs: list[tuple[bool, int]] = []
        """Whether each is bright field, and its axis: 0 for x."""
        halves = []
        for is_bright, axis in ((False, 0), (False, 1), (True, 0), (True, 1)):
            among = steady & (leds.bright_field == is_bright)
            pair = [among & (side * leds.sines[:, axis] > 1e-6) for side in (1, -1)]
            if all(half.any() and shares[half].mean() > LEAST_SHARE for half in pair):
                self._pairs.append((is_bright, axis))
                halves += [half / half.sum() for half in pair]
        self.weights = np.reshape(halves, (-1, len(leds)))
        camera, pixels = task.sensor.camera, math.prod(task.sensor.shape[2:])
        photons = np.repeat([BRIGHT_PHOTONS if x else DARK_PHOTONS for x, _ in self._pairs], 2)
        least = OVER_READ_NOISE * camera.read_noise / math.sqrt(pixels)
        least = max(least, FEWEST_COUNTS * camera.electrons_per_count)
        self.doses = np.maximum(photons / pixels, least) / (self.weights @ shares)

    def read(self, frames: Tensor) -> dict[str, Tensor]:
        """(B,) each, from (B, P, H, W) electrons. `detail` tells a specimen from an empty field."""
        light = frames.mean((2, 3)).clamp(min=1e-9) / frames.new_tensor(self.doses)
        found, lags, details = {}, list[Tensor](), list[Tensor]()
        has_bright = any(is_bright for is_bright, _ in self._pairs)
        for number, (is_bright, axis) in enumerate(self._pairs):
            one, other = 2 * number, 2 * number + 1
            if not is_bright:
                found[f"balance.{'xy'[axis]}"] = (light[:, one] / light[:, other]).log()
                details.append(light[:, one] + light[:, other])
            if is_bright == has_bright:
                lags.append(_lag(frames[:, one], frames[:, other], axis))
        # Without dark field, it is the variance over that of the shot noise.
        excess = (frames.var((2, 3)) / frames.mean((2, 3)).clamp(min=1e-9)).mean(1) - 1
        found["detail"] = torch.stack(details or [excess]).mean(0)
        return found | {"parallax": torch.stack(lags).mean(0)}

    def fit(self, images: np.ndarray, rows: np.ndarray) -> Ranges | None:
        """From `images[rows]`, under the errors that the run trained for."""
        if not self._pairs:
            return None
        task, tolerance, readings = self.task, self.task.config.tolerance, []
        generator = torch.Generator(task.frame_mean.device).manual_seed(0)
        sent = task.frame_mean.new_tensor(self.weights * self.doses[:, None])
        chosen = np.resize(np.random.default_rng(0).permutation(rows), SPECIMENS)
        for group in chosen.reshape(-1, ALIKE_ALIGNED):
            fields = as_fields(torch.from_numpy(images[group]).to(sent.device))
            stacks = task.stacks(fields, generator, vary=True)
            draws = torch.rand(stacks.shape[:2], generator=generator, device=sent.device)
            brightness = 1 + tolerance.led_brightness * (2 * draws - 1)
            photons = torch.einsum("pl,bl,blchw->bpchw", sent, brightness, stacks)
            readings.append(self.read(task.sensor.camera.expose(photons, generator).sum(2)))
        found = {name: torch.cat([x[name] for x in readings]) for name in readings[0]}
        return {name: (float(x.min()), float(x.max())) for name, x in found.items()}


def _lag(first: Tensor, second: Tensor, axis: int) -> Tensor:
    """(B,) pixels along x or y, by which (B, H, W) frames best match."""
    spectra = [
        torch.fft.rfft(x - x.mean((1, 2), keepdim=True), dim=2 - axis) for x in (first, second)
    ]
    side = first.shape[2 - axis]
    match = torch.fft.irfft((spectra[0] * spectra[1].conj()).sum(1 + axis), side)
    # A centroid of the peak, since noise moves its very top
    weights = (match / match.amax(1, keepdim=True).clamp(min=1e-9)).clamp(min=0) ** 4
    lags = torch.fft.fftfreq(side, 1 / side, device=first.device)
    return weights @ lags / weights.sum(1).clamp(min=1e-9)
