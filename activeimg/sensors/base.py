"""What the loop asks of a simulated sensor."""

from typing import Protocol

import torch
from torch import Tensor


class Sensor(Protocol):
    """A pure, batched measurement: the same arguments always give the same result.

    B is the batch size. An action is an index (B,) or a vector of weights (B, L).
    """

    @property
    def num_actions(self) -> int | None:
        """How many indices there are to choose from, or None for vectors of weights."""

    @property
    def preview_cost(self) -> float:
        """Samples that the preview reads. Zero without one."""

    def prepare(self, specimens: Tensor) -> Tensor:
        """Do the work that all looks at a batch share. The agent never sees the result."""

    def preview(self, specimens: Tensor) -> Tensor | None:
        """The measurement taken before the first action, if there is one."""

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """One measurement per specimen, (B, ...). Any noise comes from `generator`."""

    def cost(self, action: Tensor) -> Tensor:
        """Samples that each action reads, (B,)."""
