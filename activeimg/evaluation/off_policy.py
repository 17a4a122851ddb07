"""What a policy would score, from episodes that another policy logged."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.distributions import AlwaysSampled
from activeimg.episodes.loop import beliefs, replay
from activeimg.episodes.trajectory import Episodes, Trajectory
from activeimg.errors import UserError

LEAST_EFFECTIVE_SIZE = 100
BATCH = 1024


def off_policy_accuracy(
    agent: Agent,
    logged: Trajectory,
    labels: Tensor,
    specimens: np.ndarray | None = None,
    units: np.ndarray | None = None,
) -> dict[str, Any]:
    """The accuracy at the full budget, by weighted importance sampling, with a 95% interval.

    The interval is Clopper and Pearson's for as many episodes as would give the same variance
    (Korn and Graubard 1998), so it allows for uneven weights and for episodes that share a unit.

    Args:
        specimens: Each episode's name. Episodes of one specimen count as one towards the
            effective size. None makes them all differ.
        units: Each episode's patient. None is its specimen.
    """
    from scipy.special import betaincinv

    batches = torch.arange(len(labels)).split(BATCH)
    parts = [_weigh(agent, logged.select(chosen)) for chosen in batches]
    weights, answers = (torch.cat(x).numpy() for x in zip(*parts, strict=True))
    specimen = np.arange(len(labels)) if specimens is None else _numbered(specimens)
    effective = weights.sum() ** 2 / max((np.bincount(specimen, weights) ** 2).sum(), 1e-300)
    if effective < LEAST_EFFECTIVE_SIZE:
        raise UserError(
            f"The {len(labels):,} logged episodes are worth {effective:.0f} of this policy's, and "
            f"an estimate needs {LEAST_EFFECTIVE_SIZE}. Log more specimens, or by a similar policy."
        )
    shares, correct = weights / weights.sum(), answers == labels.numpy()
    accuracy = float(min(shares @ correct, 1))
    unit = specimen if units is None else _numbered(units)
    variance = (np.bincount(unit, shares * (correct - accuracy)) ** 2).sum()
    # With no spread to go by, the units themselves are the independent trials.
    size = 1 / (np.bincount(unit, shares) ** 2).sum()
    if variance > 1e-12:
        size = min(accuracy * (1 - accuracy) / variance, effective)
    right, wrong = accuracy * size, (1 - accuracy) * size
    low = betaincinv(right, wrong + 1, 0.025) if right > 0 else 0
    high = betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1
    return {
        "n": len(labels),
        "effective_n": float(effective),
        "accuracy": accuracy,
        "accuracy_ci": [float(low), float(high)],
    }


def _numbered(names: np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1]


def _weigh(agent: Agent, logged: Trajectory) -> tuple[Tensor, Tensor]:
    """(B,) each: how much likelier an episode is under the agent, and the agent's answer to it."""
    with predicting(agent):
        responses = replay(agent, logged)
    weights = torch.ones_like(logged.preview_cost, dtype=torch.float64)
    for step, choice in enumerate(responses.distributions):
        theirs, ours = logged.probabilities[step], choice.parameters
        if not isinstance(choice, AlwaysSampled):
            ours = F.one_hot(choice.best(), ours.shape[1])
        if ((ours > 0) & (theirs == 0))[weights > 0].any():
            raise UserError(
                "This policy takes looks that the logging policy never would, so the log cannot "
                "score it. Log with `activeimg acquire --explore`."
            )
        taken = logged.actions[step, :, None]
        weights *= (ours.gather(1, taken) / theirs.gather(1, taken).clamp(min=1e-30))[:, 0]
    return weights, beliefs(agent, Episodes(logged, responses)).answer[-1]
