"""Training batches of simulated stacks, each of which serves several episodes."""

from collections.abc import Iterator

import torch

from activeimg.learners.batches import Batch, TrainingBatches, derive_seed
from activeimg.tasks.leds import LedTask

POOL_BYTES = 400_000_000
MAX_SPACING = 32  # steps between two uses of a stack


class SimulatedBatches:
    """Simulating a stack takes longer than learning from it, so each is used `reuse` times.

    Every step simulates one part of a batch, and takes the other parts from earlier steps. A part
    depends only on the seed and its number, so a resumed run sees the same batches.

    Args:
        parts: Batches of images, of the size of one part.
    """

    def __init__(self, parts: TrainingBatches, task: LedTask, reuse: int) -> None:
        self.parts, self.task, self.reuse = parts, task, reuse
        batch_bytes = 4 * task.values_per_specimen * parts.batch_size * reuse
        # Early parts serve fewer episodes, which a short run could not make up for.
        self.spacing = max(min(POOL_BYTES // batch_bytes, MAX_SPACING, len(parts) // reuse**2), 1)
        self.state_dict, self.load_state_dict = parts.state_dict, parts.load_state_dict
        self._pool: dict[int, Batch] = {}

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(len(self)):
            step = self.parts.position
            self.parts.position += 1
            parts = [self._part(step + self.spacing * lag) for lag in range(self.reuse)]
            del self._pool[step]
            stacks, labels = zip(*parts, strict=True)
            yield torch.cat(stacks), torch.cat(labels)

    def _part(self, number: int) -> Batch:
        if number not in self._pool:
            images, labels = self.parts.batch_at(number)
            seed = derive_seed(self.parts.seed, "optics", self.parts.rank, number)
            generator = torch.Generator().manual_seed(seed)
            self._pool[number] = self.task.stacks(images, generator, vary=True), labels
        return self._pool[number]
