"""The default learner beside sb3-contrib's RecurrentPPO, on one environment.

Both choose six 4×4 looks at MNIST from scratch, and are paid by the same frozen classifier: that
of a run of the random policy. Each is scored through `activeimg/Patches-v0` on the same
validation episodes, without exploring. Times are CPU seconds of training on one thread.

Each trains as it is made to. So ours also learns from the labels, masks patches that it has read,
and asks the classifier once a batch, where the peer sees only rewards, step by step.

    pip install sb3-contrib
    activeimg train mnist-small-patches --policy random --out judge
    python benchmarks/recurrent_ppo.py judge
"""

import argparse
import json
import time

import gymnasium
import lightning
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

import activeimg
from activeimg.agents.agent import predicting
from activeimg.episodes.loop import replay
from activeimg.episodes.trajectory import Episodes

SCORED_EPISODES = 3000
# Each side had three short trials. These settings did best.
OURS = {
    "training.batch_size": 256,
    "training.entropy": 0.02,
    "agent.width": 128,
    "agent.feature_gradient": 1,
}
PEER = {
    "n_steps": 6,
    "batch_size": 768,
    "n_epochs": 2,
    "learning_rate": 3e-3,
    "gamma": 1.0,
    "gae_lambda": 0.5,
    "ent_coef": 0.02,
    "width": 128,
}


class Looks(BaseFeaturesExtractor):
    """The peer's encoder: as in ours, the patch's position scales and shifts its code."""

    def __init__(self, space, width):
        super().__init__(space, width)
        pixels, places = np.prod(space["measurement"].shape), space["action"].shape[0] + 1
        self.what = nn.Sequential(
            nn.Flatten(), nn.Linear(pixels, 64), nn.ReLU(), nn.Linear(64, width)
        )
        self.where = nn.Linear(places, 2 * width)

    def forward(self, seen):
        gain, shift = self.where(4 * torch.cat([seen["action"], seen["remaining"]], 1)).chunk(2, 1)
        return (self.what(3 * seen["measurement"]) * (1 + gain) + shift).relu()


def environments(judge, split, count):
    return gymnasium.make_vec("activeimg.gym:activeimg/Patches-v0", count, run=judge, split=split)


def mean_return(judge, act):
    """`act(observations, is_first)` gives a batch of actions."""
    environment = environments(judge, "val", SCORED_EPISODES)
    seen, total = environment.reset(seed=0)[0], 0.0
    for step in range(judge.task.looks):
        seen, rewards, *_ = environment.step(act(seen, step == 0, environment))
        total += float(rewards.mean())
    return total


class BatchedEnvs(VecEnv):
    """Gives the peer our batched environment, so that stepping it costs the peer little."""

    def __init__(self, inner):
        self.inner = inner
        super().__init__(inner.num_envs, inner.single_observation_space, inner.single_action_space)

    def reset(self):
        return self.inner.reset(seed=0)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        seen, rewards, ended, _, _ = self.inner.step(self.actions)
        return seen, rewards, ended, [{} for _ in ended]

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None


def peer(judge, seconds, seed, changes):
    """Its return after each tenth of the time, over which its rate and bonus fall to zero."""
    settings = PEER | changes
    envs = BatchedEnvs(environments(judge, "train", settings.pop("n_envs", 512)))
    spent, curve = 0.0, []
    peak_rate, width = settings.pop("learning_rate"), settings.pop("width")
    settings["policy_kwargs"] = {
        "features_extractor_class": Looks,
        "features_extractor_kwargs": {"width": width},
        "lstm_hidden_size": width,
        "shared_lstm": True,
        "enable_critic_lstm": False,
        "net_arch": {"pi": [], "vf": [64]},
    }

    def left():
        return min(1.0, 1.25 * max(1 - spent / seconds, 0.0))

    model = RecurrentPPO(
        "MultiInputLstmPolicy", envs, lambda _: peak_rate * left(), seed=seed, **settings
    )

    def act(seen, is_first, environment):
        memory = None if is_first else act.memory
        starts = np.full(SCORED_EPISODES, is_first)
        actions, act.memory = model.predict(seen, memory, starts, deterministic=True)
        return actions

    while spent < seconds:
        model.ent_coef, began = settings["ent_coef"] * left(), time.process_time()
        model.learn(1, reset_num_timesteps=False)
        spent += time.process_time() - began
        if spent >= seconds * (len(curve) + 1) / 10:
            episodes = model.num_timesteps // judge.task.looks
            curve.append(
                {"seconds": spent, "episodes": episodes, "return": mean_return(judge, act)}
            )
    return curve


def ours(judge, episodes, seed, changes):
    overrides = OURS | changes | {"augment": dict.fromkeys(vars(judge.config.augment), 0)}
    path = judge.config.data.path
    config = activeimg.load_config("mnist-small-patches", data=path, seed=seed, overrides=overrides)
    data = activeimg.SpecimenDataModule(config)
    learner = activeimg.ActorCritic(config, data.summary)

    def judged(_, arguments):
        (trajectory, _), labels = arguments
        return Episodes(trajectory, replay(judge.agent, trajectory)), labels

    learner.task.reward.register_forward_pre_hook(judged)
    steps = data.batches_per_epoch = episodes // config.training.batch_size
    trainer = lightning.Trainer(
        max_steps=steps, accelerator="cpu", barebones=True, limit_val_batches=0
    )
    began = time.process_time()
    trainer.fit(learner, data)
    spent = time.process_time() - began

    def act(seen, is_first, environment):
        with predicting(learner):
            if is_first:
                act.state = learner.agent.start(torch.full((SCORED_EPISODES,), judge.task.looks))
            else:
                look = torch.from_numpy(seen["measurement"])
                act.state = learner.agent.observe(act.state, act.choice, look)
            act.choice = learner.agent.act(
                act.state, torch.tensor(environment.batch.masks())
            ).best()
        return act.choice.numpy()

    return {"seconds": spent, "episodes": episodes, "return": mean_return(judge, act)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judge")
    parser.add_argument("--peer-seconds", type=float, default=480)
    parser.add_argument("--peer-settings", type=json.loads, default={})
    parser.add_argument("--our-settings", type=json.loads, default={})
    parser.add_argument("--episodes", type=int, nargs="*", default=[50_000, 100_000, 200_000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    judge = activeimg.load_run(options.judge)
    results = {
        "ours": [
            ours(judge, count, options.seed, options.our_settings) for count in options.episodes
        ],
        "peer": peer(judge, options.peer_seconds, options.seed, options.peer_settings)
        if options.peer_seconds
        else [],
    }
    print(json.dumps(results))
