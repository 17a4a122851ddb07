"""Choose the reader for a source."""

import re
from dataclasses import replace
from pathlib import Path

from activeimg.data.config import DataConfig, Source
from activeimg.data.folders import existing_path, subfolders
from activeimg.data.image_arrays import holds_images
from activeimg.data.images import load_images
from activeimg.data.label_tables import is_table, label_tables_in
from activeimg.data.malaria import is_malaria, load_malaria
from activeimg.data.mnist import is_mnist, load_mnist
from activeimg.data.signpost import load_signpost
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.stacks.arrays import is_array_file
from activeimg.data.stacks.layouts import looks_like_stacks
from activeimg.data.stacks.loading import load_stacks
from activeimg.data.synthetic import load_synthetic
from activeimg.data.tissue import load_tissue
from activeimg.errors import UserError

MALARIA_NAME = re.compile(r"(?i)(?:^|/)(?:Parasitized|Uninfected)/(C\d+)[^/]*_cell_\d+\.\w+$")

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
    lacks_patients = config.source == "images" and specimens.groups is None
    if lacks_patients and all(map(MALARIA_NAME.search, specimens.names)):
        # The NLM cells under the `images` preset: a split by file would leak patients.
        specimens = name_patients(specimens, MALARIA_NAME.pattern)
    return name_patients(specimens, config.group_pattern)


def name_patients(specimens: Specimens, group_pattern: str | None) -> Specimens:
    """Take each specimen's patient from the first group of a pattern in its name."""
    if group_pattern is None:
        return specimens
    pattern = re.compile(group_pattern)
    return replace(specimens, groups=tuple(_patient(name, pattern) for name in specimens.names))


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
