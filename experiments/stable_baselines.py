"""Train Stable-Baselines3's PPO to choose patches, rewarded by a run's classifier.

pip install stable-baselines3
activeimg train signpost --policy random --out runs/judge
python experiments/stable_baselines.py runs/judge 40000
"""

import sys

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

run, steps = sys.argv[1], int(sys.argv[2])


def environment(split):
    return gymnasium.make("activeimg.gym:activeimg/Patches-v0", run=run, split=split)


training = make_vec_env(lambda: environment("train"), n_envs=4, seed=0)
model = PPO("MultiInputPolicy", training, n_steps=128, learning_rate=2e-3, ent_coef=0.05, seed=0)
model.learn(steps)

mean, _ = evaluate_policy(model, make_vec_env(lambda: environment("val"), seed=0), 200)
print(f"Mean return on validation specimens: {mean:.3f}")
