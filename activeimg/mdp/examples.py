"""Small processes with known answers."""

import numpy as np

from activeimg.mdp.chains import MarkovChain
from activeimg.mdp.process import FiniteMDP

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left, right

# For haemoglobin that is very low, low, on target and high
WELL_BEING = (-1.0, 0.3, 1.0, 0.2)
# For no dose, a low one and a high one: the chance that it falls a level, stays, or rises one
RESPONSES = ((0.6, 0.4, 0.0), (0.15, 0.6, 0.25), (0.05, 0.3, 0.65))


def weather() -> MarkovChain:
    """Sunny is state 0, and rainy is state 1."""
    return MarkovChain([[0.9, 0.1], [0.5, 0.5]])


def grid_world(side: int = 4) -> FiniteMDP:
    """Example 4.1 of Sutton and Barto (2018): each move costs one, and two corners end the walk.

    States run row by row. The actions are up, down, left and right, and a wall leaves the walker
    where it is.
    """
    states = np.arange(side * side)
    places = np.stack(np.divmod(states, side), axis=1)[:, None] + MOVES
    following = places.clip(0, side - 1) @ (side, 1)
    rewards = -np.ones(following.shape)
    return FiniteMDP(np.eye(len(states))[following], rewards, terminal=states[[0, -1]])


def anaemia_dosing(dose_cost: float = 0.15, discount: float = 0.9) -> FiniteMDP:
    """Monthly dosing that trades well-being against cost. The numbers are invented, not clinical.

    The states are haemoglobin that is very low, low, on target and high. The actions are 0, 1 and
    2 units of a drug, at `dose_cost` each. The reward is next month's well-being, less that cost.
    """
    levels = np.arange(len(WELL_BEING))
    outcomes = np.eye(len(levels))[(levels[:, None] + np.arange(-1, 2)).clip(0, levels[-1])]
    transitions = np.array(RESPONSES) @ outcomes
    rewards = transitions @ WELL_BEING - dose_cost * np.arange(len(RESPONSES))
    return FiniteMDP(transitions, rewards, discount)
