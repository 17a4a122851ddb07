"""The record of a batch of episodes. T is the number of looks and B the batch size."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from activeimg.agents.distributions import ActionDistribution

PER_EPISODE = ("preview", "preview_cost", "remaining")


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

    def mean(self, per_look: Tensor) -> Tensor:
        """The mean of (T, B) values over the looks that were really taken."""
        return (per_look * self.alive).sum() / self.alive.sum().clamp(min=1)

    def select(self, episodes: Tensor) -> "Trajectory":
        """The episodes at some indices."""
        parts = {name: x for name, x in self._asdict().items() if x is not None}
        chosen = {k: x.index_select(int(k not in PER_EPISODE), episodes) for k, x in parts.items()}
        return self._replace(**chosen)

    def as_rows(self) -> dict[str, Tensor]:
        """One row for each episode, to store. Of the probabilities, only `log_probs` is kept."""
        slim = self._replace(probabilities=self.probabilities[..., :0])._asdict()
        return {name: _turned(name, values) for name, values in slim.items() if values is not None}

    @classmethod
    def from_rows(cls, rows: Mapping[str, Tensor]) -> "Trajectory":
        turned = {name: _turned(name, rows[name]) for name in cls._fields if name in rows}
        return cls._make(map(turned.get, cls._fields))


def _turned(name: str, values: Tensor) -> Tensor:
    return values if name in PER_EPISODE else values.transpose(0, 1)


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
    distributions: tuple[ActionDistribution, ...] = ()
    """What the policy made of each step."""


class Episodes(NamedTuple):
    """A trajectory and the agent's responses to it."""

    trajectory: Trajectory
    responses: Responses
