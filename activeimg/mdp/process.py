"""Finite Markov decision processes with S states and A actions, and the Bellman operators."""

import numpy as np
from numpy.typing import ArrayLike

from activeimg.errors import UserError
from activeimg.mdp.chains import distributions

TIE = 1e-9


class FiniteMDP:
    """A process that is known in full.

    Args:
        transitions: (S, A, S), the chance of each next state.
        rewards: (S, A), expected on taking the action.
        terminal: The states in which an episode has ended. Their value is zero.
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        discount: float = 1.0,
        terminal: ArrayLike = (),
    ) -> None:
        self.transitions = distributions(transitions, "transitions")
        self.rewards, self.discount = np.array(rewards, dtype=float, ndmin=2), discount
        if self.transitions.shape != (*self.rewards.shape, len(self.rewards)):
            raise UserError(
                f"transitions has shape {self.transitions.shape} and rewards {self.rewards.shape}. "
                "Give (states, actions, states) and (states, actions)."
            )
        if not (0 <= discount <= 1 and np.isfinite(self.rewards).all()):
            raise UserError("The discount must be from 0 to 1, and every reward finite.")
        self.states, self.actions = self.rewards.shape
        ends = np.asarray(terminal)
        if ends.dtype == bool or not np.isin(ends, range(self.states)).all():
            raise UserError(f"terminal must list states from 0 to {self.states - 1}.")
        self.terminal = np.isin(range(self.states), ends)

    def action_values(self, values: np.ndarray) -> np.ndarray:
        """(S, A): each action's reward, plus the discounted value (S,) of where it leads."""
        future = self.transitions @ np.where(self.terminal, 0, values)
        return np.where(self.terminal[:, None], 0, self.rewards + self.discount * future)

    def bellman_expectation(self, values: np.ndarray, policy: ArrayLike) -> np.ndarray:
        """One backup of the values (S,) under a policy."""
        return (self.policy_table(policy) * self.action_values(values)).sum(axis=1)

    def bellman_optimality(self, values: np.ndarray) -> np.ndarray:
        """One backup of the values (S,) under the best action."""
        return self.action_values(values).max(axis=1)

    def greedy(self, values: np.ndarray) -> np.ndarray:
        """(S, A), even over the actions that are best for these values."""
        worth = self.action_values(values)
        is_best = worth >= worth.max(axis=1, keepdims=True) - TIE * (1 + np.abs(worth).max())
        return is_best / is_best.sum(axis=1, keepdims=True)

    def policy_table(self, policy: ArrayLike) -> np.ndarray:
        """(S, A) probabilities, from those or from one action for each state."""
        given = np.asarray(policy)
        if given.shape == (self.states,) and np.isin(given, range(self.actions)).all():
            return np.eye(self.actions)[given.astype(int)]
        if given.shape != self.rewards.shape:
            raise UserError(
                f"A policy is {self.states} actions from 0 to {self.actions - 1}, or probabilities "
                f"of shape {self.rewards.shape}."
            )
        return distributions(given, "policy")
