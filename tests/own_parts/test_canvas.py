"""A canvas shows what was acquired and nothing else, and its reader teaches the policy."""

import pytest
import torch
from lightning import Trainer
from support import lively_agent, pointer_images, random_images, small_config, summary
from torch.nn import functional as F
from torch.utils.data import DataLoader

from activeimg.agents.agent import predicting
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import play
from activeimg.learners.a2c import ActorCritic
from own_parts.networks import NETWORKS

SMALL = {"classifier__model": f"{NETWORKS}:Small"}
SHAPE = 3, 14, 19


def picture(task, agent, images, *actions):
    sensor, remaining = task.sensor, torch.full((len(images),), task.looks)
    state = agent.start(remaining, sensor.preview(images))
    for action in actions:
        choice = torch.full_like(remaining, action)
        state = agent.observe(state, choice, sensor.measure(sensor.prepare(images), choice))
    return agent.classifier.picture(state)


def test_patches_lie_where_they_were_read_and_coarse_scales_never_cover_them():
    task, agent = lively_agent(SHAPE, **SMALL, sensor__scales=2)
    images, middle = random_images(2, SHAPE), task.sensor.action_names().index("r4c6")

    shown = picture(task, agent, images, middle, middle + 1)

    assert torch.equal(shown[..., 4:8, 6:12], images[..., 4:8, 6:12])
    assert torch.allclose(shown[..., 2, 4], images[..., 2:4, 4:6].mean((2, 3)))
    assert (shown[..., 10:, :] == 0.5).all() and (shown[..., :4] == 0.5).all()


def test_a_sample_across_the_border_is_not_darkened():
    task, agent = lively_agent(SHAPE, **SMALL, sensor__scales=3)
    shown = picture(task, agent, torch.ones(1, *SHAPE), 0)
    assert torch.allclose(shown[..., :10, :10], torch.tensor(1.0))


def test_a_preview_lies_beneath_what_is_finer_and_above_what_is_coarser():
    task, agent = lively_agent(SHAPE, **SMALL, sensor__scales=3, sensor__preview=[5, 7])
    images = random_images(2, SHAPE)
    preview = F.interpolate(task.sensor.preview(images), SHAPE[1:], mode="bilinear")

    shown = picture(task, agent, images, 0)

    assert torch.equal(shown[..., :4, :4], images[..., :4, :4])
    assert torch.allclose(shown[..., 6:, :], preview[..., 6:, :], atol=1e-5)


@pytest.mark.parametrize("scales", [1, 2])
def test_pixels_that_were_not_acquired_change_nothing(scales):
    task, agent = lively_agent(SHAPE, **SMALL, sensor__scales=scales)
    images, changed = random_images(8, SHAPE), random_images(8, SHAPE, seed=1)
    before = play(agent, task, images.numpy())
    for image, other, actions in zip(images, changed, before.actions, strict=True):
        for top, left, side in (box for action in actions for box in task.sensor.boxes(action)):
            rows, columns = slice(max(top, 0), top + side), slice(max(left, 0), left + side)
            other[:, rows, columns] = image[:, rows, columns]

    after = play(agent, task, changed.numpy())

    assert (changed != images).float().mean() > 0.3
    assert (after.actions == before.actions).all()
    assert (after.probabilities == before.probabilities).all()
    assert len({*before.probabilities[:, -1, 0]}) == 8


def test_a_frozen_network_costs_no_backward_pass_and_the_encoder_learns_from_the_labels():
    task, agent = lively_agent(SHAPE, **SMALL, classifier__frozen=True)
    outputs, labels = [], torch.arange(6) % 3
    agent.classifier.reader.network.register_forward_hook(lambda *x: outputs.append(x[-1]))
    responses = rollout(agent, task.environment(random_images(6, SHAPE))).responses
    weight = agent.encoder.encoder.project.weight

    def gradient(logits):
        loss = F.cross_entropy(logits[1], labels) + 0.3 * F.cross_entropy(logits[-1], labels)
        return torch.autograd.grad(loss, weight, retain_graph=True)[0]

    assert outputs and not any(x.requires_grad for x in outputs)
    wanted = gradient(agent.classifier.head(responses.features))
    assert wanted.abs().max() > 0.01
    assert torch.allclose(gradient(responses.class_logits), wanted, atol=1e-5)


def test_a_fine_tuned_network_answers_each_step_by_that_steps_statistics():
    task, agent = lively_agent(SHAPE, **SMALL, policy="fixed")
    environment = task.environment(random_images(256, SHAPE))
    agent.classifier.reader.network[1].momentum = 1.0

    learning = rollout(agent, environment).responses.class_logits
    with predicting(agent):
        answering = rollout(agent, environment).responses.class_logits

    assert torch.allclose(answering, learning, atol=1e-3)


def test_the_reward_of_a_frozen_network_teaches_the_policy_to_adapt():
    batches = [pointer_images(128, seed) for seed in range(2, 12)]
    own = {"model": f"{NETWORKS}:TileReader", "frozen": True}
    quickly = {"trace_decay": 0.9, "entropy": 0.3, "learning_rate": 0.01}
    config = small_config(budget=2, sensor__stride=4, classifier=own, training=quickly)
    learner = ActorCritic(config, summary((1, 4, 20), ("up", "down")))
    Trainer(max_epochs=20, accelerator="cpu", barebones=True).fit(
        learner, DataLoader(batches, None)
    )

    images, labels = pointer_images(400, seed=1)
    answers = play(learner.agent, learner.task, images.numpy()).probabilities[:, -1].argmax(1)

    assert (answers == labels.numpy()).mean() > 0.95  # the best fixed design reaches 0.75
