import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_images, small_config, summary

from activeimg import new_learner
from activeimg.agents.value_policies import EpsilonGreedy
from activeimg.episodes.loop import replay
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.learners.replay_memory import ReplayMemory

LABELS = torch.arange(32) % 3


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 10))
def test_replay_keeps_the_latest_rows_whole_through_a_checkpoint(sizes, capacity):
    memory, added = ReplayMemory(capacity * 24), 0
    for size in sizes:
        numbers = torch.arange(added, added := added + size)
        memory.add({"number": numbers, "pair": torch.stack([numbers, -numbers], 1)})
        state, memory = memory.state_dict(), ReplayMemory(capacity * 24)
        memory.load_state_dict(state)
    rows = memory.sample(400, torch.Generator().manual_seed(0))
    assert set(rows["number"].tolist()) == set(range(added)[-capacity:])
    assert (rows["pair"][:, 1] == -rows["number"]).all()


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1.0])
def test_no_masked_action_is_taken_however_high_its_value(epsilon):
    generator = torch.Generator().manual_seed(0)
    mask = torch.rand(2000, 50, generator=generator) < 0.1
    mask[:, 7] = True
    values = torch.randn(mask.shape, generator=generator) + 1e9 * ~mask
    choice = EpsilonGreedy(values, mask, torch.tensor(epsilon), mask)
    assert torch.allclose(choice.parameters.sum(1), torch.tensor(1.0))
    for actions in (choice.best(), choice.sample(generator)):
        assert mask.gather(1, actions[:, None]).all()
    exploring = (choice.sample(generator) != choice.best()).float().mean()
    assert exploring == pytest.approx(epsilon * (1 - (1 / mask.sum(1)).mean().item()), abs=0.03)


def test_stored_episodes_are_rewarded_by_the_classifier_as_it_is_now():
    learner = new_learner(small_config(learner="dqn"), summary())
    learner.update(random_images(32), LABELS, None)
    assert learner.memory.sample(1, None)["measurements"].shape[1] == learner.task.looks

    def reward():
        return learner.revisit(torch.Generator().manual_seed(0))[1]["reward"]

    assert reward() != 0
    learner.agent.classifier.head.weight.data.zero_()
    assert reward() == pytest.approx(0, abs=1e-6)


def test_the_agent_picks_the_next_action_and_the_target_network_values_it():
    config = small_config(learner="dqn", budget=2, training__trace_decay=0, dqn__target_rate=1e-9)
    learner = new_learner(config, summary())
    learner.update(random_images(32), LABELS, None)
    rows = learner.recall(None)
    played, last_look = Trajectory.from_rows(rows), 0
    played = played.select(((played.actions[0] != 3) & (played.actions[0] != 5)).nonzero()[:, 0])
    labels = LABELS[: len(played.remaining)]
    learner.agent.policy.scores.fine_table.data[last_look, 3] = 1

    def error_when_the_target_likes(action):
        table = learner.target.agent.policy.scores.fine_table
        table.zero_()[last_look, action] = 100
        episodes = Episodes(played, replay(learner.agent, played))
        return learner.q_learning(episodes, labels)[1]["value_loss"]

    assert error_when_the_target_likes(5) < 1
    assert error_when_the_target_likes(3) > 100


def test_the_target_network_follows_slowly_and_gets_no_gradient():
    learner = new_learner(small_config(learner="dqn", dqn__target_rate=0.25), summary())
    learner.agent.policy.scores.fine_table.data.fill_(1)
    learner.update(random_images(32), LABELS, None)[0].backward()
    assert (learner.target.agent.policy.scores.fine_table == 0.25).all()
    assert all(weight.grad is None for weight in learner.target.parameters())
