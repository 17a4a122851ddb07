import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LED_QUICK, bar_images, lively_led_agent

from activeimg.episodes.loop import rollout
from activeimg.optics.geometry import direction_sines
from activeimg.optics.pupil_edge import may_cross, possible_shifts

SHIFTS = st.tuples(*[st.floats(-1, 1)] * 3)
EDGE = LED_QUICK["leds"] | {"pitch_mm": 8.25}


@given(seed=st.integers(0, 999), na=st.floats(0.05, 0.8), shift=SHIFTS)
def test_the_true_shift_is_always_among_the_possible_ones(seed, na, shift):
    positions = np.random.default_rng(seed).uniform([-40, -40, 30], [40, 40, 70], (60, 3))
    before, bright = (
        np.linalg.norm(direction_sines(x), axis=1) <= na for x in (positions, positions + shift)
    )
    cells = possible_shifts(positions[bright], positions[~bright], na, np.ones(3))
    assert ((cells[:, 0] <= shift) & (shift <= cells[:, 1])).all(1).any()
    assert may_cross(positions, na, 1)[before != bright].all()


@pytest.mark.parametrize("policy", ["fixed", "adaptive"])
def test_exposures_of_a_phase_object_start_from_opposite_leds_at_the_edge(policy):
    task, _ = lively_led_agent(leds=EDGE, policy=policy, budget=5)
    environment = task.environment(torch.from_numpy(bar_images(1)[0]))
    actions = rollout(task.new_agent(), environment).trajectory.actions
    assert actions[:, 0].argmax(1).tolist() == [0, 8, 2, 6, 0]


def test_a_frames_brightness_tells_the_side_of_the_edge():
    task, agent = lively_led_agent(leds=EDGE)
    weights = torch.eye(9)[[0, 0, 0, 0]] + torch.eye(9)[4] * torch.tensor([[0], [0], [1], [1]])
    weights /= weights.sum(1, keepdim=True)
    levels = task.dose * torch.tensor([[0.1], [0.7], [0.55], [0.9]])
    assert agent.encoder.edge(levels, weights)[:, 0].tolist() == [0, 1, 0, 1]
