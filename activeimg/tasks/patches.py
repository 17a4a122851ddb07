"""The patch task: its sensor, agent and reward, built from settings."""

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
from activeimg.errors import UserError
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.augment import augment
from activeimg.tasks.base import Task
from activeimg.tasks.settings import SensorConfig, TaskConfig
from activeimg.tasks.summary import DataSummary, as_fields

POSITIONS_PER_SIDE = 24  # an automatic stride aims for no more, but leaves no gaps


class PatchTask(Task):
    """Square regions of an image, perhaps after a binned preview of it."""

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        sensor = _fit_to_field(config.sensor, *summary.shape[1:])
        super().__init__(config.model_copy(update={"sensor": sensor}), summary)
        self.sensor, self.looks = _sensor_and_looks(self.config, summary.shape)
        self.preview_acquisitions = int(self.sensor.preview_size is not None)
        self.full_samples = summary.shape[1] * summary.shape[2]
        self._action_names = self.sensor.action_names()

    @property
    def values_per_specimen(self) -> int:
        return math.prod(self.summary.shape)

    def action_name(self, action: Any) -> str:
        return self._action_names[action]

    def describe(self) -> str:
        sensor, (_, height, width) = self.sensor, self.summary.shape
        parts = []
        if sensor.preview_size is not None:
            parts.append("the field at {}×{}".format(*sensor.preview_size))
        if self.looks:
            scales = f" at {sensor.scales} scales" if sensor.scales > 1 else ""
            patches = "patch" if self.looks == 1 else "patches"
            parts.append(f"{self.looks} {patches} of {sensor.patch}×{sensor.patch}{scales}")
        share = (sensor.preview_cost + self.looks * sensor.look_cost) / (height * width)
        return f"{' and '.join(parts)}, or {share:.1%} of the {height}×{width} pixels"

    def environment(
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        fields = as_fields(images)
        return SensorEnvironment(self.sensor, fields, self.looks, labels, self.reward, generator)

    def training_environment(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        fields = augment(as_fields(images), self.config.augment, generator)
        return self.environment(fields, labels, generator)

    def new_agent(self) -> Agent:
        settings, sensor, summary = self.config.agent, self.sensor, self.summary
        mean, std = torch.tensor(summary.mean), torch.tensor(summary.std)
        encoder, policy, preview_encoder = None, None, None
        if sensor.preview_size is not None:
            preview_encoder = FieldEncoder(
                (summary.shape[0], *sensor.preview_size),
                Standardise(mean, std),
                settings.width,
                settings.channels,
            )
        if self.looks:
            encoder = LookEncoder(
                sensor.measurement_shape,
                sensor.action_features(),
                Standardise(mean, std),
                settings.encoder,
                settings.width,
                settings.channels,
            )
            policy = self._new_policy(preview_encoder)
        memory = MaxMemory(settings.width, self.looks)
        classifier = LinearClassifier(settings.width, len(summary.classes))
        return Agent(encoder, memory, policy, classifier, preview_encoder, self._new_exit_policy())

    def _new_policy(self, preview_encoder: FieldEncoder | None) -> nn.Module:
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
            self.sensor.footprints(*preview_encoder.grid) if preview_encoder else None,
            preview_encoder.scene_width if preview_encoder else 0,
        )


def _fit_to_field(settings: SensorConfig, height: int, width: int) -> SensorConfig:
    """Fill in the sizes that were left to us."""
    shorter = min(height, width)
    patch = settings.patch or min(max(shorter // 4, 4), 16, shorter)
    spread = math.ceil((max(height, width) - patch) / (POSITIONS_PER_SIDE - 1))
    stride = settings.stride or max(patch // 2, min(spread, patch), 1)
    preview = settings.preview
    if preview == "auto":
        preview = math.ceil(height / 5), math.ceil(width / 5)
    return SensorConfig(patch=patch, stride=stride, scales=settings.scales, preview=preview)


def _sensor_and_looks(config: TaskConfig, shape: tuple[int, int, int]) -> tuple[PatchSensor, int]:
    settings, (_, height, width) = config.sensor, shape
    patch, stride, preview = settings.patch, settings.stride, settings.preview
    assert patch and stride and preview != "auto"
    sensor = PatchSensor(shape, patch, stride, settings.scales, preview)

    looks = config.budget - (preview is not None)
    if looks > sensor.num_actions:
        raise UserError(
            f"budget is {config.budget}, but a {patch}-pixel patch at stride {stride} has only "
            f"{sensor.num_actions} positions in {height}×{width} images. "
            "Lower budget, sensor.patch or sensor.stride."
        )
    if config.policy == "full":
        return PatchSensor(shape, patch, stride, preview=(height, width)), 0
    if config.policy == "low-res":
        samples = sensor.preview_cost + looks * sensor.look_cost
        return PatchSensor(shape, patch, stride, preview=_binned_size(height, width, samples)), 0
    return sensor, looks


def _binned_size(height: int, width: int, samples: int) -> tuple[int, int]:
    """A size of about the field's proportions that holds at most `samples`."""
    rows = min(max(math.isqrt(samples * height // width), 1), height, samples)
    return rows, min(samples // rows, width)
