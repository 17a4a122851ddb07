import torch
from hypothesis import given
from hypothesis import strategies as st
from support import lively_agent, random_images

from activeimg.episodes.loop import rollout
from activeimg.episodes.returns import advantages
from activeimg.episodes.trajectory import Trajectory

TASK, AGENT = lively_agent(budget=5, sensor__preview=3)
PLAYED = rollout(AGENT, TASK.environment(random_images(6))).trajectory


@given(st.integers(1, 6), st.floats(0, 1), st.integers(0, 1000))
def test_n_step_returns_are_n_rewards_and_then_a_value(steps, discount, seed):
    generator = torch.Generator().manual_seed(seed)
    rewards, values = (torch.randn(n, 6, generator=generator) for n in (4, 5))
    returns = advantages(rewards, values, PLAYED, discount, 1.0, steps) + values[:-1]
    for start in range(4):
        end = min(start + steps, 4)
        summed = sum(discount ** (t - start) * rewards[t] for t in range(start, end))
        expected = summed + discount**steps * values[end] * (end < 4)
        assert torch.allclose(returns[start], expected, atol=1e-5)


def test_rows_and_selections_keep_each_episode_whole():
    chosen = torch.tensor([4, 1])
    stored = Trajectory.from_rows({name: x[chosen] for name, x in PLAYED.as_rows().items()})
    for name, values in PLAYED.select(chosen)._asdict().items():
        assert name == "probabilities" or torch.equal(values, getattr(stored, name))
    assert torch.equal(stored.measurements[:, 0], PLAYED.measurements[:, 4])
    assert torch.equal(stored.preview[1], PLAYED.preview[1])
