"""The values that pass between an agent and the loop. B is the batch size."""

from typing import NamedTuple

from torch import Tensor


class Action(NamedTuple):
    """What to acquire next, or the decision to answer instead."""

    choice: Tensor
    """An index (B,) or a vector of weights (B, L)."""
    stop: Tensor
    """(B,) bool. Where it is set, `choice` is not acquired."""


class State(NamedTuple):
    """Everything that an agent knows about a batch of specimens."""

    memory: Tensor
    """(B, M), carried from look to look."""
    features: Tensor
    """(B, D), the reading of the memory that the policy and the classifier use."""
    remaining: Tensor
    """(B,) int64, the looks left in the budget."""
    scene: Tensor | None
    """(B, cells, E), local features of the preview."""
    history: tuple[tuple[Tensor, Tensor], ...]
    """Each look's choice and raw measurement, for classifiers that read them all."""
