"""`activeimg train`."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.data import Data
from activeimg.data.folders import check_outside_data
from activeimg.errors import UserError
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder, with_logged_data
from activeimg.runs.ranks import is_writer, with_launched_devices
from activeimg.runs.resolve import load_config
from activeimg.runs.split_record import SplitRecord

if TYPE_CHECKING:
    from activeimg.runs.run import Run

MAY_CHANGE_ON_RESUME = (
    "a3c.workers",
    "by_policy",
    "data.path",
    "data.table",
    "data.stacks.dark_frame",
    "offline.labels",
    "offline.logged_by",
    "offline.records",
    "training.checkpoint_seconds",
    "training.cuda_graph",
    "training.device",
    "wandb",
)

log = logging.getLogger(__name__)


def train(
    config: str | Path | Config,
    *,
    out: str | Path,
    data: Data | None = None,
    seed: int | None = None,
    budget: int | None = None,
    policy: str | None = None,
    learner: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> "Run":
    """Train an agent and write its run folder.

    Args:
        config: A preset's name, a YAML file or a `Config`.
        overrides: Settings by dotted key, such as `{"training.episodes": 50_000}`.
        resume: Continue the run in `out`. A finished one is returned, and a missing one started.
        overwrite: Replace the run in `out`.
    """
    choices = {"seed": seed, "budget": budget, "policy": policy, "learner": learner}
    config = with_launched_devices(load_config(config, data=data, overrides=overrides, **choices))
    config = with_logged_data(config)
    folder, writes = RunFolder(out), is_writer(config)
    # The other ranks may find the folder as the writer has just left it.
    resuming = (writes or resume) and check_destination(folder, config, resume, overwrite)
    if resuming and config.data.path is None:
        config = load_config(config, data=folder.read_config().data.path)

    # Imported late, so that a mistake in the settings is reported at once.
    from activeimg.learners.choose import new_data, new_learner
    from activeimg.learners.classical import settle_light
    from activeimg.learners.datamodule import SpecimenDataModule
    from activeimg.learners.fitting import choose_device, fit
    from activeimg.learners.saving import check_stop_settings, finish_run
    from activeimg.reporting.wandb_logging import log_run, wandb_logger
    from activeimg.runs.run import load_run

    # All that can be refused comes before the first write.
    choose_device(config)
    datamodule = new_data(config)
    specimens = datamodule if isinstance(datamodule, SpecimenDataModule) else None
    check_stop_settings(config, specimens)
    settled = folder.with_choices(config) if resuming else config
    settled = settle_light(settled, datamodule)
    model = new_learner(settled, datamodule.task.summary)
    if writes:
        _claim(folder, config, datamodule.split_record(), resuming, overwrite or resume)
    if resuming and folder.read_manifest()["finished"]:
        log.info("%s is already trained.", out)
        return load_run(folder.path, allow_import=True)  # its settings are the caller's own

    if writes:
        folder.note({"light": settled.light.model_dump(mode="json")})
        for note in specimens.specimens.notes if specimens else ():
            log.info(note)
        log.info("%s reads %s.", config.policy, model.task.describe())
    with wandb_logger(config, folder) if writes else nullcontext() as logger:
        fit(model, datamodule, folder, logger, resuming)
        if writes:
            finish_run(folder, model, specimens)
        model.trainer.strategy.barrier()
        run = load_run(folder.path, allow_import=True)
        log_run(logger, run)
    return run


def _claim(
    folder: RunFolder, config: Config, record: SplitRecord, resuming: bool, overwrite: bool
) -> None:
    if not resuming:
        folder.create(config, overwrite)
    elif folder.split.exists() and record != SplitRecord.read(folder.split):
        raise UserError(
            f"The data has changed since the run in {folder.path} began. Restore it, or start "
            "again with --overwrite."
        )
    else:
        folder.write_config(config)  # the data may have moved
    record.write(folder.split)
    folder.remove_partial_files()


def check_destination(folder: RunFolder, config: Config, resume: bool, overwrite: bool) -> bool:
    """Refuse a folder that cannot take this run. Returns whether it holds one to continue."""
    if resume and overwrite:
        raise UserError("--resume keeps a run and --overwrite replaces it. Give only one.")
    if config.data.source in ("images", "led-stacks") and config.data.path is not None:
        check_outside_data(folder.path, config.data.path, "--out")
    # A kill can come between claiming a folder and writing its configuration.
    begun = folder.exists and (folder.config.exists() or folder.read_manifest()["finished"])
    if not (resume and begun):
        folder.check_free(overwrite or resume)
        return False
    before, now = _flatten(folder.read_config().model_dump()), _flatten(config.model_dump())
    for key in dict.fromkeys([*before, *now]):
        if before.get(key) != now.get(key) and not _may_change(key):
            raise UserError(
                f"The run in {folder.path} began with {key} = {before.get(key)}, not "
                f"{now.get(key)}. Resume it with its own settings, which are in {folder.config}."
            )
    return True


def _may_change(key: str) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in MAY_CHANGE_ON_RESUME)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + key
        flat |= _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
