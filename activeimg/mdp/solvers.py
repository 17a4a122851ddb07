"""Dynamic programming."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from activeimg.errors import UserError
from activeimg.mdp.chains import reachable
from activeimg.mdp.process import TIE, FiniteMDP


class Solution(NamedTuple):
    values: np.ndarray
    """(S,), the best expected return."""
    policy: np.ndarray
    """(S, A), even over the best actions."""
    iterations: int


def evaluate_policy(mdp: FiniteMDP, policy: ArrayLike) -> np.ndarray:
    """A policy's expected return from each state (S,), by solving the Bellman equation."""
    table = mdp.policy_table(policy) * ~mdp.terminal[:, None]
    steps = np.einsum("sa,sat->st", table, mdp.transitions)
    if mdp.discount == 1 and not (ends := reachable(steps)[:, mdp.terminal].any(axis=1)).all():
        raise UserError(
            f"From state {ends.argmin()} this policy never reaches a terminal state. "
            "Use a discount below 1."
        )
    rewards = (table * mdp.rewards).sum(axis=1)
    return np.linalg.solve(np.eye(mdp.states) - mdp.discount * steps, rewards)


def value_iteration(
    mdp: FiniteMDP, tolerance: float = 1e-12, max_iterations: int = 100_000
) -> Solution:
    """Back up until no value changes by more than `tolerance`, relative to the largest."""
    values = np.zeros(mdp.states)
    for iteration in range(1, max_iterations + 1):
        values, before = mdp.bellman_optimality(values), values
        if np.abs(values - before).max() <= tolerance * (1 + np.abs(values).max()):
            return Solution(values, mdp.greedy(values), iteration)
    raise UserError(
        f"The values still change after {max_iterations:,} backups. Lower the discount, or make "
        "every episode end."
    )


def policy_iteration(mdp: FiniteMDP) -> Solution:
    """Evaluate and improve in turn, from the random policy, which ends wherever any policy can."""
    values = evaluate_policy(mdp, np.full((mdp.states, mdp.actions), 1 / mdp.actions))
    iterations, gain = 0, np.inf
    while gain > TIE * (1 + np.abs(values).max()):
        values, before = evaluate_policy(mdp, mdp.greedy(values)), values
        iterations, gain = iterations + 1, (values - before).max()
    return Solution(values, mdp.greedy(values), iterations)
