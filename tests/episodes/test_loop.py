import pytest
import torch
from support import lively_agent, random_images

from activeimg.agents.stopping import ConfidenceStop
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.loop import replay, rollout
from activeimg.episodes.trajectory import Trajectory
from activeimg.evaluation.outcomes import play

SHAPE = (3, 20, 26)


@pytest.mark.parametrize("scales", [1, 2])
@pytest.mark.parametrize("policy", ["adaptive", "greedy", "fixed", "random"])
def test_pixels_that_were_not_acquired_change_nothing(policy, scales):
    task, agent = lively_agent(SHAPE, policy=policy, sensor__scales=scales)
    images = random_images(16, SHAPE)
    before = play(agent, task, images.numpy())
    acquired = torch.zeros_like(images, dtype=torch.bool)
    for seen, actions in zip(acquired, before.actions, strict=True):
        for top, left, side in (box for action in actions for box in task.sensor.boxes(action)):
            seen[:, max(top, 0) : top + side, max(left, 0) : left + side] = True
    assert not acquired.all()

    after = play(agent, task, torch.where(acquired, images, 50.0).numpy())

    assert (after.actions == before.actions).all()
    assert (after.probabilities == before.probabilities).all()
    assert (play(agent, task, (1 - images).numpy()).probabilities != before.probabilities).any()


def test_the_label_changes_no_action_and_no_answer():
    task, agent = lively_agent()
    images = random_images(8)
    first, second = (
        rollout(agent, task.environment(images, torch.full((8,), label))) for label in (0, 1)
    )
    assert torch.equal(first.trajectory.actions, second.trajectory.actions)
    assert torch.equal(first.responses.class_logits, second.responses.class_logits)


@pytest.mark.parametrize("policy", ["adaptive", "random", "low-res", "full"])
def test_the_reported_cost_is_what_the_sensor_gave(policy, monkeypatch):
    task, agent = lively_agent(SHAPE, policy=policy, sensor__preview=[4, 5], sensor__scales=2)
    given = []

    def counted(method):
        def call(*arguments):
            given.append(method(*arguments))
            return given[-1]

        return call

    for name in ("measure", "preview"):
        monkeypatch.setattr(task.sensor, name, counted(getattr(task.sensor, name)))
    outcomes = play(agent, task, random_images(7, SHAPE).numpy())

    assert outcomes.acquisitions.tolist() == [len(given)] * 7
    assert outcomes.samples[:, -1].sum() == sum(x.numel() for x in given) / 3
    expected = {"full": 20 * 26, "low-res": 8 * 10}.get(policy, 4 * 5 + 2 * 2 * 16)
    assert outcomes.samples[0, -1] == expected


@pytest.mark.parametrize("preview", [None, 4])
def test_a_stopped_episode_reads_no_more_and_keeps_its_answer(preview):
    task, agent = lively_agent(budget=5, sensor__preview=preview)
    images = random_images(200)
    full = play(agent, task, images.numpy())
    rule = ConfidenceStop(float(torch.tensor(full.probabilities.max(2)[:, 0]).median()))

    early = play(agent, task, images.numpy(), stop_rule=rule)

    steps = full.stop_steps(rule)
    assert len(set(steps)) > 1
    assert (early.acquisitions == steps + 1).all()
    assert early.probabilities[:, -1] == pytest.approx(full.probabilities[range(200), steps])
    assert (early.samples[:, -1] == full.samples[range(200), steps]).all()
    trajectory = rollout(agent, task.environment(images), stop_rule=rule).trajectory
    assert not trajectory.measurements[~trajectory.alive].any()


def test_no_patch_is_read_twice_and_the_episode_ends_when_none_is_left():
    task, agent = lively_agent((1, 4, 12), sensor__stride=4)
    agent.policy.coarse_table.data = torch.zeros(4, agent.policy.coarse_table.shape[1])
    agent.policy.fine_table.data = torch.zeros(4, 3)
    agent.memory.budget_bias.data = torch.zeros(5, 32)
    environment = SensorEnvironment(task.sensor, random_images(5, (1, 4, 12)), looks=4)
    trajectory = rollout(agent, environment, explore=True).trajectory
    assert trajectory.actions[:3].sort(0).values.T.tolist() == [[0, 1, 2]] * 5
    assert trajectory.alive.all(1).tolist() == [True, True, True, False]


@pytest.mark.parametrize("preview", [None, 4])
def test_a_stored_trajectory_replays_without_its_sensor(preview, tmp_path):
    task, agent = lively_agent(budget=4, sensor__preview=preview)
    environment = task.environment(random_images(32))
    played = rollout(agent, environment, explore=True, stop_rule=ConfidenceStop(0.8))
    torch.save(played.trajectory._asdict(), tmp_path / "trajectory.pt")
    del task, environment

    trajectory = Trajectory(**torch.load(tmp_path / "trajectory.pt", weights_only=True))
    responses = replay(agent, trajectory)

    assert torch.allclose(responses.log_probs, trajectory.log_probs, atol=1e-5)
    assert torch.allclose(responses.class_logits, played.responses.class_logits, atol=1e-5)
    sampled_from = trajectory.probabilities.gather(2, trajectory.actions[:, :, None]).squeeze(2)
    assert torch.allclose(sampled_from.log(), trajectory.log_probs, atol=1e-5)
    assert responses.log_probs.requires_grad
