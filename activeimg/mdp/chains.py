"""Markov chains over S states."""

import numpy as np
from numpy.typing import ArrayLike

from activeimg.errors import UserError


class MarkovChain:
    """`transitions[s, t]` is the chance of going from state s to state t."""

    def __init__(self, transitions: ArrayLike) -> None:
        self.transitions = distributions(transitions, "transitions")
        if self.transitions.shape != (len(self.transitions),) * 2:
            raise UserError(f"transitions must be square, not of shape {self.transitions.shape}.")

    def after(self, start: ArrayLike, steps: int = 1) -> np.ndarray:
        """The distribution (S,) so many steps after `start`."""
        first = distributions(start, "start")
        if first.shape != self.transitions.shape[:1] or steps < 0:
            raise UserError(f"Give {len(self.transitions)} probabilities, and 0 or more steps.")
        return first @ np.linalg.matrix_power(self.transitions, steps)

    def stationary(self) -> np.ndarray:
        """The one distribution (S,) that a step leaves as it is."""
        count = len(self.transitions)
        # It is unique just if some state can be reached from all.
        if not reachable(self.transitions).all(axis=0).any():
            raise UserError("The chain has separate parts, so no single stationary distribution.")
        balance = self.transitions.T - np.eye(count)
        balance[-1] = 1  # the last equation follows from the rest, so the total takes its place
        return np.linalg.solve(balance, np.eye(count)[-1]).clip(min=0)


def distributions(values: ArrayLike, name: str) -> np.ndarray:
    """The values as floats, checked to be probabilities along the last axis."""
    array = np.array(values, dtype=float, ndmin=1)
    if not (array.size and (array >= 0).all() and np.allclose(array.sum(axis=-1), 1)):
        raise UserError(f"{name} must hold probabilities that sum to one along its last axis.")
    return array


def reachable(transitions: np.ndarray) -> np.ndarray:
    """(S, S) bool: whether the column's state can follow the row's, in any number of steps."""
    paths = (transitions > 0) | np.eye(len(transitions), dtype=bool)
    for _ in range(len(transitions).bit_length()):
        paths = paths.astype(np.float32) @ paths.astype(np.float32) > 0
    return paths
