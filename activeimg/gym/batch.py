"""A batch of a run's episodes, stepped from outside and rewarded by its classifier."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from activeimg.agents.state import Action
from activeimg.episodes.loop import Recording
from activeimg.errors import UserError
from activeimg.evaluation.held_out import choose_specimens, labels_of_run
from activeimg.optics.levels import quantise
from activeimg.runs.run import Run, load_run
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

Arrays = dict[str, np.ndarray]


class SteppedBatch:
    """Every episode spends the whole budget, so they all end together.

    Args:
        kind: The sensor that the run must have.
        data, split: Which specimens are drawn, as in `evaluate`.
    """

    def __init__(
        self,
        kind: str,
        run: str | Path | Run | None = None,
        data: str | Path | None = None,
        split: str = "train",
    ) -> None:
        if run is None:
            raise UserError("Pass run=RUN, a trained run whose classifier gives the reward.")
        self.run = load_run(run)
        task = self.task = self.run.task
        if self.run.config.sensor.kind != kind or not task.looks:
            raise UserError(f"The run in {self.run.folder.path} does not choose among {kind}.")
        self.specimens, self.indices = choose_specimens(self.run, data, split)
        self.labels = labels_of_run(self.specimens, self.run.classes)
        self._features: Tensor | None
        shape: tuple[int, ...]
        if isinstance(task, LedTask):
            camera, self._features = task.sensor.camera, task.codebook
            step = camera.electrons_per_count
            self._range = -camera.offset * step, (camera.max_count - camera.offset) * step
            self.action_space: spaces.Space = spaces.Box(0, 1, (len(task.leds),))
            shape = task.sensor.shape[1:]
        elif isinstance(task, PatchTask):
            self._features, self._range = task.sensor.action_features(), (0, 1)
            shape = task.sensor.measurement_shape
        else:
            raise UserError("Only the built-in sensors are Gymnasium environments.")
        if self._features is not None:
            self.action_space = spaces.Discrete(len(self._features))
        (width,) = self.action_space.shape or cast(Tensor, self._features).shape[1:]
        self._blank = {"measurement": torch.zeros(shape), "action": torch.zeros(width)}
        first = self.reset(1, np.random.default_rng(0))
        ranges = dict.fromkeys(first, (0.0, 1.0)) | {"measurement": self._range}
        boxes = {name: spaces.Box(*ranges[name], x.shape[1:]) for name, x in first.items()}
        self.observation_space = spaces.Dict(list(boxes.items()))

    @torch.no_grad()
    def reset(self, count: int, random: np.random.Generator) -> Arrays:
        chosen = random.choice(self.indices, count)
        images, self._labels = (
            torch.from_numpy(x[chosen]) for x in (self.specimens.images, self.labels)
        )
        generator = torch.Generator().manual_seed(int(random.integers(2**62)))
        environment = self.task.environment(images, self._labels, generator)
        self._recording = Recording(self.run.agent, environment)
        return self._observe({k: x.expand(count, *x.shape) for k, x in self._blank.items()})

    @torch.no_grad()
    def step(self, actions: np.ndarray) -> tuple[Arrays, np.ndarray, bool, dict[str, Any]]:
        """The observations, the rewards, whether the budget is spent, and then who was right."""
        recording = self._recording
        if recording.seen.terminated.all():
            raise UserError("The episode has ended. Call reset.")
        if self._features is None:
            # Any weights become a pattern that the LEDs can show. All dark means all equal.
            weights = torch.tensor(actions, dtype=torch.float32).clamp(min=1e-9)
            choice = features = quantise(
                weights / weights.sum(1, True), self.run.config.leds.levels
            )
        else:
            choice = torch.tensor(actions, dtype=torch.long)
            features = self._features[choice]
        own_view = self.run.agent.act(recording.state, recording.seen.mask)
        recording.take(Action(choice, recording.seen.terminated), own_view)
        episodes, is_over = recording.episodes(), bool(recording.seen.terminated.all())
        rewards = recording.environment.rewards(episodes)[-1]
        logits, measurement = episodes.responses.class_logits, recording.seen.measurement
        assert logits is not None and measurement is not None
        facts = {"is_success": (logits[-1].argmax(1) == self._labels).numpy()} if is_over else {}
        seen = self._observe({"measurement": measurement.clamp(*self._range), "action": features})
        return seen, rewards.numpy(), is_over, facts

    def masks(self) -> np.ndarray | None:
        """(B, A), false for a patch that has been read, which would waste the look."""
        mask = self._recording.seen.mask
        return None if mask is None else mask.numpy()

    def _observe(self, latest: dict[str, Tensor]) -> Arrays:
        seen = latest | {"remaining": self._recording.seen.remaining[:, None] / self.task.looks}
        if (preview := self._recording.first.measurement) is not None:
            seen["preview"] = preview.clamp(0, 1)
        return {name: values.numpy().copy() for name, values in seen.items()}
