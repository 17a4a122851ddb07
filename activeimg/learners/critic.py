"""The critic that every classifying learner shares."""

import torch
from torch import Tensor, nn

from activeimg.episodes.trajectory import Episodes

CRITIC_WIDTH = 32


class Critic(nn.Module):
    """Predicts the return from each state. It may see the label, since it never acts."""

    def __init__(self, width: int, looks: int, classes: int = 0) -> None:
        super().__init__()
        self.from_features = nn.Linear(width, CRITIC_WIDTH)
        self.from_step = nn.Parameter(torch.zeros(looks + 1, 1, CRITIC_WIDTH))
        self.head = nn.Linear(CRITIC_WIDTH, 1)
        if classes:
            self.from_label = nn.Parameter(torch.zeros(classes, CRITIC_WIDTH))
            # Most of the return is the probability that the true class has yet to gain.
            self.doubt_weight = nn.Parameter(torch.linspace(1, 0.3, looks + 1)[:, None])

    def forward(self, episodes: Episodes, labels: Tensor | None) -> Tensor:
        """(T + 1, B)."""
        features, logits = episodes.responses.features, episodes.responses.class_logits
        return self.of_states(features, logits, labels, slice(None))

    def of_states(
        self, features: Tensor, logits: Tensor | None, labels: Tensor | None, looks: Tensor | slice
    ) -> Tensor:
        """From features (..., D). `looks` counts the looks taken, or is a slice of every step."""
        steps = looks if isinstance(looks, slice) else (looks, 0)
        hidden = self.from_features(features.detach()) + self.from_step[steps]
        if logits is None or labels is None:
            return self.head(hidden.relu()).squeeze(-1).float()
        value = self.head((hidden + self.from_label.index_select(0, labels)).relu()).squeeze(-1)
        truth = labels.expand(logits.shape[:-1])[..., None]
        doubt = 1 - logits.detach().softmax(-1).gather(-1, truth).squeeze(-1)
        return doubt * (self.doubt_weight[steps] + value) + 0.1 * value
