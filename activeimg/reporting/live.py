"""The frame, the pattern and the belief, drawn in the terminal as they come."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from rich.bar import Bar
from rich.color import Color
from rich.console import Console, Group
from rich.live import Live
from rich.style import Style
from rich.table import Table
from rich.text import Text

from activeimg.hardware.guard import Exposure
from activeimg.hardware.live_sensors import LiveLeds, LiveSensor
from activeimg.hardware.records import Event
from activeimg.reporting.pictures import led_colours, stretched
from activeimg.runs.run import Run
from activeimg.terminal import visible

SIDE = 28  # characters across a picture
CLASSES_SHOWN = 10
VIRTUAL_PAUSE_S = 0.3


class LiveView:
    """Drawing is left to rich's own thread, so that it delays no exposure."""

    def __init__(self, run: Run, sensor: LiveSensor, console: Console, pause_s: float) -> None:
        self.run, self.sensor, self.console, self.pause_s = run, sensor, console, pause_s
        self.begin("")

    def begin(self, name: str) -> None:
        self._title = name
        self._frames: list[Exposure] = []
        self._belief: Sequence[float] = ()

    def show_frame(self, frame: Exposure) -> None:
        self._frames = [*self._frames, frame]

    def show_belief(self, probabilities: Sequence[float]) -> None:
        self._belief = probabilities
        if not self.console.is_terminal:
            self.console.print(self)
        time.sleep(self.pause_s)

    def end(self, result: Event) -> None:
        self._title += f": {result.get('label') or 'unreadable'}"
        self.show_belief(result.get("class_probabilities", ()))

    def __rich__(self) -> Group:
        frames, belief = self._frames, self._belief
        bars = Table.grid(padding=(0, 1))
        for label in sorted(np.argsort(belief)[-CLASSES_SHOWN:]):
            name = Text(visible(self.run.classes[label])[:14])
            bars.add_row(name, Bar(1, 0, belief[label], width=10), f"{belief[label]:4.0%}")
        panels = Table("Frame", "Pattern", "Belief", box=None, padding=(0, 1, 0, 0))
        if frames:
            panels.add_row(
                _blocks(stretched(frames[-1].counts)), _blocks(self._pattern(frames)), bars
            )
        return Group(Text(f"{visible(self._title)}, exposure {len(frames)}"), panels)

    def _pattern(self, frames: Sequence[Exposure]) -> np.ndarray:
        """(rows, columns, 3): the LEDs that are lit, or the regions read so far."""
        if isinstance(self.sensor, LiveLeds):
            task, levels = self.sensor.task, frames[-1].light.levels[self.sensor.rig.drive.lights]
            places, colours = led_colours(levels, task.leds, task.config.leds.wavelengths_nm)
            cells = (places - places.min(0)) / (np.ptp(places) or 1) * (SIDE // 2 - 1)
            picture = np.zeros((SIDE // 2, SIDE // 2, 3))
            np.maximum.at(picture, tuple(cells.round().astype(int).T[::-1]), colours)
            return picture
        field = self.sensor.field
        picture = np.full((field.height, field.width, 3), 0.15)
        for frame in frames:
            top, left = frame.region.top - field.top, frame.region.left - field.left
            area = picture[top : top + frame.region.height, left : left + frame.region.width]
            area[:] = (1, 0.83, 0) if frame is frames[-1] else area + 0.15
        return picture.clip(0, 1)


@contextmanager
def live_view(run: Run, sensor: LiveSensor, slowly: bool) -> Iterator[LiveView]:
    """Where standard error is no terminal, each step is printed after the last."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    view = LiveView(run, sensor, console, VIRTUAL_PAUSE_S * (slowly and console.is_terminal))
    if not console.is_terminal:
        yield view
        return
    with Live(view, console=console, refresh_per_second=10, redirect_stdout=False):
        yield view


def _blocks(picture: np.ndarray) -> Text:
    """(rows, columns, 3) from 0 to 1 as half blocks, each of which holds two pixels."""
    scale = max(picture.shape[:2]) / SIDE
    rows, columns = (
        ((np.arange(n) + 0.5) * side / n).astype(int)
        for side in picture.shape[:2]
        for n in [2 * max(round(side / scale / 2), 1)]
    )
    levels, text = (255 * picture[rows][:, columns]).astype(int).tolist(), Text()
    for upper, lower in zip(levels[::2], levels[1::2], strict=True):
        for above, below in zip(upper, lower, strict=True):
            text.append("▀", Style(color=Color.from_rgb(*above), bgcolor=Color.from_rgb(*below)))
        text.append("\n")
    return text
