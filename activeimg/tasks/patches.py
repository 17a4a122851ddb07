"""The patch task: its sensor, agent and reward, built from settings."""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.agents.encoders import FieldEncoder, Standardise
from activeimg.episodes.environment import SensorEnvironment
from activeimg.errors import UserError
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.augment import draw_changes
from activeimg.tasks.looking import LookingTask
from activeimg.tasks.networks import with_input_choices
from activeimg.tasks.own_classifier import use_own_classifier
from activeimg.tasks.settings import SensorConfig, TaskConfig
from activeimg.tasks.stored_fields import StoredFields, StoredFieldSensor
from activeimg.tasks.summary import DataSummary

POSITIONS_PER_SIDE = 24  # an automatic stride aims for no more, and leaves gaps only past the most
SPARSENESS = 6  # a large field with so many times the pixels that are acquired is read in place
# Automatic sizes stop growing with the field, so that an episode's cost does too.
USUAL_PATCH, LARGEST_PATCH, PATCHES_PER_SIDE = 16, 32, 32
PREVIEW_BINNING, LARGEST_PREVIEW = 5, 64
MOST_POSITIONS = 128**2


class PatchTask(LookingTask):
    """Square regions of an image, perhaps after a binned preview of it."""

    sensor: PatchSensor

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        sensor = _fit_to_field(config.sensor, *summary.shape[1:])
        classifier = with_input_choices(config.classifier, summary.shape[1:])
        chosen = {"sensor": sensor, "classifier": classifier}
        super().__init__(config.model_copy(update=chosen), summary)
        self.sensor, self.looks = _sensor_and_looks(self.config, summary.shape)
        self.preview_acquisitions = int(self.sensor.preview_size is not None)
        self.full_samples = summary.shape[1] * summary.shape[2]
        self._action_names = self.sensor.action_names()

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

    @property
    def reads_in_place(self) -> bool:
        sensor = self.sensor
        covered = self.looks * sum(sensor.patch**2 * 4**scale for scale in range(sensor.scales))
        is_sparse = SPARSENESS * (covered + sensor.preview_cost) <= self.full_samples
        return is_sparse and self.has_large_fields

    def take(self, images: np.ndarray, rows: np.ndarray) -> Any:
        in_place = self.reads_in_place and images.shape[1:] == self.summary.shape
        return StoredFields(images, rows) if in_place else super().take(images, rows)

    def environment(
        self, images: Any, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        if not isinstance(images, StoredFields):
            return super().environment(images, labels, generator)
        sensor, fields = StoredFieldSensor(self.sensor), cast(Tensor, images)
        return SensorEnvironment(sensor, fields, self.looks, labels, self.reward, generator)

    def training_environment(
        self, images: Any, labels: Tensor, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        if not isinstance(images, StoredFields):
            return super().training_environment(images, labels, generator)
        changes = draw_changes(images.shape, self.config.augment, generator, images.device)
        return self.environment(images.changed(*changes), labels, generator)

    def new_agent(self) -> Agent:
        agent = super().new_agent()
        if self.config.classifier.model is not None:
            use_own_classifier(agent, self, self.sensor)
        return agent

    def _new_preview_encoder(self) -> FieldEncoder:
        assert self.sensor.preview_size is not None
        shape, settings = (self.summary.shape[0], *self.sensor.preview_size), self.config.agent
        return FieldEncoder(shape, self._standardise(), settings.width, settings.channels)

    def _new_encoder(self) -> nn.Module:
        return self._look_encoder(self.sensor.measurement_shape, self._standardise())

    def _footprints(self, scene: FieldEncoder) -> Tensor:
        return self.sensor.footprints(*scene.grid)

    def _standardise(self) -> Standardise:
        return Standardise(torch.tensor(self.summary.mean), torch.tensor(self.summary.std))


def whole_field_sensor(
    policy: str, shape: tuple[int, int, int], patch: int, stride: int, samples: int
) -> PatchSensor:
    """That of `full`, or of `low-res` with as many `samples` as the budget holds."""
    size = shape[1:] if policy == "full" else _binned_size(*shape[1:], samples)
    return PatchSensor(shape, patch, stride, preview=size)


def _fit_to_field(settings: SensorConfig, height: int, width: int) -> SensorConfig:
    """Fill in the sizes that were left to us."""
    shorter, longer = sorted((height, width))
    largest = min(max(shorter // PATCHES_PER_SIDE, USUAL_PATCH), LARGEST_PATCH)
    patch = settings.patch or min(max(shorter // 4, 4), largest, shorter)
    spread = math.ceil((longer - patch) / (POSITIONS_PER_SIDE - 1))
    sparsest = math.ceil(math.sqrt(height * width / MOST_POSITIONS))
    stride = settings.stride or max(patch // 2, min(spread, patch), sparsest)
    preview = settings.preview
    if preview == "auto":
        binning = max(PREVIEW_BINNING, math.sqrt(height * width) / LARGEST_PREVIEW)
        preview = math.ceil(height / binning), math.ceil(width / binning)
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
    if config.policy in ("full", "low-res"):
        samples = sensor.preview_cost + looks * sensor.look_cost
        return whole_field_sensor(config.policy, shape, patch, stride, samples), 0
    return sensor, looks


def _binned_size(height: int, width: int, samples: int) -> tuple[int, int]:
    """A size of about the field's proportions that holds at most `samples`."""
    rows = min(max(math.isqrt(samples * height // width), 1), height, samples)
    return rows, min(samples // rows, width)
