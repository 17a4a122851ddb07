"""Batches as a function of seed, rank and step, so that a resumed run sees the same ones."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from activeimg.data import Specimens

Batch = tuple[Any, Tensor]
"""Images (B, C, H, W) or logged episodes, and labels (B,)."""
Take = Callable[[np.ndarray], Batch]
"""Indices → their batch."""

Stream = Literal["weights", "order", "episodes", "optics", "log"]


def derive_seed(seed: int, stream: Stream, *counters: int) -> int:
    """An independent seed for each purpose and each value of the counters."""
    sequence = np.random.SeedSequence(seed, spawn_key=(get_args(Stream).index(stream), *counters))
    return int(sequence.generate_state(1)[0])


class TrainingBatches:
    """Equal-sized batches from an endless run of shuffled passes over the training split.

    Lightning saves and restores the position through `state_dict`.

    Args:
        per_epoch: The batches that Lightning calls an epoch.
    """

    def __init__(
        self,
        take: Take,
        indices: np.ndarray,
        batch_size: int,
        seed: int,
        per_epoch: int,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.take, self.indices, self.batch_size = take, indices, batch_size
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.per_epoch = per_epoch
        self.position = 0
        self._latest_order: tuple[int, np.ndarray] = (-1, indices)

    def __len__(self) -> int:
        return self.per_epoch

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self.per_epoch):
            self.position += 1
            yield self.batch_at(self.position - 1)

    def batch_at(self, step: int) -> Batch:
        return self.take(self.indices_at(step))

    def indices_at(self, step: int) -> np.ndarray:
        start = (step * self.world_size + self.rank) * self.batch_size
        passes, places = np.divmod(np.arange(start, start + self.batch_size), len(self.indices))
        return np.concatenate([self._order(n)[places[passes == n]] for n in np.unique(passes)])

    def state_dict(self) -> dict[str, int]:
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.position = state["position"]

    def _order(self, number: int) -> np.ndarray:
        if self._latest_order[0] != number:
            random = np.random.default_rng(derive_seed(self.seed, "order", int(number)))
            self._latest_order = number, random.permutation(self.indices)
        return self._latest_order[1]


class EvaluationBatches:
    """Each specimen of a split once, in order. Ranks share them, in equally many batches."""

    def __init__(
        self, take: Take, indices: np.ndarray, batch_size: int, rank: int = 0, world_size: int = 1
    ) -> None:
        self.take = take
        self._batches = np.split(indices, range(batch_size, len(indices), batch_size))
        count = math.ceil(len(self._batches) / world_size)
        # With too few to share, every rank takes all, which gives the same means.
        if 1 < world_size <= len(indices) // count:
            self._batches = np.array_split(np.array_split(indices, world_size)[rank], count)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.take, self._batches)


def take_specimens(specimens: Specimens, indices: np.ndarray) -> Batch:
    return torch.from_numpy(specimens.images[indices]), torch.from_numpy(specimens.labels[indices])


def take_from_device(specimens: Specimens, device: torch.device) -> Take:
    """Copy all the specimens to a device once, and gather each batch there."""
    images, labels = (torch.tensor(x, device=device) for x in (specimens.images, specimens.labels))

    def take(indices: np.ndarray) -> Batch:
        chosen = torch.from_numpy(indices).to(device)
        # As bytes, since few kernels take uint16.
        return images.view(torch.uint8)[chosen].view(images.dtype), labels[chosen]

    return take


def balanced(indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Repeat each index so that its class, of (N,) labels, is about as common as the largest."""
    counts = np.bincount(labels)
    return np.repeat(indices, np.rint(counts.max() / counts[labels]).astype(int))
