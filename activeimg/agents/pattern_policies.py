"""Policies whose action is an LED pattern: L weights that are not negative and sum to one."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from activeimg.agents.distributions import Certain
from activeimg.agents.state import State
from activeimg.optics.levels import quantise

# Logits must part by several units before an LED goes dark, which Adam alone does too slowly.
TABLE_GAIN = 15.0
QUERY_GAIN = 3.0
START_SHARE = 0.95  # of the light, for an LED that an exposure starts from
# All exposures share the query, which at its usual gain would pull them to one of those LEDs.
STARTED_QUERY_GAIN = 0.3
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
        start: The LEDs that the exposures start from, in turn. Without them the light is even.
    """

    def __init__(self, leds: int, looks: int, levels: int, start: Sequence[int] = ()) -> None:
        super().__init__()
        self.levels = levels
        self.table = nn.Parameter(START_SPREAD / TABLE_GAIN * torch.randn(looks, leds))
        lead = math.log(leds * START_SHARE / (1 - START_SHARE))
        for look in range(looks if start else 0):
            self.table.data[-1 - look, start[look % len(start)]] += lead / TABLE_GAIN

    def logits(self, state: State) -> Tensor:
        """(B, L)."""
        return (TABLE_GAIN * self.table).index_select(0, state.remaining - 1)

    def forward(self, state: State, mask: Tensor | None) -> Certain:
        weights = self.logits(state).float().softmax(1)
        return Certain(quantise(weights, self.levels), weights)


class AdaptivePatterns(FixedPatterns):
    """The fixed sequence, shifted by what has been seen. See `AdaptivePolicy` for arguments."""

    def __init__(
        self,
        leds: int,
        looks: int,
        levels: int,
        width: int,
        feature_gradient: float,
        start: Sequence[int] = (),
    ) -> None:
        super().__init__(leds, looks, levels, start)
        self.query_gain = STARTED_QUERY_GAIN if start else QUERY_GAIN
        self.feature_gradient = feature_gradient
        self.query = nn.Linear(width, leds, bias=False)
        nn.init.zeros_(self.query.weight)

    def logits(self, state: State) -> Tensor:
        features = state.features.detach().lerp(state.features, self.feature_gradient)
        return super().logits(state) + self.query_gain * self.query(features)
