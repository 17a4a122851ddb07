"""Tabular Q-learning (Watkins 1989): action values from sampled steps alone."""

import numpy as np

from activeimg.errors import UserError
from activeimg.mdp.process import FiniteMDP

STEP_SIZE_DECAY = 0.6  # between 0.5 and 1 it converges; near 1 it forgets its start too slowly


def q_learning(
    mdp: FiniteMDP,
    episodes: int = 2000,
    exploration: float = 0.3,
    max_steps: int = 100,
    seed: int = 0,
) -> np.ndarray:
    """(S, A) action values. Each episode starts in a random state that is not terminal.

    Args:
        exploration: The chance of a random action instead of the best so far.
        max_steps: An episode is cut short there. Its last step still draws on the next state.
    """
    starts = np.flatnonzero(~mdp.terminal)
    if not (len(starts) and 0 <= exploration <= 1):
        raise UserError("Q-learning needs a state that is not terminal, and exploration of 0 to 1.")
    random, cumulative = np.random.default_rng(seed), mdp.transitions.cumsum(axis=2)
    values, visits = np.zeros((2, mdp.states, mdp.actions))
    for state in random.choice(starts, episodes):
        for explores, pick, luck in random.random((max_steps, 3)).tolist():
            action = int(pick * mdp.actions) if explores < exploration else values[state].argmax()
            chances = cumulative[state, action]
            following = chances.searchsorted(luck * chances[-1], side="right")
            target = mdp.rewards[state, action] + mdp.discount * values[following].max()
            visits[state, action] += 1
            step_size = visits[state, action] ** -STEP_SIZE_DECAY
            values[state, action] += step_size * (target - values[state, action])
            if mdp.terminal[state := following]:
                break
    return values
