"""What every learner shares: seeding, the schedule, metrics, and validation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import LightningDataModule, LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.errors import DivergenceError, UserError
from activeimg.evaluation.outcomes import Outcomes, play_batch
from activeimg.learners.batches import derive_seed
from activeimg.learners.optimiser import MuonAdamW
from activeimg.learners.schedule import Schedule
from activeimg.runs.config import Config
from activeimg.tasks.choose import new_task
from activeimg.tasks.summary import DataSummary

REPORT_EVERY = 50  # batches. Reading a metric waits for the device, so it is done seldom.


class Learner(LightningModule):
    """A task and its agent, under Lightning. A subclass supplies `update`.

    Batches are (images (B, C, H, W), labels (B,)), from any DataLoader.

    Attributes:
        history: Every metric reported so far, one row each time, whatever the logger.
        fitted_on: The data module of the latest fit, if it had one.
        batches_seen: Training batches so far. It seeds each one, and survives a checkpoint.
    """

    all_finite: Tensor

    def __init__(self, config: Config | Mapping[str, Any], data: DataSummary | Mapping[str, Any]):
        super().__init__()
        self.config = Config.model_validate(config)
        self.task = new_task(self.config, DataSummary.model_validate(data))
        # Plain values, so that checkpoints load with weights_only=True.
        plain = {
            "config": self.config.model_dump(mode="json"),
            "data": self.task.summary.model_dump(mode="json"),
        }
        self.save_hyperparameters(plain, logger=False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self.config.seed, "weights"))
            self.agent = self.task.new_agent()
            self.build_training_parts()
        self.schedule = Schedule()
        self.register_buffer("all_finite", torch.tensor(True), persistent=False)
        self.history: list[dict[str, float]] = []
        self.fitted_on: LightningDataModule | None = None
        self.batches_seen = 0
        self._metric_sums: dict[str, Tensor] = {}

    def build_training_parts(self) -> None:
        """Create the modules that only training needs. Their first weights follow the seed."""

    def update(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss and scalar metrics of a batch, with fixed shapes and no wait for the device."""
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
        return MuonAdamW(
            matrices,
            (weight for weight in self.parameters() if weight not in matrices),
            settings.matrix_learning_rate or 0.0,
            settings.learning_rate,
            settings.weight_decay,
        )

    def on_train_start(self) -> None:
        total, settings = self.trainer.estimated_stepping_batches, self.config.training
        open_ended = not 0 < total < math.inf
        steps = math.ceil(settings.episodes / settings.batch_size) if open_ended else int(total)
        self.schedule.begin(self.global_step, steps, open_ended)
        self._generator = torch.Generator(self.device)
        self.fitted_on = getattr(self.trainer, "datamodule", None)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if isinstance(optimizer, MuonAdamW):
            optimizer.scale_rates(self.schedule.rate_share())
        self.schedule.advance()

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        images, labels = batch[0], self._labels(batch)
        seed = derive_seed(self.config.seed, "episodes", self.global_rank, self.batches_seen)
        generator = self._generator.manual_seed(seed)
        loss, metrics = self.update(images, labels, generator)

        self.all_finite &= loss.isfinite()
        for name, value in {"loss": loss, "count": torch.ones_like(loss), **metrics}.items():
            self._metric_sums[name] = self._metric_sums.get(name, 0) + value.detach()
        self.batches_seen += 1
        if self.batches_seen % REPORT_EVERY == 0 or self.trainer.is_last_batch:
            self._report_training()
        return loss

    def validation_step(
        self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._score(batch, batch_idx, "val")

    def test_step(self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0) -> None:
        self._score(batch, batch_idx, "test")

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
        """Raise if any loss so far, or any weight, is infinite or not a number."""
        if not (self.all_finite and all(weight.isfinite().all() for weight in self.parameters())):
            raise DivergenceError(
                f"The loss became non-finite by step {self.global_step}, so training stopped. "
                "Any earlier checkpoint is kept. Check that the images hold no NaN, or start a new "
                "run with a lower training.learning_rate and training.matrix_learning_rate."
            )

    def _labels(self, batch: Sequence[Tensor]) -> Tensor:
        labels, classes = batch[1].long(), len(self.task.summary.classes)
        if labels.shape != batch[0].shape[:1]:
            raise UserError(f"Expected one class index per image, got shape {tuple(labels.shape)}.")
        if labels.is_cpu and not 0 <= labels.min() <= labels.max() < classes:
            raise UserError(f"Labels must run from 0 to {classes - 1}, one for each class name.")
        return labels

    def _report_training(self) -> None:
        self.check_finite()
        sums, self._metric_sums = self._metric_sums, {}
        count = sums.pop("count")
        means = {f"train/{name}": float(total / count) for name, total in sums.items()}
        self.history.append({"step": self.global_step + 1, **means})
        # Straight to the loggers: `log` would keep only the steps that log_every_n_steps picks.
        self.log_dict(means, prog_bar=False, logger=False)
        for logger in self.loggers:
            logger.log_metrics(means, step=self.global_step)

    def _score(self, batch: Sequence[Tensor], batch_idx: int, split: str) -> None:
        probabilities = torch.from_numpy(self.predict_step(batch, batch_idx).probabilities)
        labels = self._labels(batch).cpu()
        by_step = (probabilities.argmax(2) == labels[:, None]).float().mean(0)
        loss = F.nll_loss(probabilities[:, -1].clamp(min=1e-30).log(), labels)
        scores = {f"{split}/accuracy_{step + 1}": x for step, x in enumerate(by_step[:-1])}
        self.log_dict({f"{split}/loss": loss, **scores}, batch_size=len(labels))
        self.log(f"{split}/accuracy", by_step[-1], batch_size=len(labels), prog_bar=True)
