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
from activeimg.evaluation.intervals import weighted_interval

LEAST_EFFECTIVE_SIZE = 100
BATCH = 1024


def off_policy_accuracy(
    agent: Agent,
    logged: Trajectory,
    labels: Tensor,
    specimens: np.ndarray | None = None,
    units: np.ndarray | None = None,
) -> dict[str, Any]:
    """The agent's accuracy, by weighted importance sampling, with a 95% interval.

    An episode that stopped early has no later looks, and it stopped for a reason, so it can be
    neither completed nor left out. The agent is scored as stopping there too. `estimated` says
    whether that happened, and `full_budget_ci` holds however those episodes would have ended.

    Args:
        specimens: Each episode's name. Episodes of one specimen count as one towards the
            effective size. None makes them all differ.
        units: Each episode's patient. None is its specimen.
    """
    batches = torch.arange(len(labels)).split(BATCH)
    parts = [_weigh(agent, logged.select(chosen)) for chosen in batches]
    weights, answers = (torch.cat(x).numpy() for x in zip(*parts, strict=True))
    names = np.arange(len(labels)) if specimens is None else specimens
    specimen = np.unique(names, return_inverse=True)[1]
    effective = weights.sum() ** 2 / max((np.bincount(specimen, weights) ** 2).sum(), 1e-300)
    if effective < LEAST_EFFECTIVE_SIZE:
        raise UserError(
            f"The {len(labels):,} logged episodes are worth {effective:.0f} of this policy's, and "
            f"an estimate needs {LEAST_EFFECTIVE_SIZE}. Log more specimens, or by a similar policy."
        )
    used = weights > 0
    shares, unit = weights[used] / weights.sum(), (specimen if units is None else units)[used]
    correct, stopped = (answers == labels.numpy())[used], ~logged.alive.all(0).numpy()[used]
    lowest, _ = weighted_interval(correct & ~stopped, shares, unit)
    _, highest = weighted_interval(correct | stopped, shares, unit)
    return {
        "n": len(labels),
        "effective_n": float(effective),
        "estimated": "logged_stops" if stopped.any() else "full_budget",
        "stopped_early": float(np.average(stopped, weights=shares)),
        "accuracy": float(np.average(correct, weights=shares)),
        "accuracy_ci": list(weighted_interval(correct, shares, unit)),
        "full_budget_ci": [lowest, highest],
    }


def _weigh(agent: Agent, logged: Trajectory) -> tuple[Tensor, Tensor]:
    """(B,) each: how much likelier an episode is under the agent, and the agent's answer to it."""
    with predicting(agent):
        responses = replay(agent, logged)
    weights = torch.ones_like(logged.preview_cost, dtype=torch.float64)
    for step, choice in enumerate(responses.distributions):
        theirs, ours = logged.probabilities[step], choice.parameters
        if not isinstance(choice, AlwaysSampled):
            ours = F.one_hot(choice.best(), ours.shape[1])
        alive = logged.alive[step]
        if ((ours > 0) & (theirs == 0))[alive & (weights > 0)].any():
            raise UserError(
                "This policy takes looks that the logging policy never would, so the log cannot "
                "score it. Log with `activeimg acquire --explore`."
            )
        taken = logged.actions[step, :, None]
        ratios = ours.gather(1, taken) / theirs.gather(1, taken).clamp(min=1e-30)
        weights *= ratios[:, 0].where(alive, 1)
    return weights, beliefs(agent, Episodes(logged, responses)).answer[-1]
