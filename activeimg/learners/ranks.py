"""Sharing held-out specimens among ranks, so that each counts once."""

import math
from typing import Any

from torch.utils.data import DistributedSampler


def unrepeated(loader: Any, batch_idx: int, size: int) -> int:
    """How many specimens of a batch count. A DistributedSampler ends on repeats, to even out."""
    sampler = getattr(loader, "sampler", None)
    if not isinstance(sampler, DistributedSampler) or sampler.drop_last or not loader.batch_size:
        return size
    own = math.ceil((len(loader.dataset) - sampler.rank) / sampler.num_replicas)
    return min(size, own - batch_idx * loader.batch_size)
