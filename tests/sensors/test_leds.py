from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import bar_images, lively_led_agent

from activeimg import UserError
from activeimg.episodes.loop import replay, rollout
from activeimg.optics.camera import Camera
from activeimg.sensors.leds import LedSensor
from activeimg.tasks.led_variation import StackVariation
from activeimg.tasks.settings import AugmentConfig, TaskConfig

EXACT = Camera(read_noise=0, full_well=65.535, bit_depth=16, offset=0, noise=False)
BARS = torch.from_numpy(bar_images(16)[0])


@given(st.integers(0, 1000), st.floats(0, 1))
def test_the_images_of_two_patterns_add(seed, share):
    torch.manual_seed(seed)
    sensor, stacks = LedSensor((5, 3, 2, 4), 10, EXACT), torch.rand(2, 5, 3, 2, 4)
    first, second = torch.randn(2, 2, 5).softmax(2)
    mixed, one, other = (
        sensor.measure(sensor.prepare(stacks), x)
        for x in (first.lerp(second, share), first, second)
    )
    assert torch.allclose(mixed, one.lerp(other, share), atol=2e-3)


def test_dose_is_what_is_sent_and_not_what_is_detected():
    task, _ = lively_led_agent(camera__noise=False, light__dose=1000)
    clear = task.sensor.prepare(task.stacks(torch.zeros_like(BARS[:3])))
    weights = torch.zeros(3, 9)
    weights[0, 4], weights[1, 0], weights[2, [0, 4]] = 1, 1, 0.5  # LED 0 is dark field
    means = task.sensor.measure(clear, weights).mean((1, 2, 3))
    assert means.tolist() == pytest.approx([1000, 0, 500], abs=0.5)


def test_a_colour_camera_shares_the_dose_among_its_channels():
    colours = {"leds__wavelengths_nm": [630, 530, 470], "camera__noise": False, "light__dose": 900}
    white, apart = (lively_led_agent(camera__colour=x, **colours)[0] for x in (True, False))
    assert (white.sensor.shape, apart.sensor.shape) == ((9, 3, 12, 16), (27, 1, 12, 16))
    assert torch.allclose(3 * white.stacks(BARS)[:, 2, 1], apart.stacks(BARS)[:, 9 + 2, 0])


@pytest.mark.parametrize("policy", ["adaptive", "fixed", "greedy", "random", "dpc", "dark-field"])
def test_every_pattern_played_is_physical(policy):
    task, agent = lively_led_agent(policy=policy, leds__levels=4)
    for environment in (task.environment(BARS), task.training_environment(BARS, None)):
        trajectory, responses = rollout(agent, environment, explore=True)
        weights = task.sensor.weights(trajectory.actions.flatten(0, 1))
        steps = 3 * weights / weights.amax(1, keepdim=True)
        assert weights.min() >= 0
        assert torch.allclose(weights.sum(1), torch.ones(1))
        assert torch.allclose(steps, steps.round(), atol=1e-5)
        assert torch.allclose(
            replay(agent, trajectory).class_logits, responses.class_logits, atol=1e-5
        )


def test_the_frame_of_an_led_that_was_never_lit_changes_nothing():
    task, agent = lively_led_agent(camera__noise=False, leds__levels=2)
    stacks = task.stacks(BARS)
    agent.policy.table.data.normal_(0, 0.3)
    before = rollout(agent, task.environment(stacks))
    unlit = before.trajectory.actions.sum(0) == 0
    after = rollout(agent, task.environment(stacks + 9 * unlit[:, :, None, None, None]))
    assert unlit.any()
    assert torch.equal(before.trajectory.actions, after.trajectory.actions)
    assert torch.equal(before.responses.class_logits, after.responses.class_logits)


def test_the_classification_loss_reaches_the_patterns_through_true_noise():
    task, agent = lively_led_agent(policy="fixed")
    rollout(agent, task.environment(BARS)).responses.class_logits[-1, :, 0].sum().backward()
    assert (agent.policy.table.grad != 0).all()


def test_turning_a_stack_with_its_leds_is_turning_the_specimen():
    task, _ = lively_led_agent(optics__defocus_um=5, optics__frame=12)
    stacks = task.stacks(BARS[:1]).expand(64, -1, -1, -1, -1)
    limits = AugmentConfig(flips=True, rotation=180)
    variation = StackVariation(TaskConfig(augment=limits), task.leds, (12, 12), simulated=False)(
        64, None
    )
    sensor = replace(task.sensor, camera=EXACT, variation=variation)
    weights = torch.randn(9).mul(2).softmax(0).expand(64, -1)
    frames = sensor.measure(sensor.prepare(stacks), weights)
    wholes = replace(sensor, whole_stack=True).preview(stacks)

    microscope = task.simulation.microscope
    phase = torch.nn.functional.interpolate(1.5 * BARS[:1] / 255, microscope.grid, mode="bilinear")
    turned = [x.rot90(n, (2, 3)) for x in (phase, phase.flip(3)) for n in range(4)]
    expected = sensor.photons * microscope(torch.exp(1j * torch.cat(turned)))[:, 0]
    mixed = torch.einsum("l,blhw->bhw", weights[0], expected)
    errors, nearest = (frames - mixed).abs().amax((2, 3)).min(1)
    assert errors.max() < 0.01
    assert len(nearest.unique()) == 8
    assert torch.allclose(wholes[:, :, 0], expected[nearest], atol=0.01)


@pytest.mark.parametrize(
    "change", [{"rotation": 10}, {"zoom": 0.1}, {"flips": True}, {"defocus_um": 1}]
)
def test_a_change_that_the_optics_would_not_make_is_refused_for_measured_stacks(change):
    task, _ = lively_led_agent(leds__offset_mm=[2, 0])
    with pytest.raises(UserError, match="augment"):
        StackVariation(TaskConfig().changed(augment=change), task.leds, (12, 16), simulated=False)


def test_a_simulation_past_the_limit_is_refused():
    with pytest.raises(UserError, match="limit"):
        lively_led_agent(optics__pixel_um=1400)
