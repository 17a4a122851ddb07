"""`activeimg train`."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.data import Data
from activeimg.data.folders import check_outside_data
from activeimg.errors import UserError
from activeimg.files import locked
from activeimg.memory import refusing_excess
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
    "data.check_scale",
    "data.group_pattern",  # this and the size only so far as the split's record stays the same
    "data.size",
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
EARLIER_DEFAULTS = (
    "Its release shrank images to at most 128 pixels a side, and read no groups from names. To go "
    "on as it did, give that size as --data.size, or --data.group_pattern none. "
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
    home = RunFolder(out)
    # The other ranks may find the folder as the writer has just left it.
    if not is_writer(config):
        return _train(config, home, check_destination(home, config, True) if resume else None)
    check_options(home.path, config, resume, overwrite)
    with locked(home.path):
        return _train(config, home, check_destination(home, config, resume, overwrite))


@refusing_excess()
def _train(config: Config, home: RunFolder, begun: RunFolder | None) -> "Run":
    """`begun` holds the run to continue: `home`, or its replacement."""
    writes = is_writer(config)
    if begun and config.data.path is None:
        config = load_config(config, data=begun.read_config().data.path)

    # Imported late, so that a mistake in the settings is reported at once.
    from activeimg.learners.choose import new_data, new_learner
    from activeimg.learners.classical import settle_light
    from activeimg.learners.datamodule import SpecimenDataModule
    from activeimg.learners.fitting import choose_device, fit
    from activeimg.learners.saving import check_stop_settings, finish_run
    from activeimg.learners.sizing import limit_pixels, settle_batch_size
    from activeimg.reporting.wandb_logging import log_run, wandb_logger
    from activeimg.runs.run import load_run

    # All that can be refused comes before the first write.
    choose_device(config)
    datamodule = new_data(config)
    specimens = datamodule if isinstance(datamodule, SpecimenDataModule) else None
    check_stop_settings(config, specimens)
    settled = limit_pixels(begun.with_choices(config) if begun else config, datamodule)
    batch_size = begun.read_manifest().get("batch_size") if begun else None
    settled = settle_light(settle_batch_size(settled, datamodule, batch_size), datamodule)
    model = new_learner(settled, datamodule.task.summary)
    folder = _claim(home, begun, config, datamodule.split_record()) if writes else begun or home
    if begun and begun.is_finished:
        load_run(begun.path, allow_import=True)  # a damaged run must replace nothing
        if writes:
            home.complete(begun)
            home.settle_metrics()
        log.info("%s is already trained.", home.home)
        return load_run(home.path, allow_import=True)  # its settings are the caller's own

    if writes:
        light, batch_size = settled.light.model_dump(mode="json"), settled.training.batch_size
        folder.note({"light": light, "batch_size": batch_size})
        for note in specimens.specimens.notes if specimens else ():
            log.info(note)
        log.info("%s reads %s.", config.policy, model.task.describe())
    with wandb_logger(config, folder) if writes else nullcontext() as logger:
        fit(model, datamodule, folder, logger, bool(begun and begun.readable_checkpoint()))
        if writes:
            finish_run(folder, model, specimens)
            home.complete(folder)
        model.trainer.strategy.barrier()
        run = load_run(home.path, allow_import=True)
        log_run(logger, run)
    return run


def _claim(
    home: RunFolder, begun: RunFolder | None, config: Config, record: SplitRecord
) -> RunFolder:
    """The folder to train in."""
    if begun and begun.split.exists() and record != SplitRecord.read(begun.split):
        earlier = EARLIER_DEFAULTS * (begun.read_manifest()["format_version"] < 4)
        raise UserError(
            f"The data has changed since the run in {home.home} began, or is read or split in "
            f"another way. {earlier}Restore the data, or start again with --overwrite."
        )
    folder = begun or home.begin(config)
    folder.write_config(config)  # the data may have moved
    record.write(folder.split)
    folder.remove_partial_files()
    return folder


def check_options(out: Path, config: Config, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise UserError("--resume keeps a run and --overwrite replaces it. Give only one.")
    if config.data.source in ("images", "led-stacks") and config.data.path is not None:
        check_outside_data(out, config.data.path, "--out")


def check_destination(
    home: RunFolder, config: Config, resume: bool, overwrite: bool = False
) -> RunFolder | None:
    """Refuse a folder that cannot take this run. Returns the run to continue, if there is one."""
    folder = home.replacement if home.replacement.is_begun else home
    if not (resume and folder.is_begun):
        home.check_free(overwrite or resume)
        return None
    before, now = _flatten(folder.read_config().model_dump()), _flatten(config.model_dump())
    for key in dict.fromkeys([*before, *now]):
        if before.get(key) != now.get(key) and not _may_change(key):
            raise UserError(
                f"The run in {folder.path} began with {key} = {before.get(key)}, not "
                f"{now.get(key)}. Resume it with its own settings, which are in {folder.config}, "
                "or start again with --overwrite."
            )
    return folder


def _may_change(key: str) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in MAY_CHANGE_ON_RESUME)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + key
        flat |= _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
