"""Metrics for Weights & Biases. Nothing here runs unless the user asks for it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder

if TYPE_CHECKING:
    from lightning.pytorch.loggers import WandbLogger

    from activeimg.runs.run import Run

START_SECONDS = 30

log = logging.getLogger(__name__)


@contextmanager
def wandb_logger(config: Config, folder: RunFolder) -> Iterator["WandbLogger | None"]:
    """A logger for the run, or None when W&B is off. A run that is already open is joined."""
    if not config.wandb.enabled:
        yield None
        return
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    if wandb.run is not None:
        yield WandbLogger(experiment=wandb.run)
        return

    def start(offline: bool) -> wandb.Run:
        return wandb.init(
            project=config.wandb.project,
            entity=config.wandb.entity,
            name=folder.path.absolute().name,
            id=folder.read_manifest()["id"],
            resume="allow",
            dir=folder.path,
            config=config.model_dump(mode="json"),
            mode="offline" if offline else None,
            settings=wandb.Settings(init_timeout=START_SECONDS, login_timeout=START_SECONDS),
        )

    try:
        run = start(config.wandb.offline)
    except wandb.Error as error:
        log.warning(
            "W&B could not start (%s), so it is logging offline. To upload later, run "
            "`wandb login`, then `wandb sync` on the run under %s.",
            error,
            folder.path / "wandb",
        )
        run = start(offline=True)
    exit_code = 1
    try:
        yield WandbLogger(experiment=run)
        exit_code = 0
    finally:
        run.finish(exit_code=exit_code)


def log_run(logger: "WandbLogger | None", run: "Run") -> None:
    """Log what is known once a run is finished."""
    if logger is not None:
        logger.experiment.summary["stop/confidence"] = run.stop_rule.confidence
