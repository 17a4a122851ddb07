"""Solve CartPole-v1 with `dqn`: python experiments/cartpole.py [SEED]."""

import sys

import lightning
import numpy as np
from lightning.pytorch.callbacks import EarlyStopping

import activeimg

learner = activeimg.GymnasiumQ("CartPole-v1", {"seed": int(sys.argv[1]) if sys.argv[1:] else 0})
# Q-learning can lose what it has learned, so stop once every validation episode is perfect.
solved = EarlyStopping("val/return", mode="max", stopping_threshold=499.9, patience=100)
trainer = lightning.Trainer(
    max_steps=6000,
    val_check_interval=100,
    callbacks=[solved],
    accelerator="cpu",
    logger=False,
    enable_checkpointing=False,
)
trainer.fit(learner)
mean = np.mean(learner.returns(100))
print(f"After {trainer.global_step} steps, the mean return of 100 new episodes is {mean:.1f}")
