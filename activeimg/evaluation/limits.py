"""Fitting the limits of what is readable to a run's own episodes on clean specimens."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.stopping import StopRule
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import Outcomes, evaluation_batch_size
from activeimg.tasks.augment import augment, draw_changes
from activeimg.tasks.base import Task
from activeimg.tasks.episode_statistics import LOWEST, PARTS, episode_statistics
from activeimg.tasks.led_simulation import ALIKE_ALIGNED
from activeimg.tasks.leds import LedTask
from activeimg.tasks.readability import Limit
from activeimg.tasks.settings import AugmentConfig
from activeimg.tasks.stored_fields import StoredFields
from activeimg.tasks.summary import as_fields

MOST_SPECIMENS, USUAL_SPECIMENS, FEWEST_SPECIMENS = 2048, 512, 16
MOST_VALUES = 2**26
SHIFT = 1 / 16  # of a side, by which a small set is moved to show the policy new views
LEVEL_BANDS, BAND_FACTOR = 5, 1.5

OUTLIERS = 0.003  # the share of the specimens that may lie beyond the edge of the data
TAIL = 0.2  # the share whose spread says how quickly the tail falls
RATE = 0.0005  # of clean specimens beyond one limit

# However tight the data, a limit lies at least so far beyond its edge.
LEVEL_FACTOR, CONTRAST_FACTOR, CORRELATION_FACTOR, FRAME_FACTOR = 1.25, 2.0, 1.25, 2.0
LEVEL_MARGIN = 0.1  # of a channel's deviation
SPECKLE_MARGIN, SATURATED_MARGIN = 0.05, 0.15
ENOUGH_CORRELATION = 0.4  # to be no noise, however smooth the training images were


def reference_size(task: Task) -> int:
    """How many specimens are worth playing."""
    fewest = USUAL_SPECIMENS if task.reads_in_place else FEWEST_SPECIMENS
    return min(MOST_SPECIMENS, max(MOST_VALUES // task.values_per_specimen, fewest))


def reference_rows(task: Task, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Some of `rows`, as many of each class as can be, so that a rare one is no outlier."""
    order = np.random.default_rng(0).permutation(rows)
    order = order[np.argsort(labels[order], kind="stable")]
    rank_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(rank_in_class, kind="stable")[: reference_size(task)]])


def fit_limits(
    agent: Agent,
    task: Task,
    stop_rule: StopRule,
    images: np.ndarray,
    rows: np.ndarray,
    patients: int | None = None,
) -> list[Limit]:
    """From episodes on `images[rows]`, with and without early stopping and an instrument's errors.

    Args:
        patients: How many those come from, if known. Few say less about the next one.
    """
    statistics = episode_statistics(task).to(next(agent.parameters()).device)
    generator = torch.Generator(statistics.spread.device).manual_seed(0)
    ends: dict[tuple[bool, bool], list[Tensor]] = {}
    with predicting(agent):
        for varied, environment in _environments(task, images, rows, generator):
            episodes = rollout(agent, environment, generator=generator)
            found = statistics(statistics.along(episodes.trajectory)).cpu()
            stops = Outcomes.of(episodes, task.preview_acquisitions, agent).stop_steps(stop_rule)
            early = found[stops + (not task.preview_acquisitions), np.arange(len(stops))]
            ends.setdefault((varied, True), []).append(early)
            ends.setdefault((varied, False), []).append(found[-1])
    groups = [torch.cat(parts).double().numpy() for parts in ends.values()]
    spreads, limits = statistics.spread.flatten().tolist(), list[Limit]()
    for part, columns in zip(PARTS, np.split(np.arange(len(statistics.names)), 2), strict=True):
        taken = [kept for x in groups if len(kept := x[np.isfinite(x[:, columns]).all(1)])]
        if taken:
            tails = {
                statistics.names[n]: _Tails([x[:, n] for x in taken], len(rows), patients)
                for n in columns
            }
            of_kind = _of_frames if isinstance(task, LedTask) else _of_images
            limits += of_kind(part, tails, spreads)
    return limits


def _of_images(part: str, tails: dict[str, "_Tails"], spreads: Sequence[float]) -> Iterator[Limit]:
    yield from _of_either(part, tails, [LEVEL_MARGIN * x for x in spreads], repeats=2)
    for channel, spread in enumerate(spreads):
        peak = tails[name := f"{part}.peak.{channel}"]
        yield Limit(fault="dark", below={name: peak.lower(LEVEL_FACTOR) - LEVEL_MARGIN * spread})
    for name in (f"{part}.contrast", f"{part}.edges"):
        yield Limit(fault="blank", below={name: tails[name].lower(CONTRAST_FACTOR)})
    for name in (f"{part}.correlation", f"{part}.weaker"):
        if (least := tails[name].least_correlation()) > 0:
            yield Limit(fault="noise", below={name: least})
    speckle = tails[name := f"{part}.speckle"]
    yield Limit(fault="noise", above={name: speckle.upper(CONTRAST_FACTOR) + SPECKLE_MARGIN})


def _of_frames(part: str, tails: dict[str, "_Tails"], spreads: Sequence[float]) -> Iterator[Limit]:
    """An LED frame's contrast is mostly its camera's noise, which need not be as simulated."""
    # Without noise, two opposite LEDs can rightly give one frame.
    yield from _of_either(part, tails, [0] * len(spreads), repeats=3)
    dim = tails[name := f"{part}.dim"]
    yield Limit(fault="dark", below={name: dim.lower(FRAME_FACTOR)})
    bright = tails[name := f"{part}.bright"]
    yield Limit(fault="bright", above={name: max(bright.upper(1), 1) * LEVEL_FACTOR})
    modulation = tails[name := f"{part}.modulation"]
    if modulation.lower(1) > 0:
        yield Limit(fault="dark", above={name: modulation.upper(LEVEL_FACTOR)})
    yield from _of_detail(part, tails)


