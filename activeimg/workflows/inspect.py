"""`activeimg inspect`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from activeimg.data import (
    Specimens,
    UnlabelledStacks,
    detect_source,
    is_labelled_stacks,
    load_specimens,
    read_stacks,
)
from activeimg.data.folders import check_outside_data
from activeimg.errors import UserError
from activeimg.files import atomic_path
from activeimg.optics.geometry import LedArray
from activeimg.runs.config import Config
from activeimg.runs.resolve import load_config
from activeimg.tasks.led_layout import measured_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHEET_COLUMNS = 8
SHEET_CLASSES = 12


def inspect(
    path: str | Path,
    *,
    config: str | Path | Config | None = None,
    sheet: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Read a data set as `train` would, and describe it. LED stacks need no labels.

    Args:
        config: The preset or file to read it by. None tells the source from the files.
        sheet: A PNG file in which to draw specimens of each class as the sensor sees them, or the
            first stack's frames at their LEDs' positions.
        overrides: Settings by dotted key, such as `{"data.size": 96}`.
    """
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise UserError(f"--sheet is {sheet}. Give it a name that ends in .png.")
    if sheet is not None:
        check_outside_data(sheet, path, "--sheet")
    if config is None:
        overrides = {"data.source": detect_source(path), **(overrides or {})}
        config = "led-stacks" if overrides["data.source"] == "led-stacks" else Config()
    settings = load_config(config, data=path, overrides=overrides)
    data = settings.data_to_read
    found: Specimens | UnlabelledStacks
    if data.source == "led-stacks" and not is_labelled_stacks(path, data.stacks):
        found = read_stacks([path], data)
        first = next(iter(found))
    else:
        found = load_specimens(data)
        first = found.images[0]

    preprocessing, leds = found.preprocessing, None
    numbers = np.array(preprocessing.kept_frames)
    if preprocessing.leds is not None:
        first = first.reshape(preprocessing.leds, -1, *first.shape[1:])
        leds = measured_array(settings, preprocessing, first.mean(axis=(1, 2, 3)))
    if sheet is not None:
        _write_sheet(Path(sheet), _sheet(found, first, leds))
    return {
        "source": data.source,
        "n": len(found),
        **_labelling(found),
        "shape": list(first.shape[-3:]),
        "dtype": preprocessing.dtype,
        "leds": preprocessing.leds,
        "bright_field": None if leds is None else numbers[leds.bright_field].tolist(),
        "notes": list(found.notes),
    }


def _labelling(found: Specimens | UnlabelledStacks) -> dict[str, Any]:
    if isinstance(found, UnlabelledStacks):
        return {"classes": {}, "groups": None, "ignored": []}
    counts = np.bincount(found.labels, minlength=len(found.classes))
    return {
        "classes": dict(zip(found.classes, counts.tolist(), strict=True)),
        "groups": None if found.groups is None else len(set(found.groups)),
        "ignored": list(found.ignored),
    }


def _sheet(
    found: Specimens | UnlabelledStacks, first: np.ndarray, leds: LedArray | None
) -> "Figure":
    from activeimg.reporting.figures import SampleEpisode, episode_figure
    from activeimg.reporting.led_figures import stack_figure

    if leds is not None:
        return stack_figure(first, found.preprocessing.kept_frames, leds)
    assert isinstance(found, Specimens)
    random, samples = np.random.default_rng(0), []
    for label, name in enumerate(found.classes[:SHEET_CLASSES]):
        members = random.permutation(np.flatnonzero(found.labels == label))[:SHEET_COLUMNS]
        samples += [SampleEpisode(found.images[i], [], name[:24], True) for i in members]
    return episode_figure(samples, SHEET_COLUMNS)


def _write_sheet(path: Path, figure: "Figure") -> None:
    from activeimg.reporting.figures import as_png

    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.write_bytes(as_png(figure))
