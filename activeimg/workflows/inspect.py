"""`activeimg inspect`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from activeimg.data import Specimens, detect_source, load_specimens
from activeimg.data.folders import check_outside_data
from activeimg.errors import UserError
from activeimg.files import atomic_path
from activeimg.runs.config import Config
from activeimg.runs.resolve import load_config

SHEET_COLUMNS = 8
SHEET_CLASSES = 12


def inspect(
    path: str | Path,
    *,
    sheet: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Read a data set as `train` would, and describe it.

    Args:
        sheet: A PNG file in which to draw specimens of each class, as the sensor sees them.
        overrides: Settings by dotted key, such as `{"data.size": 96}`.
    """
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise UserError(f"--sheet is {sheet}. Give it a name that ends in .png.")
    if sheet is not None:
        check_outside_data(sheet, path, "--sheet")
    overrides = {"data.source": detect_source(path), **(overrides or {})}
    config = load_config(Config(), data=path, overrides=overrides).data
    specimens = load_specimens(config)
    if sheet is not None:
        _write_sheet(Path(sheet), specimens)
    counts = np.bincount(specimens.labels, minlength=len(specimens.classes))
    return {
        "source": config.source,
        "n": len(specimens),
        "classes": dict(zip(specimens.classes, counts.tolist(), strict=True)),
        "groups": None if specimens.groups is None else len(set(specimens.groups)),
        "shape": list(specimens.preprocessing.shape),
        "dtype": specimens.preprocessing.dtype,
        "ignored": list(specimens.ignored),
    }


def _write_sheet(path: Path, specimens: Specimens) -> None:
    from activeimg.reporting.figures import SampleEpisode, as_png, episode_figure

    random, samples = np.random.default_rng(0), []
    for label, name in enumerate(specimens.classes[:SHEET_CLASSES]):
        members = random.permutation(np.flatnonzero(specimens.labels == label))[:SHEET_COLUMNS]
        samples += [SampleEpisode(specimens.images[i], [], name[:24], True) for i in members]
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.write_bytes(as_png(episode_figure(samples, SHEET_COLUMNS)))
