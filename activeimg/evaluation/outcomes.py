"""Playing a trained agent on many specimens, one episode each."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.stopping import ConfidenceStop
from activeimg.episodes.loop import rollout
from activeimg.episodes.trajectory import Episodes
from activeimg.tasks.patches import PatchTask

PREVIEW = -1
"""Stands in `Outcomes.actions` for the preview."""

MAX_BATCH = 1024
VALUES_PER_BATCH = 2**22


@dataclass
class Outcomes:
    """N episodes of up to K acquisitions. A preview is the first of them."""

    probabilities: np.ndarray
    """(N, K, classes), after each acquisition. An episode that stopped repeats its answer."""
    actions: np.ndarray
    """(N, K), meaningful up to each episode's number of acquisitions."""
    samples: np.ndarray
    """(N, K), read up to and including each acquisition."""
    acquisitions: np.ndarray
    """(N,)."""

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        trajectory, logits = episodes.trajectory, episodes.responses.class_logits
        if logits is None:
            raise TypeError("Outcomes need an agent with a classifier.")
        has_preview = trajectory.preview is not None
        first = 0 if has_preview else 1
        actions = torch.cat(
            [torch.full_like(trajectory.remaining, PREVIEW)[None], trajectory.actions]
        )
        samples = torch.cat([trajectory.preview_cost[None], trajectory.costs]).cumsum(0)
        by_step = (x[first:].transpose(0, 1) for x in (logits.softmax(2), actions, samples))
        acquisitions = trajectory.alive.sum(0) + has_preview
        return cls(*(x.detach().cpu().numpy() for x in (*by_step, acquisitions)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(cls)))

    def stop_steps(self, rule: ConfidenceStop) -> np.ndarray:
        """(N,), the step at which `rule` would have ended each of these full episodes.

        Stopping changes no earlier action, so there is no need to play them again.
        """
        stops = rule(torch.from_numpy(self.probabilities)).numpy()
        stops[:, -1] = True
        return stops.argmax(1)


def play(
    agent: Agent,
    task: PatchTask,
    images: np.ndarray,
    indices: np.ndarray | None = None,
    stop_rule: ConfidenceStop | None = None,
) -> Outcomes:
    """Play (N, C, H, W) images, or those at `indices`, on the agent's device."""
    if indices is None:
        indices = np.arange(len(images))
    device = next(agent.parameters()).device
    generator = torch.Generator(device).manual_seed(0)  # only the random policy draws from it
    size = evaluation_batch_size(task.summary.shape)
    parts = []
    with predicting(agent):
        for start in range(0, len(indices), size):
            batch = torch.from_numpy(images[indices[start : start + size]]).to(device)
            environment = task.environment(batch, generator=generator)
            episodes = rollout(agent, environment, stop_rule=stop_rule, generator=generator)
            parts.append(Outcomes.of(episodes))
    return Outcomes.join(parts)


def evaluation_batch_size(shape: tuple[int, ...]) -> int:
    """As many specimens as keep memory small, whatever their size."""
    return max(1, min(MAX_BATCH, VALUES_PER_BATCH // math.prod(shape)))
