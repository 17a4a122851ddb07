"""Batched Monte-Carlo tree search over histories, which never sees the hidden specimen.

R roots each have a tree of up to M nodes. A simulation plays on one of P other specimens.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from activeimg.agents.agent import Agent
from activeimg.agents.state import State
from activeimg.episodes.trajectory import Trajectory
from activeimg.learners.critic import Critic
from activeimg.runs.learner_settings import SearchConfig
from activeimg.tasks.patches import PatchTask

ROOT_NOISE = 0.25
LEAST_BANDWIDTH = 0.05  # in variances of a pixel, for each sample that was read
LEAST_NEIGHBOURS = 16


class Pool(NamedTuple):
    """The specimens that simulations draw."""

    prepared: Tensor
    """(P, ...), as the sensor reads them."""
    previews: Tensor | None


def likeness(task: PatchTask, histories: Trajectory, pool: Pool, barred: Tensor) -> Tensor:
    """(T B, P): before each look of B episodes, the chance of drawing each specimen of the pool.

    It falls with the squared difference from what was acquired. Its bandwidth widens until several
    specimens have a fair chance.

    Args:
        barred: (B, P) bool, true for an episode's own specimen.
    """
    distance, samples, rows = barred * 1e30, 0, []
    if histories.preview is not None and pool.previews is not None:
        ours, theirs = histories.preview.flatten(1), pool.previews.flatten(1)
        distance, samples = distance + torch.cdist(ours, theirs).square(), ours.shape[1]
    for step, choices in enumerate(histories.actions):
        gaps = (distance - distance.amin(1, keepdim=True)) / _deviation(task) ** 2
        nearest = gaps.topk(min(LEAST_NEIGHBOURS, gaps.shape[1]), largest=False).values
        widest = (nearest * (nearest < 1e20)).amax(1, keepdim=True)
        rows.append((-gaps / (widest + LEAST_BANDWIDTH * samples + 1e-6)).softmax(1))
        if step + 1 < len(histories.actions):
            ours = histories.measurements[step].flatten(1)
            for choice in choices.unique():
                theirs = task.sensor.measure(pool.prepared, choice.expand(len(pool.prepared)))
                alike = choices == choice
                distance[alike] += torch.cdist(ours[alike], theirs.flatten(1)).square()
            samples += ours.shape[1]
    return torch.cat(rows)


class Search:
    """A tree for each state before a look of some episodes.

    A node is keyed by its history: each action, and its measurement rounded to two deviations.

    Attributes:
        visits: (R, M, A). Node 0 is the root.
    """

    def __init__(
        self, agent: Agent, critic: Critic, task: PatchTask, histories: Trajectory, simulations: int
    ) -> None:
        self.agent, self.critic, self.task = agent, critic, task
        assert histories.masks is not None
        self.root, masks = _states_before_looks(agent, histories), histories.masks.flatten(0, 1)
        self.roots = torch.arange(len(masks), device=masks.device)
        first = self._describe(self.root, masks, torch.zeros_like(self.root.remaining))
        self.nodes = {
            k: x.new_zeros(len(x), simulations + 1, *x.shape[1:]) for k, x in first.items()
        }
        self._store(0, first)
        self.visits = torch.zeros_like(self.nodes["prior"])
        self.gains = torch.zeros_like(self.visits)  # summed over the visits
        size, seeded = histories.measurements[0, 0].numel(), torch.Generator().manual_seed(0)
        self._hash = torch.randint(2**62, (size + 2,), generator=seeded).to(masks.device)

    def run(
        self, pool: Pool, chances: Tensor, settings: SearchConfig, generator: torch.Generator | None
    ) -> Tensor:
        """The root's visit counts, (R, A). `chances` (R, P) is from `likeness`.

        There are few simulations for many actions. So half of them try one candidate each, drawn
        from the noisy prior, and only the other half, which choose among those, are counted.
        """
        prior, mask = self.nodes["prior"][:, 0], self.nodes["mask"][:, 0]
        noisy = prior.lerp(mask / mask.sum(1, keepdim=True), ROOT_NOISE)
        race = noisy / torch.empty_like(noisy).exponential_(generator=generator).clamp(min=1e-20)
        drawn = race.topk(min(settings.simulations // 2, race.shape[1])).indices
        self._candidates = torch.zeros_like(mask).scatter_(1, drawn, True) & mask
        prior.copy_(self._candidates / self._candidates.sum(1, keepdim=True))
        draws = chances.multinomial(settings.simulations, replacement=True, generator=generator)
        for number, drawn in enumerate(draws.T, start=1):
            self._simulate(number, pool.prepared[drawn], settings.exploration)
        return self.visits[:, 0] - self._candidates.float()

    def _simulate(self, number: int, specimens: Tensor, exploration: float) -> None:
        """Walk down to a new history or to the last look, add it as node `number`, and back up."""
        node, walking = torch.zeros_like(self.roots), torch.ones_like(self.roots, dtype=torch.bool)
        path = []
        while walking.any():
            # A finished walk stays at its last node, and so repeats its last choice.
            choice = self._choose(node, exploration)
            measurement = self.task.sensor.measure(specimens, choice)
            levels = (measurement.flatten(1) / (2 * _deviation(self.task))).round().long()
            parts = torch.cat([self._at("key", node)[:, None], choice[:, None] + 1, levels], 1)
            key = (parts * (self._hash | 1)).sum(1)
            is_known, child = (self.nodes["key"][:, :number] == key[:, None]).max(1)
            path.append((node, choice, walking))
            walking = walking & is_known & (self._at("remaining", node) > 1)
            node = torch.where(walking, child, node)

        parent: dict[str, Any] = {
            name: self._at(name, node) for name in ("memory", "features", "remaining")
        }
        state = self.agent.observe(self.root._replace(**parent), choice, measurement)
        mask = self._at("mask", node).scatter(1, choice[:, None], False)
        self._store(number, self._describe(state, mask, key))

        score_after, future = self.nodes["score"][:, number], self.nodes["future"][:, number]
        for node, choice, walked in reversed(path):
            score = self._at("score", node)
            future = torch.where(walked, score_after - score + self.task.discount * future, future)
            score_after = torch.where(walked, score, score_after)
            self.visits[self.roots, node, choice] += walked
            # Less what the critic expected, so that an untried action counts as average.
            self.gains[self.roots, node, choice] += (future - self._at("future", node)) * walked

    def _choose(self, node: Tensor, exploration: float) -> Tensor:
        """The PUCT rule, with each node's gains scaled to lie within ±1."""
        visits = self.visits[self.roots, node]
        gain = self.gains[self.roots, node] / visits.clamp(min=1)
        gain /= gain.abs().amax(1, keepdim=True) + 1e-4
        trust = exploration * (1 + visits.sum(1, keepdim=True)).sqrt()
        worth = gain + trust * self._at("prior", node) / (1 + visits)
        at_root = (node == 0)[:, None]
        worth.masked_fill_(at_root & (visits == 0), torch.inf)
        allowed = torch.where(at_root, self._candidates, self._at("mask", node))
        return worth.masked_fill_(~allowed, -torch.inf).argmax(1)

    def _worth(self, state: State) -> dict[str, Tensor]:
        """The score of answering now, and the further gain that the critic sees, each (R,).

        Both are averaged over the classifier's belief, which is steadier than one drawn label.
        """
        logits = self.agent.classify(state)
        belief, classes = logits.softmax(1), logits.shape[1]
        labels = torch.arange(classes, device=logits.device)
        scores = belief @ self.task.reward.scores(labels, classes).T  # for each true class
        taken = self.task.looks - state.remaining
        futures = self.critic.of_states(
            state.features[:, None], logits[:, None].expand(-1, classes, -1), labels, taken[:, None]
        )
        future = (belief * futures).sum(1) * (state.remaining > 0)
        return {"score": (belief * scores).sum(1), "future": future}

    def _describe(self, state: State, mask: Tensor, key: Tensor) -> dict[str, Tensor]:
        may_look = state._replace(remaining=state.remaining.clamp(min=1))
        return {
            "memory": state.memory.float(),
            "features": state.features.float(),
            "remaining": state.remaining,
            **self._worth(state),
            "prior": self.agent.act(may_look, mask).parameters,
            "mask": mask,
            "key": key,
        }

    def _store(self, number: int, node: dict[str, Tensor]) -> None:
        for name, values in node.items():
            self.nodes[name][:, number] = values

    def _at(self, name: str, node: Tensor) -> Tensor:
        return self.nodes[name][self.roots, node]


def _states_before_looks(agent: Agent, histories: Trajectory) -> State:
    """One batch of T B states, step after step."""
    states = [agent.start(histories.remaining, histories.preview)]
    for choice, measurement in zip(histories.actions[:-1], histories.measurements, strict=False):
        states.append(agent.observe(states[-1], choice, measurement))
    joined: dict[str, Any] = {
        name: torch.cat([getattr(state, name) for state in states])
        for name, value in states[0]._asdict().items()
        if isinstance(value, Tensor)
    }
    return states[0]._replace(**joined)


def _deviation(task: PatchTask) -> float:
    return sum(task.summary.std) / len(task.summary.std)