def _of_detail(part: str, tails: dict[str, "_Tails"]) -> Iterator[Limit]:
    """The least correlation of LED frames, for each band of light and each length of episode.

    An array out of place changes how much light arrives, and with it how much detail can show.
    More frames show more of it, and nonsense seldom makes an agent sure enough to stop early.
    """
    level, count, name = (f"{part}.{x}" for x in ("level", "count", "correlation"))
    levels, counts, correlations = (np.concatenate(tails[x].groups) for x in (level, count, name))
    edges = np.quantile(levels, np.linspace(0, 1, LEVEL_BANDS + 1)).tolist()
    most = float(counts.max())
    spans = sorted({(1.0, 1.0), (min(2.0, most), most), (most, most)})
    for (low, high), (first, last) in product(pairwise([0.0, *edges[1:-1], -LOWEST]), spans):
        in_band = (low < levels) & (levels <= high)
        within = correlations[in_band & (first <= counts) & (counts <= last)]
        if not len(within):
            continue
        edge, inner = np.quantile(within, [OUTLIERS, TAIL], method="lower").tolist()
        # Noise can take all the correlation from one frame, so that gets a wider margin.
        least = edge / BAND_FACTOR if last > 1 else edge - (inner - edge)
        if least > 0:
            below = {name: min(least, ENOUGH_CORRELATION), level: high, count: last + 0.5}
            yield Limit(fault="noise", below=below, above={level: low, count: first - 0.5})


def _of_either(
    part: str, tails: dict[str, "_Tails"], margins: Sequence[float], repeats: int
) -> Iterator[Limit]:
    for channel, margin in enumerate(margins):
        level = tails[name := f"{part}.level.{channel}"]
        yield Limit(fault="dark", below={name: level.lower(LEVEL_FACTOR) - margin})
        yield Limit(fault="bright", above={name: level.upper(LEVEL_FACTOR) + margin})
    saturated = tails[name := f"{part}.saturated"]
    yield Limit(fault="saturated", above={name: saturated.upper(1) + SATURATED_MARGIN})
    if tails[name := f"{part}.repeats"].upper(1) == 0:
        yield Limit(fault="frozen", above={name: repeats - 0.5})


@dataclass
class _Tails:
    """One statistic in several groups of episodes. A limit has to suit them all.

    Each tail is taken to fall exponentially, and followed past the edge of the data until only
    `RATE` lies beyond. The fewer the patients, the more may lie beyond that edge.
    """

    groups: list[np.ndarray]
    specimens: int
    patients: int | None

    def least_correlation(self) -> float:
        return min(self.lower(CORRELATION_FACTOR), ENOUGH_CORRELATION)

    def lower(self, factor: float) -> float:
        """A positive statistic falls by ratios, so that it keeps a limit above zero."""
        return min(
            edge / max(factor, (inner / edge) ** reach)
            if edge > 0
            else edge - max((1 - factor) * edge, (inner - edge) * reach)
            for edge, inner, reach in map(self._tail, self.groups)
        )

    def upper(self, factor: float) -> float:
        return max(
            max((factor - 1) * abs(edge), (inner - edge) * reach) - edge
            for edge, inner, reach in (self._tail(-x) for x in self.groups)
        )

    def _tail(self, values: np.ndarray) -> tuple[float, float, float]:
        """The lower edge, a point within it, and how many times their gap to go beyond it."""
        count = min(self.specimens, len(values))
        skipped = int(OUTLIERS * count)
        edge, inner = np.quantile(values, [skipped / count, TAIL], method="lower").tolist()
        beyond = max(OUTLIERS, 3 / min(self.patients or count, count))  # the rule of three
        return edge, inner, math.log(beyond / RATE) / max(math.log(TAIL * count / (skipped + 1)), 1)


def _environments(
    task: Task, images: np.ndarray, rows: np.ndarray, generator: torch.Generator
) -> Iterator[tuple[bool, SensorEnvironment]]:
    """Each batch as it is, then with the errors of light and optics that the run trained for."""
    size, gain = evaluation_batch_size(task, stored=True), task.config.tolerance.gain
    again = np.resize(rows, max(min(USUAL_SPECIMENS, reference_size(task)) - len(rows), 0))
    for chosen, shift in ((rows, 0), (again, SHIFT)):
        for start in range(0, len(chosen), size):
            batch = task.take(images, chosen[start : start + size]).to(generator.device)
            fields = _changed(batch, AugmentConfig(shift=shift), generator)
            yield False, task.environment(fields, generator=generator)
            if isinstance(task, LedTask):
                stacks = [task.stacks(x, generator, True) for x in fields.split(ALIKE_ALIGNED)]
                labels = torch.zeros(len(batch))
                yield True, task.training_environment(torch.cat(stacks), labels, generator)
            elif gain:
                fields = _changed(batch, AugmentConfig(shift=shift, gain=gain), generator)
                yield True, task.environment(fields, generator=generator)


def _changed(batch: Any, limits: AugmentConfig, generator: torch.Generator) -> Any:
    """By whole pixels, so that fine detail and noise stay as they are."""
    if isinstance(batch, StoredFields):
        return batch.changed(*draw_changes(batch.shape, limits, generator, batch.device))
    return augment(as_fields(batch), limits, generator, sharp=True)
