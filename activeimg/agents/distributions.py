"""Distributions over the next action."""

from typing import Protocol

import torch
from torch import Tensor


class ActionDistribution(Protocol):
    """What a policy returns."""

    @property
    def parameters(self) -> Tensor:
        """(B, ...) numbers that define the distribution, kept in the trajectory."""

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """An exploring choice."""

    def best(self, generator: torch.Generator | None = None) -> Tensor:
        """The choice to make outside training."""

    def log_prob(self, choice: Tensor) -> Tensor:
        """(B,)."""

    def entropy(self) -> Tensor:
        """(B,), in nats."""


class Categorical:
    """A softmax over the allowed actions. With none allowed, it is uniform over all.

    Args:
        logits: (B, A).
        mask: (B, A) bool, true where an action is allowed.
    """

    def __init__(self, logits: Tensor, mask: Tensor | None = None) -> None:
        logits = logits.float()
        if mask is not None:
            # Finite, unlike -inf, so that the entropy and its gradient hold no NaN.
            logits = torch.where(mask, logits, torch.finfo(logits.dtype).min / 2)
        self.log_probs = logits.log_softmax(1)
        self.parameters = logits.softmax(1)

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        # An exponential race. Unlike torch.multinomial, it never waits for the device.
        probabilities = self.parameters.detach()
        uniform = torch.rand(probabilities.shape, generator=generator, device=probabilities.device)
        return (probabilities / uniform.clamp_(min=1e-20).log_().neg_()).max(1).indices

    def best(self, generator: torch.Generator | None = None) -> Tensor:
        return self.log_probs.argmax(1)

    def log_prob(self, choice: Tensor) -> Tensor:
        return self.log_probs.gather(1, choice[:, None]).squeeze(1)

    def entropy(self) -> Tensor:
        return -(self.parameters * self.log_probs).sum(1)


class AlwaysSampled(Categorical):
    """A categorical distribution that stays random outside training."""

    def best(self, generator: torch.Generator | None = None) -> Tensor:
        return self.sample(generator)


class Certain:
    """One vector of weights, (B, L). It is learned through the sensor, not by sampling.

    Args:
        shares: The weights before rounding. Their entropy says how widely the light is spread,
            and a bonus for it keeps an LED from going dark before its worth is known.
    """

    def __init__(self, weights: Tensor, shares: Tensor | None = None) -> None:
        self.parameters = weights
        self.shares = weights if shares is None else shares

    def best(self, generator: torch.Generator | None = None) -> Tensor:
        return self.parameters

    sample = best

    def log_prob(self, choice: Tensor) -> Tensor:
        return self.parameters.new_zeros(len(choice))

    def entropy(self) -> Tensor:
        return -(self.shares * (self.shares + 1e-12).log()).sum(1)
