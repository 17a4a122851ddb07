"""Experience replay."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

Rows = dict[str, Tensor]
"""Tensors whose first axes line up."""


class ReplayMemory:
    """The latest rows that fit in so many bytes."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes, self.capacity, self.added = max_bytes, 0, 0
        self._rows: Rows = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: Rows) -> None:
        first = next(iter(rows.values()))
        if not self._rows:
            row_bytes = sum(x.shape[1:].numel() * x.itemsize for x in rows.values())
            self.capacity = max(int(self.max_bytes // row_bytes), 1)
            self._rows = {
                name: x.new_empty(self.capacity, *x.shape[1:]) for name, x in rows.items()
            }
        count = min(len(first), self.capacity)
        places = (self.added + torch.arange(count, device=first.device)) % self.capacity
        for name, values in rows.items():
            self._rows[name] = self._rows[name].to(values.device)
            self._rows[name].index_copy_(0, places, values[len(values) - count :])
        self.added += count

    def sample(self, count: int, generator: torch.Generator | None) -> Rows:
        """Rows drawn evenly, with replacement."""
        device = next(iter(self._rows.values())).device
        chosen = torch.randint(len(self), (count,), generator=generator, device=device)
        return {name: values.index_select(0, chosen) for name, values in self._rows.items()}

    def state_dict(self) -> dict[str, Any]:
        # A slice would save the whole of its storage.
        rows = {name: x[: len(self)].clone() for name, x in self._rows.items()}
        return {"rows": rows, "added": self.added}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rows, self.added = {}, 0
        if state["rows"]:
            self.add(state["rows"])
        self.added = state["added"]
