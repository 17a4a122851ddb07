"""Policies whose action is an LED pattern: L weights that are not negative and sum to one."""

import torch
from torch import Tensor, nn

from activeimg.agents.distributions import Certain
from activeimg.agents.state import State
from activeimg.optics.levels import quantise

# Logits must part by several units before an LED goes dark, which Adam alone does too slowly.
TABLE_GAIN = 15.0
QUERY_GAIN = 3.0
START_SPREAD = 0.1  # nearly uniform, but enough for the exposures to part ways


class GivenPatterns(nn.Module):
    """Shows (looks, L) patterns in order."""

    patterns: Tensor

    def __init__(self, patterns: Tensor) -> None:
        super().__init__()
        self.register_buffer("patterns", patterns)

    def forward(self, state: State, mask: Tensor | None) -> Certain:
        return Certain(self.patterns.index_select(0, -state.remaining % len(self.patterns)))


class FixedPatterns(nn.Module):
    """A sequence for every specimen, learned by gradients through the sensor.

    Args:
        levels: How many brightness levels an LED has, off included.
    """

    def __init__(self, leds: int, looks: int, levels: int) -> None:
        super().__init__()
        self.levels = levels
        self.table = nn.Parameter(START_SPREAD / TABLE_GAIN * torch.randn(looks, leds))

    def logits(self, state: State) -> Tensor:
        """(B, L)."""
        return (TABLE_GAIN * self.table).index_select(0, state.remaining - 1)

    def forward(self, state: State, mask: Tensor | None) -> Certain:
        weights = self.logits(state).float().softmax(1)
        return Certain(quantise(weights, self.levels), weights)


class AdaptivePatterns(FixedPatterns):
    """The fixed sequence, shifted by what has been seen. See `AdaptivePolicy` for arguments."""

    def __init__(
        self, leds: int, looks: int, levels: int, width: int, feature_gradient: float
    ) -> None:
        super().__init__(leds, looks, levels)
        self.feature_gradient = feature_gradient
        self.query = nn.Linear(width, leds, bias=False)
        nn.init.zeros_(self.query.weight)

    def logits(self, state: State) -> Tensor:
        features = state.features.detach().lerp(state.features, self.feature_gradient)
        return super().logits(state) + QUERY_GAIN * self.query(features)
