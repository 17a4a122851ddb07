"""The exact answers to the signpost task."""

import numpy as np

from activeimg.data.signpost import layouts
from activeimg.mdp import AcquisitionMDP, evaluate_policy, value_iteration


def signpost_mdp(budget: int = 2) -> AcquisitionMDP:
    """Its actions are those of the `signpost` preset: the tiles, row by row."""
    return AcquisitionMDP(*layouts(), budget)


def solve_signpost(budget: int = 2) -> dict[str, float]:
    """The accuracy of the optimal, the greedy and the random policy, each with ideal answers."""
    mdp = signpost_mdp(budget)
    unseen = np.ones((mdp.states, mdp.actions))
    for state, history in enumerate(mdp.histories):
        unseen[state, [action for action, _ in history]] = 0
    values = {
        "optimal": value_iteration(mdp).values,
        "greedy": evaluate_policy(mdp, mdp.greedy(np.zeros(mdp.states))),
        "random": evaluate_policy(mdp, unseen / unseen.sum(axis=1, keepdims=True)),
    }
    return {name: float(mdp.prior_accuracy + value[0]) for name, value in values.items()}
