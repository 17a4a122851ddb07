"""Scoring the endoscope, beside two controllers that learn nothing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.state import Action
from activeimg.episodes.loop import rollout
from activeimg.episodes.navigation import NavigationEnvironment
from activeimg.errors import UserError
from activeimg.evaluation.held_out import choose_specimens
from activeimg.evaluation.intervals import accuracy_interval
from activeimg.runs.run import Run
from activeimg.tasks.endoscope import EndoscopeTask

Journeys = tuple[Tensor, Tensor]
"""Whether each episode reached its lesion, and the moves that it made. Both are (B,)."""


def score_navigation(run: Run, data: str | Path | None, split: str) -> dict[str, Any]:
    """One episode for each scene. Every controller starts from the same places."""
    if data is not None:
        raise UserError("The endoscope runs on its own drawn tissue. Leave out --data.")
    specimens, indices = choose_specimens(run, data, split)
    scenes, goals = (torch.from_numpy(x[indices]) for x in (specimens.images, specimens.labels))
    generator = torch.Generator().manual_seed(0)
    environment = cast(EndoscopeTask, run.task).environment(scenes, goals, generator)

    def scores(controller: Callable[[NavigationEnvironment], Journeys]) -> dict[str, Any]:
        reached, moves = (x.numpy() for x in controller(environment))
        return {
            "success_rate": float(reached.mean()),
            "success_rate_ci": list(accuracy_interval(reached)),
            "path_ratio": float(moves.sum() / environment.shortest.sum()),
            "mean_moves": float(np.mean(moves)),
        }

    return {
        "policy": run.config.policy,
        "split": split,
        "n": len(indices),
        **scores(partial(follow_agent, run.agent)),
        "baselines": {
            "cue-follower": scores(partial(follow_rules, uses_cues=True)),
            "cue-free": scores(partial(follow_rules, uses_cues=False)),
        },
    }


def follow_agent(agent: Agent, environment: NavigationEnvironment) -> Journeys:
    with predicting(agent):
        trajectory = rollout(agent, environment, watch=lambda decision: None).trajectory
    return (trajectory.terminated & trajectory.alive).any(0), trajectory.alive.sum(0)


def follow_rules(environment: NavigationEnvironment, uses_cues: bool) -> Journeys:
    """Head for the lesion once it shows. Until then, avoid going back, and climb the redness.

    Without cues, the redness is replaced by chance.
    """
    seen, generator = environment.reset(), torch.Generator().manual_seed(0)
    count, moves = len(seen.cost), environment.moves
    trail = torch.zeros(count, 1, 2, dtype=torch.long)  # places, counted from the start
    slope, made = torch.zeros(count, 2), torch.zeros(count, dtype=torch.long)
    for _ in range(environment.looks):
        assert seen.measurement is not None and seen.mask is not None
        green, blue = seen.measurement[:, -2:].float().unbind(1)
        axis = torch.linspace(-1, 1, green.shape[1])
        offsets = torch.cartesian_prod(axis, axis)
        # Medians of rows and columns, which a vessel hardly moves
        profiles = torch.stack([green.median(2).values, green.median(1).values], 1)
        slope = 0.5 * slope - profiles @ axis / len(axis)
        lesion = (green - blue > 60).flatten(1).float() @ offsets
        pull = slope @ moves.T.float() if uses_cues else torch.rand(count, 4, generator=generator)
        ahead = trail[:, -1:] + moves
        returns = (ahead[:, :, None] == trail[:, None]).all(3).sum(2)
        worth = pull - 5 * returns + 1000 * lesion @ moves.T.float()
        choice = worth.masked_fill(~seen.mask, -torch.inf).argmax(1)
        made += ~seen.terminated
        trail = torch.cat([trail, trail[:, -1:] + moves[choice, None]], 1)
        seen = environment.step(Action(choice, seen.terminated))
    return seen.terminated, made
