"""Rules that end an episode before its budget is spent."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class ConfidenceStop:
    """Stop once the likeliest class is more probable than `confidence`. At 1, never stop."""

    confidence: float

    def __call__(self, probabilities: Tensor) -> Tensor:
        """Map class probabilities (..., classes) to a flag (...)."""
        return probabilities.amax(-1) > self.confidence
