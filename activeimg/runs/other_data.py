"""How a run reads data at another path: its own data after a move, or new data."""

from contextlib import suppress
from pathlib import Path

from activeimg.data import Data, DataConfig, data_path, detect_source, load_specimens
from activeimg.errors import UserError
from activeimg.runs.run import Run
from activeimg.runs.split_record import SplitRecord


def config_for(run: Run, data: Data) -> DataConfig:
    """The run's data settings, pointed at `data`."""
    own, path = run.config.data, Path(data_path(data)).expanduser()
    config = own.model_copy(update={"path": str(path), "table": None})
    if own.source == "led-stacks":
        return config
    if table := _own_table(run, path):
        return config.model_copy(update={"table": table})
    source = detect_source(path)
    if source == "mnist" and own.is_mnist:
        return config
    return config.model_copy(update={"source": "images" if source == "led-stacks" else source})


def _own_table(run: Run, folder: Path) -> str | None:
    """The run's `data.table`, or its counterpart in a new folder, where that labels `folder`."""
    own = run.config.data
    if own.table is None or not folder.is_dir():
        return None
    if own.path is not None and Path(own.table).is_relative_to(own.path):
        counterpart = folder / Path(own.table).relative_to(own.path)
        if counterpart.is_file():
            return str(counterpart)
    # New images often reuse file names, so only their pixels show that the table is theirs.
    record = SplitRecord.read(run.folder.split)
    for table in (own.table, str(folder.with_name(Path(own.table).name))):
        with suppress(UserError):
            update = {"path": str(folder), "table": table, "group_pattern": None}
            specimens = load_specimens(own.model_copy(update=update), run.preprocessing)
            if record.locate("test", specimens)[1] == 0:
                return table
    return None
