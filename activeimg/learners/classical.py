"""Tuning a classical LED baseline: its annulus and its colours, by short trials on validation."""

import logging
from collections.abc import Sequence
from typing import Any

from activeimg.learners.a2c import ActorCritic
from activeimg.learners.datamodule import TrainingData
from activeimg.learners.fitting import trial_loss
from activeimg.runs.config import Config
from activeimg.tasks.led_patterns import CLASSICAL, ring_choices
from activeimg.tasks.leds import LedTask

TRIAL_SHARE = 0.04  # of the run's training, for each candidate

log = logging.getLogger(__name__)


def settle_light(config: Config, data: TrainingData) -> Config:
    """Fill in `light.ring` and `light.colour`, where the policy needs them."""
    if config.policy not in CLASSICAL or not isinstance(data.task, LedTask):
        return config
    colours = sorted(set(data.task.leds.colours.tolist()))
    needs_colour = config.light.colour is None and len(colours) > 1
    if needs_colour:
        config = config.changed(light={"colour": "all"})
    if config.policy == "ring" and config.light.ring is None:
        config = _best(config, data, "ring", ring_choices(data.task.leds))
    if needs_colour:
        config = _best(config, data, "colour", ["all", "in-turn", *colours])
    return config


def _best(config: Config, data: TrainingData, key: str, values: Sequence[Any]) -> Config:
    def loss(value: Any) -> float:
        learner = ActorCritic(config.changed(light={key: value}), data.task.summary)
        result = trial_loss(learner, data, TRIAL_SHARE)
        log.info("%s: light.%s %s has a validation loss of %.3f", config.policy, key, value, result)
        return result

    return config.changed(light={key: min(values, key=loss)})
