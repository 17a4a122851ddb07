"""Solve CartPole-v1 with `dqn`: python experiments/cartpole.py [SEED]."""

import sys

import lightning
import numpy as np

import activeimg

learner = activeimg.GymnasiumQ("CartPole-v1", {"seed": int(sys.argv[1]) if sys.argv[1:] else 0})
lightning.Trainer(max_steps=2000, accelerator="cpu", barebones=True).fit(learner)
print(f"Mean return of 100 new episodes: {np.mean(learner.returns(100)):.1f}")
