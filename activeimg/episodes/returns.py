"""Advantages and returns."""

import torch
from torch import Tensor

from activeimg.episodes.trajectory import Trajectory


def advantages(
    rewards: Tensor,
    values: Tensor,
    trajectory: Trajectory,
    discount: float,
    trace_decay: float,
    steps: int | None = None,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016), zero where nothing was acquired.

    A stop or a spent budget is a true end. Only an episode that was cut short draws on the
    value of its last state.

    Args:
        rewards: (T, B).
        values: (T + 1, B), of the state before each look and after the last.
        trace_decay: λ. At 1, advantage plus value is the discounted return.
        steps: The most rewards to sum before drawing on a value. With λ at 1, it is the n of
            n-step returns.
    """
    alive = trajectory.alive
    # A stop is decided after a look and shows in the step that follows it.
    stops_next = torch.zeros_like(alive)
    stops_next[:-1] = ~alive[1:] & ~trajectory.truncated[:-1]
    ends = (trajectory.terminated & ~trajectory.truncated) | stops_next
    errors = (rewards + discount * values[1:] * ~ends - values[:-1]) * alive
    for step in reversed(range(len(errors) - 1)):
        errors[step] += discount * trace_decay * errors[step + 1]
    if steps is not None and steps < len(errors):
        errors[:-steps] -= (discount * trace_decay) ** steps * errors[steps:]
    return errors


def unit_sized(advantage: Tensor, trajectory: Trajectory) -> Tensor:
    """Advantages shrink as errors become rare. Rescaling keeps the other losses in proportion."""
    return advantage / (trajectory.mean(advantage.square()).sqrt() + 1e-6)
