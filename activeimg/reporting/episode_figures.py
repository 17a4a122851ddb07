"""Sample episodes as one figure, and as an animation."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from activeimg.reporting import figures
from activeimg.reporting.figures import MISTAKE_COLOUR, Chart, SampleEpisode, Strip, shortened
from activeimg.reporting.samples import Episode

EPISODES_DRAWN = 12
STRIPS_DRAWN = 6
EXPOSURES_DRAWN = 6
RIGHT_ANSWERS_ANIMATED = 5
MOST_FRAMES = 8  # of one episode
STEP_MS, ANSWER_MS = 800, 1800
RIGHT_COLOUR = "#1b7f4b"
EPISODE_COLUMNS = ("episode", "class", "step", "action", "answer", "confidence", "stopped")


def episode_chart(episodes: Sequence[Episode], classes: Sequence[str]) -> Chart:
    """Each specimen with its looks, or each pattern beside its frame."""
    if episodes[0].steps[0].pattern is None:
        fields = [_field(x, len(x.steps), _outcome(x, classes, "\n")) for x in episodes]
        figure = figures.episode_figure(fields)
    else:
        episodes = episodes[:STRIPS_DRAWN]
        figure = figures.strip_figure([_exposures(x, classes) for x in episodes])
    rows = [
        (number, classes[x.label], at + 1, step.action, *_belief(x, at, classes), int(at == x.stop))
        for number, x in enumerate(episodes, start=1)
        for at, step in enumerate(x.steps)
    ]
    return Chart("episodes", figure, EPISODE_COLUMNS, rows)


def animation(episodes: Sequence[Episode], classes: Sequence[str]) -> bytes:
    """A looping GIF of a few right answers and the first mistake, each up to where it stopped."""
    figure = Figure(figsize=(7.2, 2.7), dpi=100)
    canvas, frames, durations = FigureCanvasAgg(figure), [], []
    boxes = (0.02, 0.04, 0.27, 0.72), (0.31, 0.04, 0.27, 0.72), (0.62, 0.04, 0.36, 0.72)
    panels = [figure.add_axes(box) for box in boxes]
    heading = figure.text(0.02, 0.9, "", size=12, parse_math=False)
    right, wrong = ([x for x in episodes if x.correct == wanted] for wanted in (True, False))
    for episode in right[:RIGHT_ANSWERS_ANIMATED] + wrong[:1]:
        for at in np.unique(np.linspace(episode.stop, 0, MOST_FRAMES).round().astype(int)):
            _draw_step(panels, episode, at, classes)
            words, colour = f"Step {at + 1} of {len(episode.steps)}", "black"
            if at == episode.stop:
                words = (
                    f"Stops after {at + 1} of {len(episode.steps)}: {_outcome(episode, classes)}"
                )
                colour = RIGHT_COLOUR if episode.correct else MISTAKE_COLOUR
            heading.set(text=words, color=colour)
            with figures.any_script():
                canvas.draw()
            frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
            durations.append(ANSWER_MS if at == episode.stop else STEP_MS)
    buffer = io.BytesIO()
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
    )
    return buffer.getvalue()


def _draw_step(panels: Sequence[Axes], episode: Episode, at: int, classes: Sequence[str]) -> None:
    for axes in panels:
        for artist in (*axes.images, *axes.patches, *axes.texts):
            artist.remove()
        axes.set_axis_off()
    (chosen, measured, belief), step = panels, episode.steps[at]
    if step.pattern is None:
        figures.draw_episode(chosen, _field(episode, at + 1, "Specimen"), size=10)
        chosen.title.set_color("black")
    else:
        _show(chosen, "LEDs", step.pattern)
    if step.measured:
        _show(measured, "Measured", _tiled([picture for _, picture in step.measured]))
    for row, label in enumerate(episode.contenders):
        share = episode.beliefs[at, label]
        belief.barh([row] * 2, [1, share], 0.3, color=["0.9", figures.COLOURS["adaptive"]])
        belief.text(0, row - 0.22, shortened(classes[label], 26), size=9, parse_math=False)
        belief.text(1, row - 0.22, f"{share:.1%}", size=9, ha="right")
    belief.set(xlim=(0, 1), ylim=(max(row, 3) + 0.2, -0.7))
    belief.set_title("Belief", size=10)


def _show(axes: Axes, title: str, picture: np.ndarray) -> None:
    axes.imshow(picture, extent=(0, picture.shape[1], picture.shape[0], 0))
    axes.set_title(title, size=10)


def _tiled(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures of one size in a square, with white lines between them."""
    across, (height, width, _) = math.ceil(len(pictures) ** 0.5), pictures[0].shape
    sheet = np.ones((across * (height + 1) - 1, across * (width + 1) - 1, 3))
    for number, picture in enumerate(pictures):
        top, left = number // across * (height + 1), number % across * (width + 1)
        sheet[top : top + height, left : left + width] = picture
    return sheet


def _field(episode: Episode, steps: int, caption: str) -> SampleEpisode:
    looks = [step.boxes for step in episode.steps[:steps]]
    return SampleEpisode(episode.image, looks, caption, episode.correct, episode.stop + 1)


def _exposures(episode: Episode, classes: Sequence[str]) -> Strip:
    tiles = []
    for at, step in enumerate(episode.steps[:EXPOSURES_DRAWN]):
        assert step.pattern is not None
        fade = 0.75 * (at > episode.stop)
        for picture in (step.pattern, *(frame for _, frame in step.measured[:1])):
            tiles.append(("", picture + fade * (1 - picture)))
    return Strip(_outcome(episode, classes), tiles, "black" if episode.correct else MISTAKE_COLOUR)


def _belief(episode: Episode, at: int, classes: Sequence[str]) -> tuple[str, float]:
    return classes[episode.answers[at]], float(episode.confidences[at])


def _outcome(episode: Episode, classes: Sequence[str], separator: str = ", ") -> str:
    answer, confidence = _belief(episode, episode.stop, classes)
    truth = shortened(classes[episode.label], 16)
    return f"is {truth}{separator}said {shortened(answer, 16)} ({confidence:.0%})"
