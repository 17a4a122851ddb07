"""The callbacks of `activeimg train`."""

import time
from contextlib import nullcontext
from typing import Any

from lightning import Callback, LightningModule, Trainer
from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

from activeimg.files import atomic_path
from activeimg.runs.folder import RunFolder


class RunCheckpoint(Callback):
    """Saves the resume state and the metrics to a run folder, every so many seconds."""

    def __init__(self, folder: RunFolder, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self.saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        is_due = trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.seconds)
        # Lightning skips a validation that was about to start when the checkpoint was taken.
        validates_next = trainer.global_step % int(trainer.val_check_batch or 1) == 0
        if (is_due or trainer.global_step == 1) and not validates_next:
            # Lightning's own write goes through the system's temporary folder, and the move
            # from there is not atomic.
            write = atomic_path if trainer.is_global_zero else nullcontext  # only rank 0 writes
            with write(self.folder.checkpoint) as partial:
                trainer.save_checkpoint(partial, weights_only=False)
            self._write_metrics(learner)
            self.saved_at = time.monotonic()

    def on_exception(self, trainer: Trainer, learner: Any, exception: BaseException) -> None:
        self._write_metrics(learner)

    def _write_metrics(self, learner: Any) -> None:
        if learner.global_rank == 0:
            self.folder.write_metrics(learner.history)


class TrainingProgress(Callback):
    """A bar on standard error, or a line per validation where that is not a terminal."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.console = Console(stderr=True, markup=False, highlight=False)
        self.bar = Progress(
            *Progress.get_default_columns(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[score]}"),
            console=self.console,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self.task = self.bar.add_task(
            self.title, total=trainer.max_steps, completed=trainer.global_step, score=""
        )
        self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_validation_end(self, trainer: Trainer, learner: Any) -> None:
        share = trainer.callback_metrics[f"val/{learner.headline}"]
        score = f"validation {learner.headline.replace('_', ' ')} {share:.2%}"
        self.bar.update(self.task, score=score)
        if self.bar.disable:
            self.console.print(
                f"{self.title}: step {trainer.global_step} of {trainer.max_steps}, {score}"
            )

    def on_train_end(self, *_: Any) -> None:
        self.bar.live.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.live.stop()
