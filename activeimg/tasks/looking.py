"""What the tasks share whose agent chooses from a set of looks at an image."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.agents.classifiers import LinearClassifier
from activeimg.agents.encoders import FieldEncoder, LookEncoder, Standardise
from activeimg.agents.memory import MaxMemory
from activeimg.agents.policies import AdaptivePolicy, FixedPolicy, RandomPolicy
from activeimg.episodes.environment import SensorEnvironment
from activeimg.tasks.augment import augment
from activeimg.tasks.base import Task
from activeimg.tasks.summary import as_fields

LARGE_SIDE = 96


class LookingTask(Task):
    """A subclass sets `sensor` and `_action_names`, and says how its measurements are encoded."""

    sensor: Any
    repeats = False
    _action_names: list[str]

    @property
    def values_per_specimen(self) -> int:
        return math.prod(self.summary.shape)

    @property
    def has_large_fields(self) -> bool:
        """Whether half a pixel is nothing to a shape, so that augmenting need not interpolate."""
        return math.prod(self.summary.shape[1:]) >= LARGE_SIDE**2

    def action_name(self, action: Any) -> str:
        return self._action_names[action]

    def environment(
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        return SensorEnvironment(
            self.sensor, as_fields(images), self.looks, labels, self.reward, generator, self.repeats
        )

    def training_environment(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        fields = augment(as_fields(images), self.config.augment, generator, self.has_large_fields)
        return self.environment(fields, labels, generator)

    def new_agent(self) -> Agent:
        preview_encoder = self._new_preview_encoder() if self.preview_acquisitions else None
        encoder, policy, width = None, None, self.config.agent.width
        if self.looks:
            encoder, policy = self._new_encoder(), self._new_policy(preview_encoder)
        memory = MaxMemory(width, self.looks)
        classifier = LinearClassifier(width, len(self.summary.classes))
        return Agent(encoder, memory, policy, classifier, preview_encoder, self._new_exit_policy())

    def _new_preview_encoder(self) -> FieldEncoder:
        raise NotImplementedError

    def _new_encoder(self) -> nn.Module:
        raise NotImplementedError

    def _footprints(self, scene: FieldEncoder) -> Tensor | None:
        """(A, cells), where it is known which part of a preview each action reads."""
        return None

    def _look_encoder(self, shape: tuple[int, int, int, int], scale: Standardise) -> LookEncoder:
        settings, features = self.config.agent, self.sensor.action_features()
        kind = settings.encoder if shape[2] == shape[3] else "dense"  # the CNN reads squares
        return LookEncoder(shape, features, scale, kind, settings.width, settings.channels)

    def _new_policy(self, scene: FieldEncoder | None) -> nn.Module:
        if self.config.policy == "random":
            return RandomPolicy(self.sensor.num_actions)
        features, settings = self.sensor.action_features(), self.config.agent
        if self.config.policy == "fixed":
            return FixedPolicy(features, self.looks)
        return AdaptivePolicy(
            features,
            self.looks,
            settings.width,
            settings.feature_gradient,
            self._footprints(scene) if scene else None,
            scene.scene_width if scene else 0,
        )
