"""Acquisition as a decision process whose states are histories."""

from collections.abc import Iterator

import numpy as np

from activeimg.errors import UserError
from activeimg.mdp.process import FiniteMDP

MAX_TRANSITIONS = 10**8

History = frozenset[tuple[int, int]]
"""Each action taken so far, with what it showed."""


class AcquisitionMDP(FiniteMDP):
    """`budget` looks at one of N possible specimens, then the likeliest class as the answer.

    A look earns its gain in the chance of a right answer. State 0 is the empty history.

    Args:
        outcomes: (N, A) integers, what each action shows of each specimen.
        labels, probabilities: (N,).

    Attributes:
        histories: That of each state. The last state, which follows the last look, has none.
        prior_accuracy: The chance of a right answer with no look. Add it to a value of state 0.
    """

    def __init__(
        self, outcomes: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, budget: int
    ) -> None:
        actions = outcomes.shape[1]
        if not 1 <= budget <= actions:
            raise UserError(f"The budget is {budget}. Give 1 to {actions}, the number of actions.")

        def accuracy(weights: np.ndarray) -> float:
            return np.bincount(labels, weights).max() / weights.sum()

        def results(weights: np.ndarray, action: int) -> Iterator[tuple[int, np.ndarray]]:
            for shown in np.unique(outcomes[weights > 0, action]).tolist():
                yield shown, weights * (outcomes[:, action] == shown)

        # A history is listed with its count of looks, which a repeated action also spends.
        found = [(History(), 0, probabilities)]
        numbers, steps = {(History(), 0): 0}, []
        for state, (history, looks, weights) in enumerate(found):
            for action in range(actions):
                for shown, narrowed in results(weights, action):
                    after = history | {(action, shown)}, looks + 1
                    if looks + 1 < budget and after not in numbers:
                        numbers[after] = len(found)
                        found.append((*after, narrowed))
                    chance = narrowed.sum() / weights.sum()
                    gain = accuracy(narrowed) - accuracy(weights)
                    steps.append((state, action, numbers.get(after, -1), chance, gain))
            if len(found) ** 2 * actions > MAX_TRANSITIONS:
                raise UserError("There are too many histories to solve exactly. Lower the budget.")

        end = len(found)
        transitions, rewards = np.zeros((end + 1, actions, end + 1)), np.zeros((end + 1, actions))
        transitions[end, :, end] = 1
        for state, action, following, chance, gain in steps:
            transitions[state, action, following] += chance
            rewards[state, action] += chance * gain
        super().__init__(transitions, rewards, terminal=[end])
        self.histories = [history for history, _, _ in found]
        self.prior_accuracy = accuracy(probabilities)
