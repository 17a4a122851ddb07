"""The endoscope task: move a small window over tissue until it is on the lesion."""

import math
from typing import Any

import torch
from torch import Tensor

from activeimg.agents.agent import Agent
from activeimg.agents.control import control_agent
from activeimg.data.tissue import MOVE, WINDOW
from activeimg.episodes.navigation import FRAMES, MOVES, NavigationEnvironment
from activeimg.errors import UserError
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.base import Task
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary

NO_CLASSES = "The endoscope has no classes to predict. Score it with `activeimg evaluate`."


class EndoscopeTask(Task):
    """The budget counts moves, and a scene's label is where its lesion lies."""

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        super().__init__(config, summary)
        if config.budget < 2:
            raise UserError("The endoscope needs a budget of at least 2 moves.")
        self.camera = PatchSensor(summary.shape, WINDOW, MOVE)
        self.looks, self.preview_acquisitions = config.budget, 1
        self.full_samples = math.prod(summary.shape[1:])
        self.observation_shape = (FRAMES * summary.shape[0], WINDOW, WINDOW)

    @property
    def values_per_specimen(self) -> int:
        return math.prod(self.summary.shape)

    def describe(self) -> str:
        return f"a {WINDOW}×{WINDOW} window, for up to {self.looks} moves of {MOVE} pixels"

    def action_name(self, action: Any) -> str:
        return list(MOVES)[action]

    def environment(  # type: ignore[override]
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> NavigationEnvironment:
        if labels is None:
            raise UserError(NO_CLASSES)
        return NavigationEnvironment(self.camera, images, labels, self.looks, generator)

    training_environment = environment  # type: ignore[assignment]

    def new_agent(self) -> Agent:
        settings = self.config.agent
        return control_agent(self.observation_shape, len(MOVES), settings.width, settings.channels)
