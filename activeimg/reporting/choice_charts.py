"""What a policy chooses for each class: where it looks, or which LEDs it lights."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from activeimg.evaluation.scores import Scored
from activeimg.reporting.figures import TILES_ACROSS, Chart, Strip, strip_figure
from activeimg.reporting.led_figures import pattern_picture
from activeimg.reporting.pictures import led_places
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

MOST_TILES = 120  # beyond which a class's steps are pooled into one
MAP_SIDE = 96  # pixels


def choice_chart(scored: Scored, classes: Sequence[str]) -> Chart | None:
    """Over the full budget. None where nothing is chosen, or the sensor is the user's own."""
    task = scored.task
    if task.looks and isinstance(task, PatchTask):
        return _look_chart(scored, classes, task.sensor)
    if task.looks and isinstance(task, LedTask):
        return _led_chart(scored, classes, task)
    return None


def coverage(shares: np.ndarray, sensor: PatchSensor) -> np.ndarray:
    """The sum of the (A,) shares of the patches that hold each pixel, at most MAP_SIDE a side."""
    scale, within = min(MAP_SIDE / max(sensor.shape[1:]), 1), []
    for side, starts in zip(sensor.shape[1:], sensor.corners.numpy(force=True).T, strict=True):
        cells = max(round(scale * side), 1)
        offsets = (np.arange(cells) + 0.5) * side / cells - starts[:, None]
        within.append((offsets > 0) & (offsets <= sensor.patch))
    return (within[0].T * shares) @ within[1]


def _look_chart(scored: Scored, classes: Sequence[str], sensor: PatchSensor) -> Chart:
    maps: dict[str, list[tuple[str, np.ndarray]]] = {}
    rows: list[Sequence[str | float]] = []
    for name, step, actions in _choices(scored, classes):
        shares = np.bincount(actions, minlength=sensor.num_actions) / len(actions)
        maps.setdefault(name, []).append((step and f"step {step}", coverage(shares, sensor)))
        rows += [
            (name, step or "all", *sensor.boxes(action)[0], shares[action])
            for action in np.flatnonzero(shares).tolist()
        ]
    peak = max(covered.max() for tiles in maps.values() for _, covered in tiles)
    scale = ScalarMappable(PowerNorm(0.5, 0, peak), "magma")
    figure = strip_figure(
        [
            Strip(name, [(caption, scale.to_rgba(x)[..., :3]) for caption, x in tiles])
            for name, tiles in maps.items()
        ]
    )
    width, height = figure.get_size_inches()
    place = figure.add_axes((0.5 - 1.5 / width, -0.2 / height, 3 / width, 0.1 / height))
    bar = figure.colorbar(scale, place, orientation="horizontal", format=PercentFormatter(1))
    bar.set_label("Share of the looks that hold the pixel", size=8)
    bar.set_ticks([0, peak / 16, peak / 4, peak * 9 / 16, peak])
    place.tick_params(labelsize=8)
    return Chart("looks", figure, ("class", "step", "top", "left", "side", "share"), rows)


def _led_chart(scored: Scored, classes: Sequence[str], task: LedTask) -> Chart:
    strips: dict[str, Strip] = {}
    rows: list[Sequence[str | float]] = []
    places, wavelengths = led_places(task.leds), task.config.leds.wavelengths_nm
    for name, step, actions in _choices(scored, classes):
        patterns = actions if task.codebook is None else task.codebook.numpy(force=True)[actions]
        weights = patterns.mean(0, dtype=float)
        tile = step and f"step {step}", pattern_picture(weights, task, side=160)
        strips.setdefault(name, Strip(name, [])).tiles.append(tile)
        rows += [
            (name, step or "all", led, *map(float, places[led]), wavelengths[colour], weights[led])
            for led, colour in enumerate(task.leds.colours)
        ]
    header = "class", "step", "led", "x", "y", "wavelength_nm", "mean_weight"
    return Chart("leds", strip_figure(list(strips.values())), header, rows)


def _choices(scored: Scored, classes: Sequence[str]) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each class's name, each step's number, and the actions. Pooled steps have no number."""
    looks, present = scored.task.looks, np.unique(scored.labels)
    numbers = scored.task.acquisitions_by_step[-looks:]
    for label in present:
        actions = scored.outcomes.actions[scored.labels == label, -looks:]
        if looks > TILES_ACROSS or looks * len(present) > MOST_TILES:
            yield classes[label], "", np.concatenate(actions)
        else:
            yield from ((classes[label], str(x), actions[:, at]) for at, x in enumerate(numbers))
