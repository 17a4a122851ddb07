"""`dqn` without classes: the endoscope, and Gymnasium's environments."""

import gymnasium
import lightning
import numpy as np
import pytest
import torch

import activeimg
from activeimg import DataSummary, UserError, load_config
from activeimg.agents.state import Action
from activeimg.data import load_specimens
from activeimg.episodes.loop import rollout
from activeimg.evaluation.navigation import follow_rules
from activeimg.learners.control_q import single_moves
from activeimg.tasks.choose import new_task

FEW_SCENES = {"data.synthetic_count": 810}


def endoscope(count=200, cues=True):
    config = load_config("endoscope", overrides={**FEW_SCENES, "data.tissue_cues": cues})
    scenes = load_specimens(config.data)
    task = new_task(config, DataSummary.from_specimens(scenes, np.arange(50)))
    return task, *(torch.tensor(x[:count]) for x in (scenes.images, scenes.labels))


def test_the_window_moves_over_the_scene_and_keeps_four_frames():
    task, scenes, goals = endoscope(count=81)
    environment = task.environment(scenes, goals, torch.Generator().manual_seed(0))
    seen, frames = environment.reset(), []
    assert (environment.shortest > 0).all()
    for _ in range(16):
        offsets = environment._goals - environment._places
        choice = (offsets @ environment.moves.T).argmax(1)
        assert seen.mask.gather(1, choice[:, None])[~seen.terminated].all()
        seen = environment.step(Action(choice, seen.terminated))
        frames.append(seen.measurement[:, -3:])
        assert torch.equal(seen.terminated, environment.shortest <= len(frames))
    assert torch.equal(seen.measurement, torch.cat(frames[-4:], 1))
    for scene, goal, frame in zip(scenes, goals.tolist(), frames[-1], strict=True):
        top, left = 6 * (goal // 9), 6 * (goal % 9)
        assert torch.equal(frame, scene[:, top : top + 12, left : left + 12])


def test_only_reaching_the_lesion_is_a_true_end():
    task, scenes, goals = endoscope()
    agent, environment = task.new_agent(), task.environment(scenes, goals)
    agent.policy.epsilon.fill_(1)
    episodes = rollout(agent, environment, explore=True)
    played, rewards = episodes.trajectory, environment.rewards(episodes)
    moves = single_moves(played, rewards)
    reached = (played.terminated & played.alive).any(0)
    assert 0 < reached.sum() < len(scenes)
    assert torch.equal(played.truncated[-1], ~reached)
    assert moves["ends"].sum() == reached.sum()
    assert (moves["reward"] == -1).all()
    assert torch.equal(moves["before"][:, 3:], moves["after"][:, :-3])


def test_the_cue_follower_needs_the_cues():
    def success(cues, uses_cues):
        task, scenes, goals = endoscope(cues=cues)
        environment = task.environment(scenes, goals, torch.Generator().manual_seed(0))
        return follow_rules(environment, uses_cues)[0].float().mean()

    assert success(True, True) > 0.95
    assert max(success(False, True), success(True, False)) < 0.75


def test_dqn_learns_the_endoscope_and_other_commands_say_what_it_lacks(tmp_path):
    overrides = {**FEW_SCENES, "training.episodes": 3200, "training.batch_size": 64, "budget": 20}
    run = activeimg.train("endoscope", out=tmp_path / "run", overrides=overrides).folder.path
    scores = activeimg.evaluate(run)
    control = scores["baselines"]["cue-free"]
    assert scores["success_rate"] > control["success_rate"] + 0.25
    assert 1 <= scores["path_ratio"] < control["path_ratio"]
    with pytest.raises(UserError, match="Leave out --data"):
        activeimg.evaluate(run, data=tmp_path)
    for attempt in (
        lambda: activeimg.predict(run, np.zeros((1, 3, 60, 60), np.uint8)),
        lambda: activeimg.acquire(run, scope="virtual", out=tmp_path / "record"),
        lambda: activeimg.report(run),
        lambda: activeimg.export(run),
        lambda: activeimg.compare("endoscope", out=tmp_path / "all"),
    ):
        with pytest.raises(UserError, match="evaluate"):
            attempt()


def fitted(learner, steps):
    lightning.Trainer(max_steps=steps, accelerator="cpu", barebones=True).fit(learner)
    return learner


def test_dqn_learns_to_balance_the_pole():
    learner = activeimg.GymnasiumQ("CartPole-v1", {"training.batch_size": 8})
    assert np.mean(fitted(learner, 350).returns(5)) > 80  # chance lasts about 22 steps


class Screen(gymnasium.Env):
    """Atari's frames. The action that names the lit half earns one."""

    action_space = gymnasium.spaces.Discrete(2, start=5)

    def __init__(self, shape):
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        shape = self.observation_space.shape
        self.half, self.frames = self.np_random.integers(2), np.zeros(shape, np.uint8)
        self.frames.swapaxes(0, shape.index(84))[42 * self.half :][:42] = 255
        return self.frames, {}

    def step(self, action):
        return self.frames, float(action == 5 + self.half), True, False, {}


@pytest.mark.parametrize(
    ("shape", "planes"), [((84, 84, 4), 4), ((4, 84, 84), 4), ((84, 84), 1), ((2, 84, 84, 3), 6)]
)
def test_the_network_takes_ataris_frames(shape, planes):
    sizes = {"agent": {"width": 16, "channels": 8}, "dqn": {"updates": 1, "replay_batch": 16}}
    learner = fitted(activeimg.GymnasiumQ(lambda: Screen(shape), sizes), 100)
    assert learner.agent.memory.body[0].weight.shape[1:] == (planes, 8, 8)
    assert learner.returns(10) == [1] * 10


def test_its_checkpoint_opens_with_its_settings(tmp_path):
    learner = fitted(activeimg.GymnasiumQ("CartPole-v1", {"agent.width": 16}), 2)
    learner.trainer.save_checkpoint(tmp_path / "pole.ckpt")
    opened = activeimg.GymnasiumQ.load_from_checkpoint(tmp_path / "pole.ckpt", weights_only=True)
    assert opened.returns(3) == learner.returns(3)


class Endless(gymnasium.Env):
    """Pays one for each step."""

    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, 1.0, False, False, {}


@pytest.mark.parametrize(
    ("make", "limit", "steps"),
    [
        (Endless, None, 1000),
        (Endless, 7, 7),
        (lambda: gymnasium.Wrapper(gymnasium.wrappers.TimeLimit(Endless(), 1010)), None, 1010),
    ],
)
def test_every_episode_ends(make, limit, steps):
    learner = activeimg.GymnasiumQ(make, {"agent.width": 8}, max_episode_steps=limit)
    assert learner.returns(2) == [steps] * 2


def test_cliff_walking_is_cut_short_in_training_validation_and_after_loading(tmp_path):
    learner = activeimg.GymnasiumQ("CliffWalking-v1", {"agent.width": 8}, max_episode_steps=6)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_steps=4, val_check_interval=4, accelerator="cpu", **quiet)
    trainer.fit(learner)
    played = learner.task.training_environment(torch.zeros(1))
    assert {len(totals) for totals in played.returns} == {2}
    assert not learner.memory.state_dict()["rows"]["ends"].any()  # the goal is 13 steps away
    assert -600 <= trainer.callback_metrics["val/return"] <= -6
    trainer.save_checkpoint(tmp_path / "cliff.ckpt")
    opened = activeimg.GymnasiumQ.load_from_checkpoint(tmp_path / "cliff.ckpt", weights_only=True)
    assert opened.returns(2) == learner.returns(2)


def test_continuous_actions_are_refused():
    with pytest.raises(UserError, match="Discrete"):
        activeimg.GymnasiumQ("Pendulum-v1")
