"""From a command's `--scope` to a guarded instrument and the sites to visit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from activeimg.data import detect_source, load_specimens, split_specimens
from activeimg.data.image_arrays import holds_images
from activeimg.data.label_tables import is_table
from activeimg.errors import UserError
from activeimg.evaluation.held_out import choose_specimens
from activeimg.hardware.devices import opener
from activeimg.hardware.guard import Guard, guarded
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.scope import ScopeConfig
from activeimg.hardware.sites import Detector, Site, checked_site, read_sites
from activeimg.hardware.user_code import imported
from activeimg.hardware.virtual import SPACING_UM, VirtualScope
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.runs.inputs import Given, Inputs, open_inputs
from activeimg.runs.resolve import load_config
from activeimg.runs.run import Run, load_run
from activeimg.tasks.base import Task
from activeimg.tasks.choose import new_task
from activeimg.tasks.summary import DataSummary

Model = Run | Config
Positions = str | Path | Sequence[Site]


@dataclass(frozen=True)
class Opened:
    guard: Guard
    own_sites: list[Site]
    """A virtual scope's specimens, or else the one place where the stage stands."""
    virtual: VirtualScope | None


def load_model(model: str | Path | Model, allow_import: bool = False) -> Model:
    """A run folder, a preset or a YAML file."""
    if isinstance(model, Run | Config):
        return model
    return (
        load_run(model, allow_import=allow_import)
        if RunFolder(model).exists
        else load_config(model)
    )


def settings_of(model: Model) -> Config:
    return model.config if isinstance(model, Run) else model


@contextmanager
def opened(
    scope: ScopeConfig,
    model: Model | None,
    instrument: Instrument | None = None,
    data: Given | None = None,
    needs_specimens: bool = True,
    split: str = "test",
) -> Iterator[Opened]:
    """Open the scope's devices. The light is off when the block ends.

    Args:
        model, data: What a virtual scope imitates, and its specimens.
    """
    if model is not None and settings_of(model).sensor.kind == "endoscope":
        raise UserError(
            "The endoscope runs in simulation only. Score it with `activeimg evaluate`."
        )
    if model is not None and settings_of(model).custom.sensor:
        raise UserError("No instrument here can follow a custom.sensor. Export the run for yours.")
    virtual, sites = None, [Site("specimen")]
    if scope.virtual is not None and instrument is None:
        if scope.virtual.config is not None:
            model = load_model(scope.virtual.config)
        if model is None:
            raise UserError("This virtual scope needs virtual.config, a preset or run to imitate.")
        task, inputs = _virtual_specimens(model, data, needs_specimens, split)
        instrument = virtual = VirtualScope(task, inputs.images, scope.virtual)
        labels: Sequence[str | None] = inputs.labels or [None] * len(inputs.names)
        sites = [
            Site(name, (SPACING_UM * number, 0.0), label=label)
            for number, (name, label) in enumerate(zip(inputs.names, labels, strict=True), start=1)
        ]
        open_instrument, scope = opener(ScopeConfig(), instrument), virtual.with_defaults(scope)
    elif data is not None or split != "test":
        option = "--split" if data is None else "--data"
        raise UserError(f"{option} is for the virtual scope. Give an instrument --positions.")
    else:
        open_instrument = opener(scope, instrument)
    with guarded(open_instrument, scope) as guard:
        yield Opened(guard, sites, virtual)


def read_places(
    positions: Positions | None, detector: str | Detector | None, limit: int | None
) -> tuple[list[Site] | None, Detector | None]:
    """Check the options that say where specimens are, before any device is opened."""
    if limit is not None and limit < 1:
        raise UserError(f"--limit is {limit}. Give at least 1.")
    sites = None
    if isinstance(positions, str | Path):
        sites = read_sites(positions)
    elif positions is not None:
        sites = [checked_site(site) for site in positions]
    if sites == []:
        raise UserError("The list of positions is empty.")
    found_by = imported(detector) if isinstance(detector, str) else detector
    return sites, found_by


def _virtual_specimens(
    model: Model, data: Given | None, needed: bool, split: str
) -> tuple[Task, Inputs]:
    path = data if isinstance(data, str | Path) else None
    if isinstance(model, Config):
        if data is not None and path is None:
            raise UserError("With a preset or a file, the virtual scope takes one data path.")
        config = load_config(model, data=path)
        specimens = load_specimens(config.data_to_read)
        train = split_specimens(specimens, config.data)["train"]
        task = new_task(config, DataSummary.from_specimens(specimens, train))
        return task, Inputs.of(specimens, range(len(specimens)))
    if not needed:
        return model.task, Inputs([], lambda: iter(()))
    is_archive = path is not None and (
        detect_source(path) == "mnist"
        or Path(path).suffix.lower() == ".zip"
        or is_table(Path(path))
        or holds_images(Path(path))
    )
    if data is None or is_archive:
        return model.task, Inputs.of(*choose_specimens(model, path, split))
    if split != "test":
        raise UserError("--split chooses among the run's own data. Leave out --data or --split.")
    return model.task, open_inputs(model, data)
