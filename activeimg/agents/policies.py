"""Policies over a discrete set of A actions, each described by F features."""

import torch
from torch import Tensor, nn

from activeimg.agents.distributions import AlwaysSampled, Categorical
from activeimg.agents.state import State

# Adam moves each weight by about the learning rate, too slowly for a bare table of logits.
TABLE_GAIN = 3.0


class RandomPolicy(nn.Module):
    """Any allowed action, with equal probability."""

    def __init__(self, num_actions: int) -> None:
        super().__init__()
        self.num_actions = num_actions

    def forward(self, state: State, mask: Tensor | None) -> Categorical:
        return AlwaysSampled(state.features.new_zeros(len(state.features), self.num_actions), mask)


class FixedPolicy(nn.Module):
    """A learned sequence that is the same for every specimen.

    Args:
        action_features: (A, F).
        looks: The length of an episode.
    """

    action_features: Tensor

    def __init__(self, action_features: Tensor, looks: int) -> None:
        super().__init__()
        self.register_buffer("action_features", action_features)
        actions, features = action_features.shape
        # The coarse table moves a whole neighbourhood at once. The fine one settles within it.
        self.coarse_table = nn.Parameter(torch.zeros(looks, features))
        self.fine_table = nn.Parameter(torch.zeros(looks, actions))

    def logits(self, state: State) -> Tensor:
        """(B, A)."""
        table = torch.addmm(self.fine_table, self.coarse_table, self.action_features.T)
        return (TABLE_GAIN * table).index_select(0, state.remaining - 1)

    def forward(self, state: State, mask: Tensor | None) -> Categorical:
        return Categorical(self.logits(state), mask)


class AdaptivePolicy(FixedPolicy):
    """The fixed sequence, shifted by what has been seen.

    Args:
        width: The size of the state's features.
        feature_gradient: The share of the policy's gradient that reaches those features. With
            none, they lose whatever says only where to look. Its noise can harm the classifier.
        footprints: (A, cells), the share of each action that lies in each cell of the scene.
        scene_width: The size of a cell's features.
    """

    footprints: Tensor | None

    def __init__(
        self,
        action_features: Tensor,
        looks: int,
        width: int,
        feature_gradient: float = 0.5,
        footprints: Tensor | None = None,
        scene_width: int = 0,
    ) -> None:
        super().__init__(action_features, looks)
        self.feature_gradient = feature_gradient
        self.register_buffer("footprints", footprints)
        self.query = nn.Linear(width, action_features.shape[1], bias=False)
        nn.init.zeros_(self.query.weight)
        if footprints is not None:
            self.scene_query = nn.Linear(width, scene_width)
            nn.init.zeros_(self.scene_query.weight)

    def logits(self, state: State) -> Tensor:
        features = state.features.detach().lerp(state.features, self.feature_gradient)
        logits = torch.addmm(super().logits(state), self.query(features), self.action_features.T)
        if state.scene is None or self.footprints is None:
            return logits
        # One query scores every cell, so what looks worth a visit does so anywhere in the field.
        interest = (self.scene_query(features)[:, None] @ state.scene.detach().mT).squeeze(1)
        return torch.addmm(logits, interest, self.footprints.T)
