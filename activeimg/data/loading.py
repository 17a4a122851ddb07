"""Choose the reader for a source."""

import re
from dataclasses import replace
from pathlib import Path

from activeimg.data.config import NO_GROUPS, DataConfig, Source
from activeimg.data.depths import check_one_scale
from activeimg.data.folders import existing_path, subfolders
from activeimg.data.image_arrays import holds_images
from activeimg.data.images import load_images
from activeimg.data.label_tables import is_table, label_tables_in
from activeimg.data.malaria import is_malaria, load_malaria
from activeimg.data.mnist import is_mnist, load_mnist
from activeimg.data.name_groups import group_by_names
from activeimg.data.signpost import load_signpost
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.stacks.arrays import is_array_file
from activeimg.data.stacks.layouts import looks_like_stacks
from activeimg.data.stacks.loading import load_stacks
from activeimg.data.synthetic import load_synthetic
from activeimg.data.tissue import load_tissue
from activeimg.errors import UserError

LOADERS = {
    "images": load_images,
    "mnist": load_mnist,
    "mnist-cluttered": load_mnist,
    "malaria": load_malaria,
    "synthetic": load_synthetic,
    "led-stacks": load_stacks,
    "signpost": load_signpost,
    "tissue": load_tissue,
}


def load_specimens(config: DataConfig, preprocessing: Preprocessing | None = None) -> Specimens:
    """Read a data set through the cache.

    Pass a run's `preprocessing` to read new data as its training data was read. It overrides
    `config.size`, and the data may then hold a single class.
    """
    if preprocessing is not None and preprocessing.leds and config.source != "led-stacks":
        raise UserError(
            f"This run was trained on LED stacks, and cannot read the source {config.source}. "
            "Give it stacks, with data.source led-stacks."
        )
    specimens = LOADERS[config.source](config, preprocessing)
    if config.source in ("images", "led-stacks"):
        if preprocessing is None and config.check_scale:
            check_one_scale(specimens)
        has_names = config.source == "led-stacks" or not str(config.path).lower().endswith(".npz")
        if has_names and specimens.groups is None and config.group_pattern is None:
            specimens = group_by_names(specimens, config)
    specimens = name_patients(specimens, config.group_pattern)
    return replace(specimens, notes=(*specimens.notes, _note_on_groups(specimens)))


def name_patients(specimens: Specimens, group_pattern: str | None) -> Specimens:
    """Take each specimen's patient from the first group of a pattern in its name."""
    if group_pattern is None:
        return specimens
    if group_pattern == NO_GROUPS:
        return replace(specimens, groups=None, grouping=None)
    pattern = re.compile(group_pattern)
    groups = tuple(_patient(name, pattern) for name in specimens.names)
    return replace(specimens, groups=groups, grouping=None)


def detect_source(path: str | Path) -> Source:
    """Tell MNIST, the malaria cells, LED stacks and a user's own images apart."""
    path = existing_path(path)
    if is_table(path) or holds_images(path):
        return "images"
    if is_mnist(path):
        return "mnist"
    if is_malaria(path):
        return "malaria"
    return "led-stacks" if looks_like_stacks(path) and not _has_labelled_files(path) else "images"


def _note_on_groups(specimens: Specimens) -> str:
    if (found := specimens.grouping) is None:
        return specimens.kept_together
    wider = f", and a wider one is {found.divided}" if found.divided else ""
    return f"{specimens.kept_together} One is {found.example}{wider}."


def _has_labelled_files(path: Path) -> bool:
    """Numbered images look like the frames of one stack, until a table labels each."""
    is_flat = path.is_dir() and not subfolders(path) and not any(map(is_array_file, path.iterdir()))
    return is_flat and bool(label_tables_in(path)[0])


def _patient(name: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(name)
    if match is None or not match.group(1):
        raise UserError(
            f"group_pattern '{pattern.pattern}' finds no patient in '{name}'. "
            "Rename the file or change the pattern."
        )
    return match.group(1)
