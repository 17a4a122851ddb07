"""Asynchronous actor-critic (Mnih et al. 2016).

Each worker process copies the shared weights, plays a batch, and applies its gradient to them and
to the shared optimiser state without a lock. The Trainer's process only hands out batches.
"""

import signal
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor, nn

from activeimg.errors import UserError, WorkerError
from activeimg.learners.a2c import ActorCritic
from activeimg.learners.optimiser import MuonAdamW


class AsyncActorCritic(ActorCritic):
    name = "a3c"
    needs_whole_images = True

    def build_training_parts(self) -> None:
        super().build_training_parts()
        self.automatic_optimization = False
        self.workers: dict[Connection, BaseProcess] = {}
        self._busy: list[Connection] = []

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.device.type != "cpu" or self.trainer.world_size > 1:
            raise UserError("a3c runs its own processes on one machine's CPU. Use a2c elsewhere.")
        optimiser = cast(MuonAdamW, self.trainer.optimizers[0])
        optimiser.share_memory()
        self.share_memory()
        context = torch.multiprocessing.get_context("spawn")
        for _ in range(self.config.a3c.workers):
            ours, theirs = context.Pipe()
            shared = self.state_dict(keep_vars=True), optimiser
            arguments = theirs, dict(self.hparams), self.schedule, *shared
            self.workers[ours] = context.Process(target=_work, args=arguments, daemon=True)
            self.workers[ours].start()
            theirs.close()  # so that a worker's death ends its pipe
        self._busy = list(self.workers)  # until each says that it is ready

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        images, labels = self.unpack(batch)
        while len(self._busy) == len(self.workers):
            self._collect()
        worker = next(x for x in self.workers if x not in self._busy)
        # The shared rates and schedule change before the worker starts, so one worker repeats.
        cast(Any, self.optimizers()).step()  # it has no gradient, but Lightning counts it
        self.schedule.advance()
        with suppress(OSError):  # a dead worker is reported when it is next waited for
            worker.send((images.numpy(), labels.numpy(), self.next_seed()))
        self._busy.append(worker)
        self.report_if_due(len(labels))

    def on_validation_start(self) -> None:
        self._finish_batches()

    def on_train_batch_end(self, *_: Any) -> None:
        if self.trainer.global_step == self.trainer.max_steps:
            self._finish_batches()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._finish_batches()  # it holds the shared tensors themselves, which must now keep still
        super().on_save_checkpoint(checkpoint)

    def on_train_end(self) -> None:
        self._finish_batches()
        self._end_workers()
        super().on_train_end()

    def configure_callbacks(self) -> Any:
        return LambdaCallback(on_exception=lambda *_: self._end_workers())

    def _finish_batches(self) -> None:
        while self._busy:
            self._collect()

    def _collect(self) -> None:
        """Wait for one worker to finish its batch."""
        worker = cast(Connection, wait(self._busy)[0])
        try:
            reply = worker.recv()
        except (EOFError, OSError):
            self.workers[worker].join(5)
            reply = (
                f"it ended with status {self.workers[worker].exitcode}. If memory ran out, lower "
                "a3c.workers. A script must train under `if __name__ == '__main__':`."
            )
        if isinstance(reply, str):
            raise WorkerError(f"An a3c worker failed, so training stopped: {reply}")
        self._busy.remove(worker)
        if reply is not None:
            metrics = {name: torch.tensor(value) for name, value in reply.items()}
            self.record(metrics.pop("loss"), metrics)

    def _end_workers(self) -> None:
        workers, self.workers, self._busy = self.workers, {}, []
        for pipe, process in workers.items():
            pipe.close()
            process.kill()
            process.join()


def _work(
    pipe: Connection,
    recipe: dict[str, Any],
    schedule: nn.Module,
    shared: dict[str, Tensor],
    optimiser: MuonAdamW,
) -> None:
    """Learn from batches until the pipe closes, as it does however the Trainer's process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError):
        try:
            local, generator = ActorCritic(**recipe), torch.Generator()
            local.add_module("schedule", schedule)
            pipe.send(None)
            while True:
                images, labels, seed = pipe.recv()
                local.load_state_dict(shared)
                batch = torch.from_numpy(images), torch.from_numpy(labels)
                loss, metrics = local.update(*batch, generator.manual_seed(seed))
                loss.backward()
                for name, weight in local.named_parameters():
                    shared[name].grad, weight.grad = weight.grad, None
                optimiser.step()
                with torch.no_grad():
                    for name, statistic in local.named_buffers():
                        if name in shared:
                            shared[name].copy_(statistic)
                pipe.send({name: x.item() for name, x in {"loss": loss, **metrics}.items()})
        except Exception:
            pipe.send(traceback.format_exc())
