"""Giving a patch agent the classifier that `classifier` describes."""

from typing import cast

import torch
from torch import nn

from activeimg.agents.agent import Agent
from activeimg.agents.canvas import CanvasMemory, PaintingEncoder, PaintingPreviewEncoder, Resize
from activeimg.agents.canvas_classifier import CanvasClassifier, ImageReader
from activeimg.agents.encoders import Standardise
from activeimg.errors import UserError
from activeimg.sensors.patches import PatchSensor
from activeimg.tasks.base import Task
from activeimg.tasks.networks import find_head, load_file, new_network, replace_head
from activeimg.tasks.own_settings import ClassifierConfig


def use_own_classifier(agent: Agent, task: Task, sensor: PatchSensor) -> None:
    """Make the agent paint a canvas, and answer by the configured network."""
    shape, width = task.summary.shape, task.config.agent.width
    if agent.encoder is not None:
        agent.encoder = PaintingEncoder(agent.encoder, shape, sensor.origins())
    if agent.preview_encoder is not None and sensor.preview_size is not None:
        painter = PaintingPreviewEncoder(agent.preview_encoder, shape, sensor.preview_size)
        agent.preview_encoder = painter
    agent.memory = CanvasMemory(cast(nn.Module, agent.memory), width, shape)
    blank = torch.tensor(task.summary.mean)
    agent.classifier = CanvasClassifier(_new_reader(task), shape, blank, width)


def _new_reader(task: Task) -> ImageReader:
    settings, classes = task.config.classifier, task.summary.classes
    assert settings.size is not None
    columns, network = _columns(settings.classes, classes), new_network(settings)
    standardise = _standardise(settings, network, task.summary.shape[0])
    head, outputs = find_head(network, torch.zeros(2, len(standardise.mean), *settings.size))

    wanted = len(settings.classes or classes)
    mismatch = f"classifier.model has {outputs} output(s) for {wanted} class(es)"
    if outputs == 1 and wanted == 2:
        raise UserError(f"{mismatch}. Set classifier.classes to the one that its logit favours.")
    if outputs != wanted:
        if head is None:
            raise UserError(f"{mismatch}, and ends in no layer to replace. Set classifier.args.")
        replace_head(network, head, wanted)
    file = settings.weights_file
    keeps_head = outputs == wanted if file is None else load_file(network, file, head)
    if settings.weights and settings.classes and not keeps_head:
        raise UserError(
            f"classifier.classes names {wanted} output(s), but classifier.weights has another "
            "number. Name every output, or none to train a new head."
        )
    if settings.frozen:
        network.requires_grad_(False)
        if head is not None and not keeps_head:
            network.get_submodule(head).requires_grad_(True)
    rate = None if settings.frozen else settings.learning_rate
    resize = Resize(task.summary.shape[1:], settings.size)
    return ImageReader(network.train(), resize, standardise, columns, rate, task.looks)


def _columns(outputs: tuple[str, ...] | None, classes: tuple[str, ...]) -> list[int]:
    """Which output stands for each class of the data."""
    if outputs is None:
        return list(range(len(classes)))
    if len(outputs) == 1 and len(classes) == 2 and outputs[0] in classes:
        return [int(name == outputs[0]) for name in classes]
    if any(outputs.count(name) != 1 for name in classes):
        raise UserError(
            f"classifier.classes must name each of the data's classes once: {', '.join(classes)}."
        )
    return [outputs.index(name) for name in classes]


def _standardise(settings: ClassifierConfig, network: nn.Module, channels: int) -> Standardise:
    """With a value for each channel of the network, so that it also spreads grey over them."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    taken = next((layer.in_channels for layer in layers), channels)
    channels = 3 if (channels, taken) == (1, 3) else channels
    mean, std = torch.tensor(settings.mean), torch.tensor(settings.std)
    if {len(mean), len(std)} - {1, channels}:
        raise UserError(
            f"classifier.model is given {channels} channel(s), so classifier.mean and "
            "classifier.std need that many values, or one."
        )
    return Standardise(mean.expand(channels), std.expand(channels))
