"""Size the training: a batch that fits in memory, and bounded work on large images."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.episodes.loop import rollout
from activeimg.learners.choose import new_learner
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.fitting import choose_device
from activeimg.memory import check_memory, free_memory, shared_memory
from activeimg.runs.config import Config
from activeimg.tasks.led_patterns import CLASSICAL

COPIES_OF_WEIGHTS = 7  # with gradients, the optimiser's moments and workspace, and a checkpoint
COPIES_OF_IMAGES = 5  # as floats, while they are warped and measured
COPIES_OF_ACTIVATIONS = 2  # the backward pass makes a gradient for each
SMALLEST_BATCH = 8
SHARE_OF_FREE = 0.6
SHARE_OF_MACHINE = 0.25  # `compare` trains several runs at once
SMALLER_IMAGES = "Lower data.size, budget or the number of LEDs, or use more memory."

log = logging.getLogger(__name__)


def settle_batch_size(config: Config, data: TrainingData, chosen: int | None = None) -> Config:
    """Halve `training.batch_size` until a step fits, in the result and for `data`.

    Args:
        chosen: The size that a resumed run began with.
    """
    asked = config.training.batch_size
    size = chosen or _fitting_size(config, data)
    if size == asked:
        return config
    log.info("%s takes batches of %d, as %d would not fit in memory.", config.policy, size, asked)
    return _changed(config, data, batch_size=size)


def limit_pixels(config: Config, data: TrainingData) -> Config:
    """Apply `training.max_pixels`. Smaller batches keep up the number of steps."""
    settings = config.training
    if settings.max_pixels is None:
        return config
    planned = settings.episodes_on(data.training_count)
    episodes = max(1, settings.max_pixels // data.task.full_samples)
    if episodes >= planned:
        return config
    size = min(settings.batch_size, max(SMALLEST_BATCH, settings.batch_size * episodes // planned))
    log.info(
        "%s plays %s episodes, not %s, on images so large. Raise training.max_pixels for more.",
        config.policy,
        f"{episodes:,}",
        f"{planned:,}",
    )
    return _changed(config, data, episodes=episodes, batch_size=size)


def _changed(config: Config, data: TrainingData, **training: int) -> Config:
    data.config = data.config.changed(training=training)
    return config.changed(training=training)


def _fitting_size(config: Config, data: TrainingData) -> int:
    size, task = config.training.batch_size, data.task
    on_gpu = choose_device(config) == "cuda"
    # All ranks must choose alike, so a GPU counts for its whole memory.
    free = torch.cuda.get_device_properties(0).total_memory if on_gpu else free_memory()
    whole_image = 4 * COPIES_OF_IMAGES * task.values_per_specimen
    if not task.reads_in_place:
        check_memory(2 * whole_image, "Each specimen", SMALLER_IMAGES)
    if config.policy in CLASSICAL:  # its light is yet to be chosen, and its network is the same
        config = config.model_copy(update={"policy": "fixed"})
    with _limiting_weights(free), torch.random.fork_rng(devices=[]):
        learner = new_learner(config, task.summary)
    if not isinstance(data, SpecimenDataModule):
        return size
    free -= COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in learner.parameters())
    one, two = (_saved_bytes(learner.agent, data, count) for count in (1, 2))
    each = COPIES_OF_ACTIVATIONS * (two - one)
    if on_gpu or learner.needs_whole_images or not task.reads_in_place:
        each += whole_image
    check_memory(each, "Each episode", SMALLER_IMAGES, free)
    room = SHARE_OF_FREE * free
    if not on_gpu:
        room = min(room, shared_memory() * min(SHARE_OF_MACHINE, 0.5 / config.training.devices))
    while size > 1 and size * each > room:
        size //= 2
    return size


@contextmanager
def _limiting_weights(free: float) -> Iterator[None]:
    """Refuse a network as its weights are declared, before they are filled in."""
    total = 0

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        nonlocal total
        total += COPIES_OF_WEIGHTS * weight.nbytes
        fix = "Lower agent.width, agent.channels or data.size, or use more memory."
        if weight.nbytes > 2**20:
            check_memory(total, "Training the agent's weights", fix, free)

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _saved_bytes(agent: Agent, data: SpecimenDataModule, count: int) -> int:
    """What so many episodes keep for the backward pass, weights included."""
    sizes: dict[int, int] = {}
    alive: list[Tensor] = []  # so that no address is used twice

    def keep(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        sizes[storage.data_ptr()] = storage.nbytes()
        alive.append(tensor.detach())

    rows, generator = data.splits["train"][:1].repeat(count), torch.Generator()
    images, labels = data.task.take(data.specimens.images, rows), data.specimens.labels[rows]
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
        environment = data.task.environment(images, torch.from_numpy(labels), generator)
        rollout(agent.eval(), environment, explore=True, generator=generator)
    return sum(sizes.values())
