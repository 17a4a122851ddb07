"""A whole training step as one CUDA graph, which spares the launch of each of its kernels."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Trainer
from torch import Tensor

WARM_UP_STEPS = 3  # they create the optimiser's state and the libraries' workspaces


class CudaGraphs:
    """The calls into CUDA."""

    def is_available(self, device: torch.device) -> bool:
        return device.type == "cuda"

    def warm_up(self, work: Callable[[], Any]) -> Any:
        aside, main = torch.cuda.Stream(), torch.cuda.current_stream()
        aside.wait_stream(main)
        with torch.cuda.stream(aside):
            result = work()
        main.wait_stream(aside)
        return result

    def capture(
        self, work: Callable[[], Any], generator: torch.Generator
    ) -> tuple[Callable[[], None], Any]:
        """Record `work` without running it. Returns its replay, and the tensors that this fills."""
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(generator)  # so that a replay reads its current seed
        # In the default mode, a loader's thread that pins memory meanwhile would spoil the capture.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = work()
        return graph.replay, result


BACKEND = CudaGraphs()


class CapturedStep:
    """Calls `step(images, labels)`, by replay once it has warmed up.

    The step must read all that changes from tensors and from `generator`.
    """

    def __init__(self, step: Callable[[Tensor, Tensor], Any], generator: torch.Generator) -> None:
        self.step, self.generator, self.calls = step, generator, 0
        self._replay: Callable[[], None] | None = None

    def __call__(self, images: Tensor, labels: Tensor) -> Any:
        self.calls += 1
        if self.calls == 1:
            self._batch = images.clone(), labels.clone()
        if images.shape != self._batch[0].shape:  # a loader's last batch may be short
            return self.step(images, labels)
        for kept, new in zip(self._batch, (images, labels), strict=True):
            kept.copy_(new)
        if self.calls <= WARM_UP_STEPS:
            return BACKEND.warm_up(lambda: self.step(*self._batch))
        if self._replay is None:
            self._replay, self._result = BACKEND.capture(
                lambda: self.step(*self._batch), self.generator
            )
        self._replay()
        return self._result


def obstacle(trainer: Trainer, learner: str, has_own_parts: bool) -> str | None:
    """What keeps a fit's steps from being captured, if anything."""
    reasons = {
        "it is not on a GPU": not BACKEND.is_available(trainer.strategy.root_device),
        "it is on several devices": trainer.world_size > 1,
        "only a2c is captured": learner != "a2c",
        "it has parts of your own": has_own_parts,
        "it is not in 32 bits": trainer.precision != "32-true",
        "it clips gradients": bool(trainer.gradient_clip_val),
        "it accumulates gradients": trainer.accumulate_grad_batches > 1,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
