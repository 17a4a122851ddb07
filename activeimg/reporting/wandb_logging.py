"""Starting and joining Weights & Biases runs. Nothing here runs unless the user asks for it."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.runs.shareable import shareable_settings

if TYPE_CHECKING:
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    from activeimg.runs.run import Run

START_SECONDS = 30
FINISH_SECONDS = 300  # what is not uploaded by then stays on disk, for `wandb sync`

log = logging.getLogger(__name__)


@contextmanager
def wandb_logger(config: Config, folder: RunFolder) -> Iterator["WandbLogger | None"]:
    """A logger for the run, or None when W&B is off. A run that is already open is joined."""
    if not config.wandb.enabled:
        yield None
        return
    manifest = folder.read_manifest()
    run_id = manifest.get("wandb_id", manifest["id"])
    with _logger(config, folder.home, run_id, config.policy) as logger:
        if logger.experiment.sweep_id:  # whose agent chose the id that a resumed trial needs
            folder.note({"wandb_id": logger.experiment.id})
        yield logger


def log_run(logger: "WandbLogger | None", run: "Run") -> None:
    """Log a finished run's model, and its scores and episodes on the validation split."""
    if logger is not None and not logger.experiment.disabled:
        from activeimg.reporting.wandb_results import log_model, log_validation

        if run.config.wandb.model:
            log_model(logger, run)
        log_validation(logger, run)


def grouped(config: Config, out: Path) -> Config:
    """The settings, with a group for all the runs of the comparison in `out`."""
    if not config.wandb.enabled or config.wandb.group is not None:
        return config
    return config.changed(wandb={"group": out.resolve().name})


def log_comparison(
    config: Config, out: Path, run_ids: Iterable[str], comparison: Mapping[str, Any]
) -> None:
    """Log the verdict and its tables as one more run of the group, if W&B is on."""
    if config.wandb.enabled:
        from activeimg.reporting.wandb_results import log_verdict

        # The same runs give the same id, so that a resumed comparison adds no second verdict.
        run_id = hashlib.sha256(" ".join(sorted(run_ids)).encode()).hexdigest()[:12]
        with _logger(config, out, run_id, "comparison") as logger:
            log_verdict(logger, comparison)


@contextmanager
def _logger(config: Config, folder: Path, run_id: str, job: str) -> Iterator["WandbLogger"]:
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    if (joined := wandb.run) is not None:
        _add_settings(joined, shareable_settings(config))
        yield WandbLogger(experiment=joined)
        return
    run, exit_code = _start(config, folder, run_id, job), 1
    try:  # not `with run`, which prints a traceback for Ctrl-C or a user's mistake
        for section in ("train", "val"):
            run.define_metric(f"{section}/*", step_metric="trainer/global_step")
        yield WandbLogger(experiment=run)
        exit_code = 0
    finally:
        run.finish(exit_code=exit_code)


def _add_settings(run: "wandb.Run", settings: Mapping[str, Any]) -> None:
    """Where the run has a different value of its own, that stays, and ours gets a prefix."""
    ours = {
        key if run.config.get(key, value) == value else f"activeimg_{key}": value
        for key, value in settings.items()
    }
    run.config.update(ours, allow_val_change=True)


def _start(config: Config, folder: Path, run_id: str, job: str) -> "wandb.Run":
    """Online where that works, and otherwise offline. In a sweep, W&B prefers the agent's ids."""
    import wandb

    folder.mkdir(parents=True, exist_ok=True)

    def start(offline: bool) -> wandb.Run:
        return wandb.init(
            project=config.wandb.project,
            entity=config.wandb.entity,
            group=config.wandb.group,
            job_type=job,
            name=folder.resolve().name,
            id=run_id,
            resume="allow",
            dir=folder,
            config=shareable_settings(config),
            mode="offline" if offline else None,
            settings=wandb.Settings(
                init_timeout=START_SECONDS,
                finish_timeout=FINISH_SECONDS,
                # The console and the command line name files, and so perhaps patients.
                console="off",
                x_disable_meta=True,
            ),
        )

    if config.wandb.offline or wandb.setup().settings.mode in ("offline", "dryrun", "disabled"):
        return start(config.wandb.offline)
    try:
        # `init` would wait at a prompt for a key, and log nothing if that timed out.
        if wandb.login(prompt=False):
            return start(offline=False)
        reason = "there is no API key"
    except wandb.Error as error:
        reason = str(error)
    log.warning(
        "W&B could not start (%s), so it is logging offline. To upload later, run "
        "`wandb login`, then `wandb sync` on the run under %s.",
        reason,
        folder / "wandb",
    )
    return start(offline=True)
