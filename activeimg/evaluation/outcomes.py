"""Playing a trained agent on many specimens, one episode each."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NotRequired, Self, TypedDict

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.confidence import Belief
from activeimg.agents.stopping import StopRule
from activeimg.episodes.loop import beliefs, rollout
from activeimg.episodes.trajectory import Episodes
from activeimg.tasks.base import Task
from activeimg.tasks.readability import REASONS, UNREADABLE, ReadabilityCheck

PREVIEW = -1
"""Stands in `Outcomes.actions` for the preview."""

MAX_BATCH = 1024
IN_PLACE_BATCH = 256
VALUES_PER_BATCH = 2**22


class Answer(TypedDict):
    label: str
    confidence: float
    acquisitions: int
    actions: list[str]
    """In order: `preview`, a patch's corner as in `r12c8`, or an LED pattern."""
    reason: NotRequired[str]
    """Only where the specimen is unreadable. Its label then says so, at a confidence of zero."""


@dataclass
class Outcomes:
    """N episodes of up to K steps. A preview is the first of them."""

    probabilities: np.ndarray
    """(N, K, classes), after each acquisition. An episode that stopped repeats its answer."""
    actions: np.ndarray
    """(N, K) indices or (N, K, L) weights, meaningful up to where each episode stopped."""
    samples: np.ndarray
    """(N, K), read up to and including each acquisition."""
    acquisitions: np.ndarray
    """(N,). A preview of every LED in turn counts as that many."""
    exit_logits: np.ndarray | None = None
    """(N, K, costs), from an agent with a stay-or-exit action."""
    weighted: np.ndarray | None = None
    """`probabilities` after rare classes are given their weight. None where none has any."""
    unreadable: np.ndarray | None = None
    """(N, K), an index into `REASONS` for an episode that ends there. Zero is readable."""

    @cached_property
    def answers(self) -> np.ndarray:
        """(N, K) classes."""
        return self._belief.answer.numpy()

    @cached_property
    def confidences(self) -> np.ndarray:
        """(N, K), the chance that each answer is right."""
        return self._belief.confidence.numpy()

    @property
    def _belief(self) -> Belief:
        weighted = self.probabilities if self.weighted is None else self.weighted
        return Belief(torch.from_numpy(self.probabilities), torch.from_numpy(weighted))

    @classmethod
    def of(
        cls,
        episodes: Episodes,
        preview_acquisitions: int,
        agent: Agent,
        check: ReadabilityCheck | None = None,
    ) -> Self:
        """`agent` is the one that played."""
        (trajectory, responses), belief = episodes, beliefs(agent, episodes)
        first = 0 if preview_acquisitions else 1

        def by_specimen(steps: Tensor) -> np.ndarray:
            return steps[first:].transpose(0, 1).numpy(force=True)

        preview = trajectory.actions.new_full((1, *trajectory.actions.shape[1:]), PREVIEW)
        costs = torch.cat([trajectory.preview_cost[None], trajectory.costs])
        return cls(
            by_specimen(belief.probabilities),
            by_specimen(torch.cat([preview, trajectory.actions])),
            by_specimen(costs.cumsum(0)),
            trajectory.alive.sum(0).numpy(force=True) + preview_acquisitions,
            None if responses.exit_logits is None else by_specimen(responses.exit_logits),
            None if belief.weighted is belief.probabilities else by_specimen(belief.weighted),
            None if check is None else by_specimen(check(check.statistics.along(trajectory))),
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        if any(x.weighted is not None for x in parts):  # folds may differ in that
            parts = [replace(x, weighted=x._belief.weighted.numpy()) for x in parts]
        present = [f.name for f in fields(cls) if getattr(parts[0], f.name) is not None]
        return cls(**{name: np.concatenate([getattr(x, name) for x in parts]) for name in present})

    def answer(self, row: int, task: Task) -> Answer:
        """One episode in words."""
        count = int(self.acquisitions[row])
        names = ["full" if task.config.policy == "full" else "preview"][: task.preview_acquisitions]
        answer = Answer(
            label=task.summary.classes[self.answers[row, -1]],
            confidence=float(self.confidences[row, -1]),
            acquisitions=count,
            actions=names + [task.action_name(x) for x in self.actions[row, len(names) : count]],
        )
        if self.unreadable is not None and (reason := REASONS[self.unreadable[row, -1]]):
            answer.update({"label": UNREADABLE, "confidence": 0.0, "reason": reason})
        return answer

    def stop_steps(self, rule: StopRule) -> np.ndarray:
        """(N,), the step at which `rule` would have ended each of these full episodes.

        Stopping changes no earlier action, so there is no need to play them again.
        """
        exit_logits = None if self.exit_logits is None else torch.from_numpy(self.exit_logits)
        stops = rule(self._belief, exit_logits).numpy()
        stops[:, -1] = True
        return stops.argmax(1)


def play(
    agent: Agent,
    task: Task,
    images: np.ndarray,
    indices: np.ndarray | None = None,
    stop_rule: StopRule | None = None,
    check: ReadabilityCheck | None = None,
) -> Outcomes:
    """Play (N, C, H, W) images, or those at `indices`, on the agent's device."""
    if indices is None:
        indices = np.arange(len(images))
    size = evaluation_batch_size(task, stored=True)
    batches = (task.take(images, indices[x : x + size]) for x in range(0, len(indices), size))
    return Outcomes.join(
        [play_batch(agent, task, x, number, stop_rule, check) for number, x in enumerate(batches)]
    )


def play_batch(
    agent: Agent,
    task: Task,
    images: Tensor,
    number: int,
    stop_rule: StopRule | None = None,
    check: ReadabilityCheck | None = None,
) -> Outcomes:
    """The batch's `number` seeds the camera's noise and the random policy."""
    device = next(agent.parameters()).device
    generator = torch.Generator(device).manual_seed(number)
    with predicting(agent):
        environment = task.environment(images.to(device), generator=generator)
        episodes = rollout(agent, environment, stop_rule=stop_rule, generator=generator)
    return Outcomes.of(episodes, task.preview_acquisitions, agent, check)


def evaluation_batch_size(task: Task, stored: bool = False) -> int:
    """As many specimens as keep memory small, whatever their size. `stored` is for `Task.take`."""
    if stored and task.reads_in_place:
        return IN_PLACE_BATCH
    return max(1, min(MAX_BATCH, VALUES_PER_BATCH // task.values_per_specimen))
