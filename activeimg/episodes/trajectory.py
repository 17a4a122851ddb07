"""The record of a batch of episodes. T is the number of looks and B the batch size."""

from typing import NamedTuple

from torch import Tensor


class Trajectory(NamedTuple):
    """What was done and seen. Every episode fills T steps, and `alive` marks the real ones."""

    preview: Tensor | None
    """(B, ...), taken before the first action."""
    preview_cost: Tensor
    """(B,) samples."""
    remaining: Tensor
    """(B,) int64, the looks allowed at the start."""
    actions: Tensor
    """(T, B) indices or (T, B, L) weights."""
    measurements: Tensor
    """(T, B, ...), zero where nothing was acquired."""
    masks: Tensor | None
    """(T, B, A) bool, the actions that were allowed."""
    probabilities: Tensor
    """(T, B, A), or another distribution's parameters: what each action was sampled from."""
    log_probs: Tensor
    """(T, B), of each action when it was chosen."""
    costs: Tensor
    """(T, B) samples."""
    alive: Tensor
    """(T, B) bool, true where a measurement was acquired."""
    terminated: Tensor
    """(T, B) bool, true from a true end onwards: a stop, a spent budget or no action left."""
    truncated: Tensor
    """(T, B) bool, true from the step at which an unfinished episode was cut short."""


class Responses(NamedTuple):
    """What an agent computed along a trajectory, with gradients. Row 0 precedes the first look."""

    features: Tensor
    """(T + 1, B, D)."""
    class_logits: Tensor | None
    """(T + 1, B, classes). A finished episode repeats its answer."""
    log_probs: Tensor
    """(T, B), of the trajectory's actions."""
    entropies: Tensor
    """(T, B), in nats."""
    exit_logits: Tensor | None = None
    """(T + 1, B, costs), from an agent with a stay-or-exit action."""


class Episodes(NamedTuple):
    """A trajectory and the agent's responses to it."""

    trajectory: Trajectory
    responses: Responses
