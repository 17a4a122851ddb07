"""A few statistics of what an episode has measured, gathered one measurement at a time."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.episodes.trajectory import Trajectory
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.base import Task
from activeimg.tasks.leds import LedTask

LOWEST = -1e30  # below any value, and finite
FLAT = 1e-8  # a variance that is only rounding, against the training data's
NEAR_TOP = 0.999
NOISE_MARGIN = 4.5  # standard deviations
STRAY_LIGHT = 0.2  # of the dose
FEW_PHOTONS = 5  # with twice the read noise, they keep the level of a dark frame positive
BINNED_SIDE = 16  # from which an LED frame is binned 2×2, to lift its detail out of the noise
SUMS, MAXIMA = 10, 6  # besides those of each channel
PARTS = ("preview", "looks")
OF_ALL_CHANNELS = (
    "count",  # of the measurements
    "level",  # the mean; of LED frames, as a share of what the training frames would give
    "saturated",  # the share of the samples
    "contrast",  # the deviation within a picture, against that of the training data
    "edges",  # the same, of the differences between neighbours, to which shading adds little
    "correlation",  # of neighbouring samples
    "weaker",  # the same along the one axis where it is less, as across a camera's banding
    "speckle",  # the contrast, where neighbours do not share it
    "modulation",  # the contrast that they do share, against the level
    "repeats",  # the number of looks, if their actions differ and their values are the same
    "dim",  # the darkest LED frame, as a share of the least that its pattern gave in training
    "bright",  # the brightest, as a share of the most
)


class Views(NamedTuple):
    """One measurement for each of B episodes, as V pictures."""

    values: Tensor
    """(B, V, C, H, W)."""
    inside: Tensor | None = None
    """(B, V, 1, H, W), zero where a sample reaches past the field. None has no such sample."""
    weights: Tensor | None = None
    """(B, V, L), each picture's LED pattern."""


