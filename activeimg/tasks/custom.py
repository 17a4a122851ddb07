"""The task of a user's own sensor."""

import math

import torch
from torch import Tensor, nn

from activeimg.agents.encoders import FieldEncoder, Standardise
from activeimg.errors import UserError
from activeimg.sensors.own import OwnSensor, checked_sensor
from activeimg.tasks.looking import LookingTask
from activeimg.tasks.own_code import blaming, import_named
from activeimg.tasks.patches import whole_field_sensor
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary

SPECIMENS_FOR_STATISTICS = 256


class CustomTask(LookingTask):
    """Images behind `custom.sensor`. `full` and `low-res` read the images themselves."""

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        super().__init__(config, summary)
        settings = config.custom
        assert settings.sensor is not None
        kind = import_named(settings.sensor)
        problem = f"custom.sensor failed on images of shape {summary.shape}"
        with blaming(problem, "Correct it, or custom.sensor_args."):
            own = checked_sensor(lambda: kind(summary.shape, **settings.sensor_args), summary.shape)
        self.sensor, self.looks = own, config.budget - (own.preview_cost > 0)
        self.repeats, self._action_names = own.repeats, own.action_names()
        if self.looks > own.num_actions and not own.repeats:
            raise UserError(
                f"budget is {config.budget}, but custom.sensor has only {own.num_actions} actions. "
                "Lower budget, or give the sensor `repeats = True`."
            )
        self.full_samples = math.prod(summary.shape[1:])
        if config.policy in ("full", "low-res"):
            samples = int(own.preview_cost + self.looks * own.look_cost)
            side = min(summary.shape[1:])
            self.sensor = whole_field_sensor(config.policy, summary.shape, side, side, samples)
            self.looks = 0
        self.preview_acquisitions = int(self.sensor.preview_cost > 0)

    def describe(self) -> str:
        if not isinstance(self.sensor, OwnSensor):
            return "the field at {}×{}".format(*self.sensor.preview_size)
        looks = f"{self.looks} of the {self.sensor.num_actions} measurements"
        name = type(self.sensor.own).__name__
        return f"{'a preview and ' * self.preview_acquisitions}{looks} of {name}"

    def _new_preview_encoder(self) -> FieldEncoder:
        views, settings = self.sensor.preview(self._examples()), self.config.agent
        return FieldEncoder(views.shape[1:], _standardise(views), settings.width, settings.channels)

    def _new_encoder(self) -> nn.Module:
        measured = self.sensor.sample(self._examples())
        depth, rows, columns = (1, 1, *measured.shape[1:])[-3:]
        shape = 1, depth, rows, columns
        scale = _standardise(measured.reshape(-1, *shape[1:]))
        return _Reshaping(self._look_encoder(shape, scale), shape)

    def _examples(self) -> Tensor:
        """Training images. A stored agent has none, and brings its statistics in its weights."""
        try:
            sample = self.summary.sample()
        except UserError:
            return torch.zeros(2, *self.summary.shape)
        return sample[:: math.ceil(len(sample) / SPECIMENS_FOR_STATISTICS)]


class _Reshaping(nn.Module):
    """Hands a measurement to an encoder as a glimpse of one scale."""

    def __init__(self, encoder: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder, self.shape = encoder, shape

    def forward(self, choice: Tensor, measurement: Tensor) -> Tensor:
        return self.encoder(choice, measurement.reshape(-1, *self.shape))


def _standardise(examples: Tensor) -> Standardise:
    """From (N, C, H, W)."""
    std, mean = torch.std_mean(examples, dim=(0, 2, 3), correction=0)
    return Standardise(mean, torch.where(std > 0, std, 1.0))


def check_own_parts(config: TaskConfig) -> None:
    """Refuse a sensor or a classifier of the user's that the other settings would pass over."""
    is_custom = config.custom.sensor is not None
    if is_custom and config.sensor.kind != "patches":
        raise UserError("custom.sensor reads images. Start from the images preset.")
    if config.classifier.model is not None and (is_custom or config.sensor.kind != "patches"):
        raise UserError(
            "classifier.model reads a canvas of pixels, which only the built-in patch sensor "
            "paints. Remove it, or use that sensor."
        )
