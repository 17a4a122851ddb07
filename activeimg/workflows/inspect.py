"""`activeimg inspect`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from activeimg.data import (
    Data,
    DataConfig,
    Specimens,
    UnlabelledStacks,
    data_path,
    detect_source,
    is_labelled_stacks,
    load_specimens,
    read_stacks,
    split_specimens,
)
from activeimg.data.folders import check_outside_data
from activeimg.data.given_splits import SPLITS, kept_split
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
SHEET_SIDE = 512  # pixels of one specimen


def inspect(
    path: Data,
    *,
    config: str | Path | Config | None = None,
    sheet: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Read a data set as `train` would, and describe it. LED stacks need no labels.

    Args:
        path: A folder or file, arrays, or a Dataset.
        config: The preset or file to read it by. None tells the source from the files.
        sheet: A PNG file in which to draw specimens of each class as the sensor sees them, or the
            first stack's frames at their LEDs' positions.
        overrides: Settings by dotted key, such as `{"data.size": 96}`.
    """
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise UserError(f"--sheet is {sheet}. Give it a name that ends in .png.")
    path = data_path(path)
    if sheet is not None:
        check_outside_data(sheet, path, "--sheet")
    if config is None:
        source = "images" if (overrides or {}).get("data.table") else detect_source(path)
        overrides = {"data.source": source, **(overrides or {})}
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
    splits, split_notes = _splits(found, data) if isinstance(found, Specimens) else (None, [])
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
        "splits": splits,
        "kept_together": found.kept_together if isinstance(found, Specimens) else None,
        "notes": [*found.notes, *split_notes],
    }


def _splits(specimens: Specimens, data: DataConfig) -> tuple[dict[str, Any] | None, list[str]]:
    """Each split's counts, and sentences on them. Data too small to split is still described."""
    given = {SPLITS[split] for split in np.unique(kept_split(specimens, data))}
    try:
        splits = split_specimens(specimens, data)
    except UserError as error:
        return None, [f"This data cannot be split for training. {error}"]
    described, notes = {}, []
    for name, indices in splits.items():
        counts, is_given = _counts(specimens, indices), name in given and len(given) > 1
        described[name] = {"n": len(indices), **counts, "given": is_given}
        kind = specimens.group_kind
        patients = "" if counts["groups"] is None else f" of {counts['groups']:,} {kind}(s)"
        origin = "from the data's own split" if is_given else "drawn"
        notes.append(f"Split {name}: {len(indices):,} specimens{patients}, {origin}.")
    return described, notes


def _counts(specimens: Specimens, indices: np.ndarray) -> dict[str, Any]:
    counts = np.bincount(specimens.labels[indices], minlength=len(specimens.classes))
    groups = specimens.groups
    return {
        "classes": dict(zip(specimens.classes, counts.tolist(), strict=True)),
        "groups": None if groups is None else len({groups[index] for index in indices}),
    }


def _labelling(found: Specimens | UnlabelledStacks) -> dict[str, Any]:
    if isinstance(found, UnlabelledStacks):
        return {"classes": {}, "groups": None, "ignored": []}
    return {**_counts(found, np.arange(len(found))), "ignored": list(found.ignored)}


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
        samples += [SampleEpisode(_thumbnail(found, i), [], name[:24], True) for i in members]
    return episode_figure(samples, SHEET_COLUMNS)


def _thumbnail(specimens: Specimens, index: int) -> np.ndarray:
    step = math.ceil(max(specimens.images.shape[2:]) / SHEET_SIDE)
    return specimens.images[index, :, ::step, ::step]


def _write_sheet(path: Path, figure: "Figure") -> None:
    from activeimg.reporting.figures import as_png

    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.write_bytes(as_png(figure))
