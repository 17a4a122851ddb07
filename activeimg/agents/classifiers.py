"""Classifiers: modules from a state to class logits."""

from torch import Tensor, nn

from activeimg.agents.state import State


class LinearClassifier(nn.Module):
    """A linear reading of the memory's features."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(width, classes)

    def forward(self, state: State) -> Tensor:
        """(B, classes)."""
        return self.head(state.features)
