"""Sample episodes, step by step, exactly as they were scored."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

import numpy as np
import torch

from activeimg.evaluation.held_out import Evaluation
from activeimg.reporting.figures import Box
from activeimg.reporting.led_figures import pattern_picture
from activeimg.reporting.pictures import coloured, display_range, stretched
from activeimg.tasks.base import Task
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

STACK_FRAMES_SHOWN = 4
CLASSES_SHOWN = 5
BLANK = 90  # the grey that stands for a specimen that is withheld


@dataclass(frozen=True)
class Step:
    """One acquisition. Pictures are (H, W, 3) from 0 to 1."""

    action: str
    boxes: list[Box] = field(default_factory=list)
    """Finest scale first."""
    pattern: np.ndarray | None = None
    measured: list[tuple[str, np.ndarray]] = field(default_factory=list)
    """What the sensor returned, with captions."""


@dataclass(frozen=True)
class Episode:
    """The full budget on one specimen."""

    name: str
    patient: str | None
    label: int
    image: np.ndarray
    """(C, H, W). For a stack, the mean of its frames."""
    steps: list[Step]
    beliefs: np.ndarray
    """(steps, classes) probabilities."""
    answers: np.ndarray
    """(steps,) classes."""
    stop: int
    """The index of the step at which the stop rule answered."""

    @property
    def answer(self) -> int:
        return int(self.answers[self.stop])

    @property
    def correct(self) -> bool:
        return self.answer == self.label

    @property
    def confidences(self) -> np.ndarray:
        """(steps,), the chance that each answer is right."""
        return self.beliefs[np.arange(len(self.answers)), self.answers]

    @property
    def contenders(self) -> list[int]:
        """The few classes worth a bar: the true one, the answer, and those believed most."""
        ranked = np.argsort(-self.beliefs.max(0), kind="stable").tolist()
        return sorted(list(dict.fromkeys([self.label, self.answer, *ranked]))[:CLASSES_SHOWN])

    def without_specimen(self) -> "Episode":
        """Only the choices and beliefs: no pixel, and no name."""
        image = np.full((1, *self.image.shape[1:]), BLANK, np.uint8)
        steps = [replace(step, measured=[]) for step in self.steps]
        return replace(self, name="", patient=None, image=image, steps=steps)


def sample_episodes(evaluation: Evaluation) -> Iterator[Episode]:
    """Two right answers, then a mistake, and so on, for as long as the caller likes.

    Right answers are drawn at random from each class in turn. Mistakes come most confident first.
    """
    scored = evaluation.scored
    confidences, correct = scored.confidences(early=True), scored.correct(early=True)
    wrong = np.flatnonzero(~correct)[np.argsort(-confidences[~correct], kind="stable")]
    right = np.random.default_rng(0).permutation(np.flatnonzero(correct))
    turn = np.zeros(len(right), dtype=int)
    for label in np.unique(scored.labels):
        members = scored.labels[right] == label
        turn[members] = np.arange(members.sum())
    right = right[np.lexsort((scored.labels[right], turn))]
    for row in chain.from_iterable(zip_longest(right[::2], right[1::2], wrong)):
        if row is not None:
            index = evaluation.indices[row]
            image, steps = _steps(
                scored.task,
                np.array(evaluation.specimens.images[index]),
                scored.outcomes.actions[row],
            )
            yield Episode(
                name=evaluation.specimens.names[index],
                patient=scored.groups[row] if scored.groups else None,
                label=int(scored.labels[row]),
                image=image,
                steps=steps,
                beliefs=scored.outcomes.probabilities[row],
                answers=scored.outcomes.answers[row],
                stop=int(scored.stop_steps[row]),
            )


def _steps(task: Task, image: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, list[Step]]:
    """The specimen to show, and a step for each answer."""
    chosen = actions[len(actions) - task.looks :]
    if isinstance(task, PatchTask):
        return image, list(_patch_steps(task, image, chosen))
    if isinstance(task, LedTask):
        stack = task.stacks(torch.from_numpy(image)[None])
        shown = image if task.simulation else stack[0].mean(0).numpy()
        return shown, list(_led_steps(task, stack, chosen))
    names = ["preview"] * (len(actions) - task.looks) + [task.action_name(x) for x in chosen]
    return image, [Step(name) for name in names]


def _patch_steps(task: PatchTask, image: np.ndarray, actions: np.ndarray) -> Iterator[Step]:
    sensor, fields = task.sensor, torch.from_numpy(image)[None].float()
    limits, prepared = display_range(image), sensor.prepare(fields)
    if (preview := sensor.preview(fields)) is not None:
        caption = "The field at {}×{}".format(*preview.shape[2:])
        shown = [(caption, coloured(preview[0].numpy(), *limits))]
        yield Step("preview" if task.looks else "whole field", measured=shown)
    for action in actions.tolist():
        boxes, scales = sensor.boxes(action), sensor.measure(prepared, torch.tensor([action]))[0]
        shown = [
            (f"{side}×{side} pixels", coloured(samples.numpy(), *limits))
            for (_, _, side), samples in zip(boxes, scales, strict=True)
        ]
        yield Step(task.action_name(action), boxes, measured=shown)


def _led_steps(task: LedTask, stack: torch.Tensor, actions: np.ndarray) -> Iterator[Step]:
    """Scoring keeps no frames, so its patterns are exposed again, with new noise."""
    generator = torch.Generator().manual_seed(0)
    sensor = replace(task.sensor, preview_generator=generator)
    if (frames := sensor.preview(stack)) is not None:
        leds = np.unique(np.linspace(0, len(task.leds) - 1, STACK_FRAMES_SHOWN).astype(int))
        shown = [(f"LED {led}", stretched(frames[0, led].numpy())) for led in leds]
        yield Step("each LED in turn", [], pattern_picture(np.ones(len(task.leds)), task), shown)
    for action in torch.from_numpy(actions):
        frame = sensor.measure(sensor.prepare(stack), action[None], generator)[0].numpy()
        weights = sensor.weights(action[None])[0].numpy()
        lit = int(np.count_nonzero(weights))
        name = task.action_name(action) if task.pattern_names else f"{lit} LED{'s' * (lit > 1)}"
        yield Step(name, [], pattern_picture(weights, task), [("The frame", stretched(frame))])
