from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import bar_images, lively_agent, lively_led_agent, random_images, small_config

from activeimg import UserError
from activeimg.episodes.loop import rollout
from activeimg.episodes.returns import advantages
from activeimg.episodes.rewards import AnswerReward
from activeimg.evaluation.outcomes import play

# Three episodes of up to three looks: the budget is spent, it stops after two, it is cut after two.
ENDINGS = SimpleNamespace(
    alive=torch.tensor([[1, 1, 1], [1, 1, 1], [1, 0, 0]]).bool(),
    terminated=torch.tensor([[0, 0, 0], [0, 0, 0], [1, 1, 0]]).bool(),
    truncated=torch.tensor([[0, 0, 0], [0, 0, 1], [0, 0, 1]]).bool(),
)


def episodes_believing(*beliefs):
    """The same probability of class 0 in all three episodes, frozen once they end."""
    first = torch.tensor(beliefs)[:, None].repeat(1, 3)
    first[3, 1:] = first[2, 1:]
    logits = torch.stack([first, 1 - first], 2).log()
    return SimpleNamespace(trajectory=ENDINGS, responses=SimpleNamespace(class_logits=logits))


def test_only_an_episode_cut_short_draws_on_its_last_value():
    rewards, values = torch.ones(3, 3), torch.full((4, 3), 8.0)
    returns = advantages(rewards, values, ENDINGS, discount=0.5, trace_decay=1) + values[:-1]
    assert returns[0].tolist() == [1 + 0.5 + 0.25, 1 + 0.5, 1 + 0.5 + 0.25 * 8]


def test_without_traces_the_advantage_is_the_one_step_error():
    values = torch.tensor([1.0, 2, 4, 8])[:, None].repeat(1, 3)
    result = advantages(torch.zeros(3, 3), values, ENDINGS, discount=1, trace_decay=0)
    assert result.T.tolist() == [[1, 2, -4], [1, -2, 0], [1, 2, 0]]


def test_a_right_final_answer_earns_one_less_the_cost_of_its_looks():
    episodes = episodes_believing(0.5, 0.4, 0.9, 0.2)
    rewards = AnswerReward(cost=0.1)(episodes, torch.zeros(3).long())
    expected = [[-0.1, -0.1, -0.1], [-0.1, 0.9, 0], [-0.1, -0.1, 0]]
    assert torch.allclose(rewards.T, torch.tensor(expected))


def test_each_kind_of_error_has_its_own_cost():
    reward = AnswerReward(error_costs=torch.tensor([[0.0, 5], [2, 0]]))
    rewards = reward(episodes_believing(0.5, 0.4, 0.9, 0.2), torch.tensor([0, 1, 0]))
    assert rewards.sum(0).tolist() == [1 - 5, 1 - 2, 0]


def test_shaping_pays_the_gain_in_the_true_class():
    rewards = AnswerReward(shaping=1)(episodes_believing(0.5, 0.4, 0.9, 0.8), torch.zeros(3).long())
    assert rewards[:, 0].sum() == pytest.approx(0.8 - 0.5)


SECONDS = {"exposure": 0.01, "pixel": 0.001, "pattern_change": 0.1, "stage_move": 0.5, "price": 0.2}


def charged_and_timed(task, agent, images):
    """What the reward takes off each look, and the seconds up to each answer."""
    labels = torch.zeros(len(images)).long()
    environment = task.environment(images, labels, torch.Generator().manual_seed(0))
    episodes = rollout(agent, environment)
    free = AnswerReward(shaping=task.reward.shaping)(episodes, labels)
    outcomes = play(agent, task, images.numpy())
    charged = (free - environment.rewards(episodes)).T.numpy(force=True)
    return charged, task.seconds_by_step(outcomes.actions, outcomes.samples)


def test_a_patch_is_charged_for_its_seconds_and_the_exit_weighs_the_same():
    task, agent = lively_agent(seconds=SECONDS, sensor__preview=3, stop__rule="learned")
    charged, seconds = charged_and_timed(task, agent, random_images(4))
    preview, look = 0.01 + 9 * 0.001, 0.01 + 16 * 0.001 + 0.1 + 0.5
    assert np.allclose(seconds, preview + look * np.arange(3))
    assert np.allclose(charged, 0.2 * look)
    assert task.reward.cost == pytest.approx(0.2 * look)
    assert task.reward.cost in agent.exit_policy.rules
    assert task.full_frame_seconds == pytest.approx(0.01 + 144 * 0.001)


@pytest.mark.parametrize(("policy", "changes"), [("centre", [1, 0, 0]), ("dpc", [1, 1, 1])])
def test_a_repeated_led_pattern_takes_no_time_to_change(policy, changes):
    task, agent = lively_led_agent(seconds=SECONDS, policy=policy)
    charged, seconds = charged_and_timed(task, agent, torch.from_numpy(bar_images(4)[0]))
    each = 0.01 + task.sensor.look_cost * 0.001 + 0.1 * np.array(changes)
    assert np.allclose(seconds, each.cumsum())
    assert np.allclose(charged, 0.2 * each)


def test_a_price_without_times_is_refused():
    with pytest.raises(UserError, match="needs a time"):
        small_config(seconds__price=1)