class EpisodeStatistics(nn.Module):
    """Keeps a tally (B, 2, N) of sums and maxima: row 0 for the preview, and row 1 for the looks.

    Attributes:
        names: Of the columns of the result, such as `looks.contrast` or `preview.level.0`.
    """

    spread: Tensor

    def __init__(self, spread: Tensor, top: float) -> None:
        """`spread` (C,) is each channel's usual deviation, and `top` the value that saturates."""
        super().__init__()
        self.register_buffer("spread", spread[:, None, None])
        self.channels, self.top = len(spread), top
        each = [f"{name}.{n}" for name in ("level", "peak") for n in range(self.channels)]
        self.names = [f"{part}.{name}" for part in PARTS for name in (*each, *OF_ALL_CHANNELS)]

    def start(self, preview: Tensor | None, count: int) -> Tensor:
        """The tally before the first look."""
        sums = self.spread.new_zeros(count, SUMS + 2 * self.channels)
        empty = torch.cat([sums, sums.new_full((count, MAXIMA + self.channels), LOWEST)], 1)
        if preview is None:
            return torch.stack([empty, empty], 1)
        return torch.stack([self._of(self._preview(preview), sums[:, 0]), empty], 1)

    def add(self, tally: Tensor, choice: Tensor, measurement: Tensor) -> Tensor:
        """The tally after one more look."""
        action = choice.float() if choice.ndim == 1 else _checksum(choice)
        old, new = tally[:, 1], self._of(self._look(choice, measurement), action)
        cut = SUMS + 2 * self.channels
        looks = torch.cat([old[:, :cut] + new[:, :cut], old[:, cut:].maximum(new[:, cut:])], 1)
        return torch.stack([tally[:, 0], looks], 1)

    def along(self, trajectory: Trajectory) -> Tensor:
        """(T + 1, B, 2, N), the tally before each look and after the last."""
        tallies = [self.start(trajectory.preview, len(trajectory.remaining))]
        for step, alive in enumerate(trajectory.alive):
            tally = tallies[-1]
            if alive.any():
                added = self.add(tally, trajectory.actions[step], trajectory.measurements[step])
                tally = torch.where(alive[:, None, None], added, tally)
            tallies.append(tally)
        return torch.stack(tallies)

    def forward(self, tally: Tensor) -> Tensor:
        """(..., len(names)). Those of a preview or looks that were not taken are NaN."""
        count = self.channels
        sums, total, expected, maxima, peak = tally.split([SUMS, count, count, MAXIMA, count], -1)
        taken, samples, saturated, squares, steps, *neighbours, allowance = sums.split(1, -1)
        pairs, products = torch.cat(neighbours[:2], -1), torch.cat(neighbours[2:], -1)
        dim, bright, *ranges = maxima.split(1, -1)
        variance = squares / samples
        covariance = self._alike(products) / pairs.sum(-1, keepdim=True).clamp(min=1)
        weaker = (products.abs() / pairs.clamp(min=1)).amin(-1, keepdim=True)
        correlation = (covariance / variance.clamp(min=FLAT)).clamp(max=1)
        level = (total + allowance) / (expected + allowance)
        same_frames, same_actions = ranges[0] == -ranges[1], ranges[2] == -ranges[3]
        found = [
            level,
            peak,
            taken,
            level.mean(-1, keepdim=True),
            saturated / samples,
            variance.sqrt(),
            (steps / pairs.sum(-1, keepdim=True).clamp(min=1)).sqrt(),
            correlation,
            weaker / variance.clamp(min=FLAT),
            variance.sqrt() * (1 - correlation) ** 2,
            covariance.clamp(min=0).sqrt() / level.mean(-1, keepdim=True).clamp(min=FLAT),
            taken * (same_frames & ~same_actions & (variance > 0)),
            -dim,
            bright,
        ]
        return torch.where(taken > 0, torch.cat(found, -1), math.nan).flatten(-2)

    def _of(self, views: Views, action: Tensor) -> Tensor:
        """(B, N), the tally of one measurement."""
        values, inside, _ = views
        inside = torch.ones_like(values[:, :, :1]) if inside is None else inside
        samples = inside.sum((3, 4), keepdim=True)
        totals = (values * inside).sum((3, 4), keepdim=True)
        means = totals / samples.clamp(min=1)
        deviations = (values - means) * inside / self._unit(means)
        deviations, inside = self._binned(deviations), self._binned(inside)
        squares = deviations.square().flatten(1).sum(1)
        count = self.channels * inside.flatten(1).sum(1)
        varies = squares > FLAT * count
        pairs = [self.channels * _neighbours(inside, axis) for axis in (3, 4)]
        products = [_neighbours(deviations, axis) * varies for axis in (3, 4)]
        saturated = self._binned((values >= NEAR_TOP * self.top).float()).flatten(1).sum(1)
        expected, allowance, dim, bright = self._exposure(views, samples.flatten(2), totals)
        checksum = _checksum(values)
        steps = _steps(deviations, inside, 3) + _steps(deviations, inside, 4)
        sums = [
            torch.ones_like(count),
            count,
            saturated,
            squares * varies,
            steps,
            *pairs,
            *products,
        ]
        return torch.cat(
            [
                torch.stack([*sums, allowance], 1),
                totals.sum(1).flatten(1),
                expected,
                torch.stack([-dim, bright, checksum, -checksum, action, -action], 1),
                values.flatten(3).amax(3).amax(1),
            ],
            1,
        )

    def _exposure(
        self, views: Views, samples: Tensor, totals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What a level is the share of, (B, C); a margin for noise; and `dim` and `bright`."""
        ones = torch.ones_like(samples[:, 0, 0])
        return samples.sum(1).expand(-1, self.channels), 0 * ones, ones, ones

    def _unit(self, means: Tensor) -> Tensor:
        """Of a picture's deviations from its mean."""
        return self.spread

    def _binned(self, pictures: Tensor) -> Tensor:
        return pictures

    def _alike(self, products: Tensor) -> Tensor:
        """From (..., 2 axes). Stripes are alike along one and unlike along the other."""
        return products.abs().sum(-1, keepdim=True)

    def _preview(self, preview: Tensor) -> Views:
        return self._look(preview, preview)

    def _look(self, choice: Tensor, measurement: Tensor) -> Views:
        """Of a user's own sensor, whose axes may mean anything."""
        rows, columns = (1, *measurement.shape[1:])[-2:]
        return Views(measurement.reshape(len(measurement), -1, 1, rows, columns))


class _PatchStatistics(EpisodeStatistics):
    inside: Tensor

    def __init__(self, task: Task, sensor: PatchSensor) -> None:
        files = task.summary.preprocessing
        top = math.inf if files is None or files.dtype == "float32" else 1.0
        super().__init__(torch.tensor(task.summary.std), top)
        self.scales = sensor.scales if task.looks else 1
        sides = 2 ** torch.arange(sensor.scales)[:, None, None]
        starts = sensor.origins()[..., None] + sides * torch.arange(sensor.patch)
        inside = (starts >= 0) & (starts + sides <= torch.tensor(sensor.shape[1:])[:, None])
        # (A, scales, 2, patch): the rows and the columns of each glimpse that are in the field
        self.register_buffer("inside", inside if self.scales > 1 else None)

    def _preview(self, preview: Tensor) -> Views:
        return Views(preview[:, None])

    def _look(self, choice: Tensor, measurement: Tensor) -> Views:
        if self.scales == 1:
            return Views(measurement)
        rows, columns = self.inside.index_select(0, choice).float().unbind(2)
        return Views(measurement, rows[:, :, None, :, None] * columns[:, :, None, None, :])


class _LedStatistics(EpisodeStatistics):
    """Brightness adds over LEDs, so the training frames say what to expect under any pattern."""

    codebook: Tensor | None
    means: Tensor
    ranges: Tensor

    def __init__(self, task: LedTask) -> None:
        sensor, frames, camera = task.sensor, task.summary.frames, task.sensor.camera
        assert frames is not None
        super().__init__(torch.ones(sensor.shape[1]), camera.full_well)
        ranges = torch.tensor([frames.lowest, frames.highest]).T.clamp(min=0)
        self.register_buffer("ranges", sensor.photons * ranges)
        self.register_buffer("means", task.frame_mean.clamp(min=0))
        self.register_buffer("codebook", task.codebook)
        self.read_variance = camera.read_variance
        self.pixels, self.stray = math.prod(sensor.shape[1:]), STRAY_LIGHT * task.dose

    def _exposure(
        self, views: Views, samples: Tensor, totals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        assert views.weights is not None
        mean = totals.flatten(2).sum(2) / self.pixels
        lowest, highest = (views.weights @ self.ranges).unbind(2)
        noise = NOISE_MARGIN * ((lowest + self.read_variance) / self.pixels).sqrt()
        is_short = (mean < lowest - noise) & (lowest > noise)
        dim = torch.where(is_short, mean / lowest.maximum(noise), 1.0)
        bright = (mean - self.stray - noise) / highest.maximum(noise)
        read_noise = (self.read_variance * samples.sum((1, 2))).sqrt()
        expected = ((views.weights @ self.means) * samples).sum(1)
        return expected, FEW_PHOTONS + 2 * read_noise, dim.amin(1), bright.amax(1)

    def _unit(self, means: Tensor) -> Tensor:
        """Its noise, so that a bright frame's does not drown a dark frame's detail."""
        return (means.clamp(min=0) + self.read_variance).sqrt()

    def _binned(self, pictures: Tensor) -> Tensor:
        if min(pictures.shape[3:]) < BINNED_SIDE:
            return pictures
        return F.avg_pool2d(pictures.flatten(1, 2), 2).unflatten(1, pictures.shape[1:3])

    def _alike(self, products: Tensor) -> Tensor:
        """With their signs, so that the noise of a few photons cancels."""
        return products.sum(-1, keepdim=True)

    def _preview(self, preview: Tensor) -> Views:
        each = torch.eye(preview.shape[1], device=preview.device)
        return Views(preview, weights=each.expand(len(preview), -1, -1))

    def _look(self, choice: Tensor, measurement: Tensor) -> Views:
        weights = choice if self.codebook is None else self.codebook.index_select(0, choice)
        return Views(measurement[:, None], weights=weights[:, None])


def episode_statistics(task: Task) -> EpisodeStatistics:
    if isinstance(task, LedTask):
        return _LedStatistics(task)
    if isinstance(sensor := getattr(task, "sensor", None), PatchSensor):
        return _PatchStatistics(task, sensor)
    return EpisodeStatistics(torch.tensor(task.summary.std).mean(0, keepdim=True), math.inf)


def _neighbours(pictures: Tensor, axis: int) -> Tensor:
    """(B,), the sum of the products of neighbours along an axis."""
    length = pictures.shape[axis] - 1
    if not length:
        return pictures.new_zeros(len(pictures))
    return (pictures.narrow(axis, 0, length) * pictures.narrow(axis, 1, length)).flatten(1).sum(1)


def _steps(pictures: Tensor, inside: Tensor, axis: int) -> Tensor:
    """(B,), the sum of the squared differences between neighbours along an axis."""
    length = pictures.shape[axis] - 1
    if not length:
        return pictures.new_zeros(len(pictures))
    both = inside.narrow(axis, 0, length) * inside.narrow(axis, 1, length)
    steps = pictures.narrow(axis, 0, length) - pictures.narrow(axis, 1, length)
    return (steps.square() * both).flatten(1).sum(1)


def _checksum(values: Tensor) -> Tensor:
    """(B,), which differs between values that differ, even only in their order."""
    values = values.flatten(1)
    return (values * torch.arange(values.shape[1], device=values.device).float().sin()).sum(1)
