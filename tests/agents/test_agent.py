import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import lively_agent, random_images
from torch import nn

from activeimg.agents.distributions import Categorical
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import play


@pytest.mark.parametrize("scale", [1.0, 1e4, 1e30])
def test_masked_actions_are_never_chosen(scale):
    torch.manual_seed(0)
    mask = torch.rand(200, 1500) < 0.01
    mask[:, 7] = True
    logits = torch.where(mask, -1, 1) * torch.rand(200, 1500) * scale
    distribution = Categorical(logits, mask)
    for choice in (distribution.sample(), distribution.best()):
        assert mask.gather(1, choice[:, None]).all()


def test_samples_follow_the_probabilities():
    probabilities = torch.tensor([0.1, 0.2, 0.7])
    distribution = Categorical(probabilities.log().expand(50_000, 3))
    counts = distribution.sample(torch.Generator().manual_seed(0)).bincount()
    assert torch.allclose(counts / 50_000, probabilities, atol=0.01)


def test_one_action_left_or_none_stays_finite():
    logits = torch.tensor([[1e4, -1e4, 0.0]] * 2, requires_grad=True)
    distribution = Categorical(logits, torch.tensor([[False, True, False], [False] * 3]))
    (distribution.entropy() + distribution.log_prob(distribution.sample())).sum().backward()
    assert distribution.entropy()[0] == 0
    assert torch.allclose(distribution.parameters[1], torch.full((3,), 1 / 3))
    assert logits.grad.isfinite().all()


@given(st.integers(1, 14), st.integers(1, 3), st.sampled_from([None, 5, "auto"]))
def test_every_sample_of_a_patch_reaches_the_answer(patch, channels, preview):
    shape = (channels, 14, 19)
    task, agent = lively_agent(shape, sensor__patch=patch, sensor__preview=preview, budget=2)
    measurement = random_images(32, task.sensor.measurement_shape).requires_grad_()
    state = agent.start(torch.full((32,), 1), task.sensor.preview(random_images(32, shape)))
    agent.classify(agent.observe(state, torch.zeros(32).long(), measurement)).sum().backward()
    assert measurement.grad.abs().sum(0).all()


def test_a_specimen_plays_the_same_alone_in_a_batch_and_again():
    task, agent = lively_agent()
    agent.encoder.standardise = nn.Sequential(nn.BatchNorm3d(1), nn.Dropout(0.5))
    agent.policy.eval()
    before = {name: value.clone() for name, value in agent.state_dict().items()}
    images = random_images(9).numpy()

    together, again, alone = (play(agent, task, x) for x in (images, images, images[4:5]))

    assert (together.probabilities == again.probabilities).all()
    assert (together.actions[4] == alone.actions[0]).all()
    assert together.probabilities[4] == pytest.approx(alone.probabilities[0], abs=1e-5)
    assert agent.training and not agent.policy.training
    assert all(torch.equal(value, before[name]) for name, value in agent.state_dict().items())


@pytest.mark.parametrize(("policy", "varies"), [("fixed", False), ("adaptive", True)])
def test_only_an_adaptive_policy_follows_the_specimen(policy, varies):
    task, agent = lively_agent(policy=policy, sensor__preview=4)
    actions = rollout(agent, task.environment(random_images(32))).trajectory.actions
    assert (actions != actions[:, :1]).any() == varies


def test_a_classifier_can_read_the_whole_history():
    class Brightness(nn.Module):
        def forward(self, state):
            total = sum((seen.flatten(1).sum(1) for _, seen in state.history), 0 * state.remaining)
            return torch.stack([total, -total], 1)

    task, agent = lively_agent()
    agent.classifier = Brightness()
    trajectory, responses = rollout(agent, task.environment(random_images(4)))
    expected = trajectory.measurements.flatten(2).sum((0, 2))
    assert torch.allclose(responses.class_logits[-1, :, 0], expected)
