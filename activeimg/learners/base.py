"""What every learner shares: seeding, the schedule, metrics, and validation."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, cast

import torch
from lightning import LightningDataModule, LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.errors import DivergenceError, UserError
from activeimg.evaluation.outcomes import Outcomes, play_batch
from activeimg.learners.batches import derive_seed
from activeimg.learners.graphs import CapturedStep, obstacle
from activeimg.learners.optimiser import MuonAdamW
from activeimg.learners.ranks import unrepeated
from activeimg.learners.schedule import Schedule
from activeimg.runs.config import Config
from activeimg.runs.resolve import validate
from activeimg.tasks.base import Task
from activeimg.tasks.choose import new_agent, new_task
from activeimg.tasks.summary import DataSummary

REPORT_EVERY = 50  # batches. Reading a metric waits for the device, so it is done seldom.

log = logging.getLogger(__name__)

Metrics = dict[str, Tensor]
"""Scalars, by name."""


class Learner(LightningModule):
    """A task and its agent, under Lightning. A subclass supplies `update`.

    Batches are (images (B, C, H, W), labels (B,)), from any DataLoader.

    Attributes:
        history: Every metric reported so far, one row each time, whatever the logger.
        fitted_on: The data module of the latest fit, if it had one.
        batches_seen: Training batches so far. It seeds each one, and survives a checkpoint.
        current_pass: Which of a batch's optimiser steps is being taken.
    """

    name: ClassVar[str]
    """As `--learner` spells it."""
    headline: ClassVar[str] = "accuracy"
    """The score that progress bars show."""
    needs_whole_images: ClassVar[bool] = False
    """Whether its batches must be tensors, even where a task could read large fields in place."""
    all_finite: Tensor

    def __init__(self, config: Config | Mapping[str, Any], data: DataSummary | Mapping[str, Any]):
        super().__init__()
        self.config = Config.model_validate(config)
        if self.config.learner != self.name:
            self.config = validate(self.config.model_dump() | {"learner": self.name})
        self.task = self.new_task(DataSummary.model_validate(data))
        # Plain values, so that checkpoints load with weights_only=True.
        plain = {
            "config": self.config.model_dump(mode="json"),
            "data": self.task.summary.model_dump(mode="json"),
        }
        self.save_hyperparameters(plain, logger=False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self.config.seed, "weights"))
            self.agent = new_agent(self.task, self.config.learner)
            self.build_training_parts()
        self.schedule = Schedule()
        self.register_buffer("all_finite", torch.tensor(True), persistent=False)
        self._labels_valid: Tensor | bool = True  # DDP would overwrite a buffer with rank 0's
        self.history: list[dict[str, float]] = []
        self.fitted_on: LightningDataModule | None = None
        self.batches_seen = self.current_pass = 0
        self._metric_sums: Metrics = {}
        self._captured: CapturedStep | None = None

    def new_task(self, summary: DataSummary) -> Task:
        return new_task(self.config, summary)

    def build_training_parts(self) -> None:
        """Create the modules that only training needs. Their first weights follow the seed."""

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Metrics]:
        """The loss and the metrics of a new batch."""
        raise NotImplementedError

    @property
    def passes(self) -> int:
        """Optimiser steps for each batch. Lightning counts them as one."""
        return 1

    def revisit(self, generator: torch.Generator | None) -> tuple[Tensor, Metrics]:
        """The same for each further pass."""
        raise NotImplementedError

    def configure_optimizers(self) -> MuonAdamW:
        trunk = (self.agent.encoder, self.agent.preview_encoder, self.agent.memory)
        matrices = {
            layer.weight: None
            for part in trunk
            if isinstance(part, nn.Module)
            for layer in part.modules()
            if isinstance(layer, nn.Linear | nn.Conv2d) and isinstance(layer.weight, nn.Parameter)
        }
        settings = self.config.training
        if settings.matrix_learning_rate is None:
            matrices = {}
        # A pretrained part names a gentler rate of its own.
        rates = dict.fromkeys(self.parameters(), settings.learning_rate) | {
            weight: cast(float, part.learning_rate)
            for part in self.agent.modules()
            if isinstance(getattr(part, "learning_rate", None), float)
            for weight in part.parameters()
        }
        return MuonAdamW(
            matrices,
            {x: rate for x, rate in rates.items() if x.requires_grad and x not in matrices},
            settings.matrix_learning_rate or 0.0,
            settings.weight_decay,
        )

    def on_train_start(self) -> None:
        total, settings = self.trainer.estimated_stepping_batches, self.config.training
        open_ended = not 0 < total < math.inf
        steps = math.ceil(settings.episodes / settings.batch_size) if open_ended else int(total)
        self.schedule.begin(self.global_step, steps, open_ended)
        self._generator = torch.Generator(self.device)
        self.fitted_on = getattr(self.trainer, "datamodule", None)
        self._reported_at = time.perf_counter(), self.batches_seen
        self._captured = None
        if settings.cuda_graph:
            if reason := obstacle(self.trainer, self.name, self.config.has_own_parts):
                log.warning("Training takes eager steps, with no CUDA graph: %s.", reason)
            else:
                self._captured = CapturedStep(self._whole_step, self._generator)

    def _whole_step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Metrics]:
        """What Lightning would do with a batch, in one piece that can be captured."""
        optimiser = self.trainer.optimizers[0]
        optimiser.zero_grad()
        loss, metrics = self.update(images, labels, self._generator)
        loss.backward()
        self.on_before_optimizer_step(optimiser)
        optimiser.step()
        self.schedule.advance()
        return loss.detach(), {name: value.detach() for name, value in metrics.items()}

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._captured is None:
            super().backward(loss, *args, **kwargs)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Callable | None = None
    ) -> None:
        if self._captured is not None and optimizer_closure is not None:
            optimizer_closure()  # its training step has stepped the optimiser too
            return
        optimizer.step(closure=optimizer_closure)
        for self.current_pass in range(1, self.passes):  # noqa: B020
            optimizer.zero_grad()
            optimizer.step(closure=optimizer_closure)
        self.current_pass = 0
        self.schedule.advance()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if isinstance(optimizer, MuonAdamW):
            optimizer.scale_rates(self.schedule.rate_share())

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor | None:
        if self.current_pass:
            return self.record(*self.revisit(self._generator))
        inputs, labels = self.unpack(batch)
        generator = self._generator.manual_seed(self.next_seed())
        if self._captured is None:
            loss = self.record(*self.update(inputs, labels, generator))
        else:
            loss = self.record(*self._captured(inputs, labels))
        self.report_if_due(len(labels))
        return loss

    def next_seed(self) -> int:
        """Count a batch, and give the seed of its episodes."""
        self.batches_seen += 1
        return derive_seed(self.config.seed, "episodes", self.global_rank, self.batches_seen - 1)

    def record(self, loss: Tensor, metrics: Metrics) -> Tensor:
        """Add to the sums behind the next report. Returns the loss."""
        self.all_finite &= loss.isfinite()
        for name, value in {"loss": loss, "count": torch.ones_like(loss), **metrics}.items():
            self._metric_sums[name] = self._metric_sums.get(name, 0) + value.detach()
        return loss

    def validation_step(
        self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._log_scores(batch, batch_idx, "val")

    def test_step(self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0) -> None:
        self._log_scores(batch, batch_idx, "test")

    def predict_step(
        self, batch: Tensor | Sequence[Tensor], batch_idx: int = 0, dataloader_idx: int = 0
    ) -> Outcomes:
        """Full-budget episodes for a batch, with or without labels."""
        images = batch if isinstance(batch, Tensor) else batch[0]
        return play_batch(self.agent, self.task, images, batch_idx)

    def on_validation_end(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            logged = self.trainer.callback_metrics
            scores = {name: float(logged[name]) for name in logged if name.startswith("val/")}
            self.history.append({"step": self.global_step, **scores})

    def on_train_end(self) -> None:
        self.check_finite()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.check_finite()  # before anything is written, so the last good checkpoint stays
        checkpoint["learner"] = {
            "batches_seen": self.batches_seen,
            "history": self.history,
            "metric_sums": self._metric_sums,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["learner"]
        self.batches_seen, self.history = state["batches_seen"], state["history"]
        self._metric_sums = state["metric_sums"]

    def check_finite(self) -> None:
        """Raise if any loss so far, or any weight, is not finite, or any label was no class."""
        if not self._labels_valid:
            raise self._label_error("A training batch has others")
        if not (self.all_finite and all(weight.isfinite().all() for weight in self.parameters())):
            raise DivergenceError(
                f"The loss became non-finite by step {self.global_step}, so training stopped. "
                "Any earlier checkpoint is kept. Check that the images hold no NaN, or start a new "
                "run with a lower training.learning_rate and training.matrix_learning_rate."
            )

    def unpack(self, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """A batch's images, and its labels as checked int64 class indices."""
        given = batch[1] if isinstance(batch, Sequence) and len(batch) > 1 else None
        if not isinstance(given, Tensor) or given.is_complex():
            raise self._label_error("Each batch must be a pair of tensors: images, then labels")
        if given.shape != batch[0].shape[:1]:
            raise self._label_error(
                f"Expected one class index per image, got shape {tuple(given.shape)}. "
                "For one-hot labels, pass labels.argmax(1)"
            )
        labels = given.long().clamp(0, len(self.task.summary.classes) - 1)
        # Only floats lose anything as int64, and torch cannot compare it with uint16.
        valid = labels == (given if given.is_floating_point() else given.long())
        if not valid.is_cpu and self._trainer is not None and self.trainer.training:
            self._labels_valid &= valid.all()  # read at the next report, so that no step waits
        elif not valid.all():
            raise self._label_error(f"One is {given[int(valid.int().argmin())].item():g}")
        return batch[0], labels

    def _label_error(self, finding: str) -> UserError:
        last = len(self.task.summary.classes) - 1
        return UserError(
            f"Labels must be whole numbers from 0 to {last}, one for each class name. {finding}."
        )

    def report_if_due(self, batch_size: int) -> None:
        is_due = self.batches_seen % REPORT_EVERY == 0 or self.trainer.is_last_batch
        if not (is_due and self._metric_sums):
            return
        self.check_finite()
        sums, self._metric_sums = self._metric_sums, {}
        count = sums.pop("count")
        means = {f"train/{name}": float(total / count) for name, total in sums.items()}
        self.history.append({"step": self.global_step + 1, **means})
        # Straight to the loggers: `log` would keep only the steps that log_every_n_steps picks.
        self.log_dict(means, prog_bar=False, logger=False)
        (then, seen), now = self._reported_at, time.perf_counter()
        episodes = (self.batches_seen - seen) * batch_size * self.trainer.world_size
        self._reported_at = now, self.batches_seen
        for logger in self.loggers:
            speed = {"train/episodes_per_second": episodes / (now - then)}
            logger.log_metrics(means | speed, step=self.global_step)

    def score(self, batch: Sequence[Tensor], batch_idx: int) -> Metrics:
        """The means of a held-out batch."""
        probabilities = torch.from_numpy(self.predict_step(batch, batch_idx).probabilities)
        labels = self.unpack(batch)[1].cpu()
        *earlier, final = (probabilities.argmax(2) == labels[:, None]).float().mean(0)
        loss = F.nll_loss(probabilities[:, -1].clamp(min=1e-30).log(), labels)
        by_step = {f"accuracy_{step}": x for step, x in enumerate(earlier, start=1)}
        return {"loss": loss, **by_step, "accuracy": final}

    def _log_scores(self, batch: Sequence[Tensor], batch_idx: int, split: str) -> None:
        loader = self.trainer.val_dataloaders if split == "val" else self.trainer.test_dataloaders
        batch = self.unpack(batch)
        real = unrepeated(loader, batch_idx, len(batch[1]))
        if 0 < real < len(batch[1]):
            batch = [part[:real] for part in batch]
        # Every rank logs, if only with no weight, since the ranks then combine their sums.
        # Lightning averages the weights as integers, so they are multiples of the ranks.
        options: dict[str, Any] = {"batch_size": real * self.trainer.world_size, "sync_dist": True}
        number = batch_idx * self.trainer.world_size + self.global_rank  # it seeds the noise
        for name, value in self.score(batch, number).items():
            value = value.to(self.device)
            self.log(f"{split}/{name}", value, prog_bar=name == self.headline, **options)
