"""Choose the reader for a source."""

import re
from dataclasses import replace
from pathlib import Path

from activeimg.data.class_folders import load_class_folders
from activeimg.data.config import DataConfig, Source
from activeimg.data.folders import existing_path
from activeimg.data.malaria import is_malaria, load_malaria
from activeimg.data.mnist import is_mnist, load_mnist
from activeimg.data.signpost import load_signpost
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.stacks.layouts import looks_like_stacks
from activeimg.data.stacks.loading import load_stacks
from activeimg.data.synthetic import load_synthetic
from activeimg.data.tissue import load_tissue
from activeimg.errors import UserError

MALARIA_NAME = re.compile(r"(?i)(?:^|/)(?:Parasitized|Uninfected)/(C\d+)[^/]*_cell_\d+\.\w+$")

LOADERS = {
    "images": load_class_folders,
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
    if config.source == "images" and all(MALARIA_NAME.search(x) for x in specimens.names):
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
    """Tell MNIST, the malaria cells, LED stacks and a user's class folders of images apart."""
    path = existing_path(path)
    if is_mnist(path):
        return "mnist"
    if is_malaria(path):
        return "malaria"
    return "led-stacks" if looks_like_stacks(path) else "images"


def _patient(name: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(name)
    if match is None or not match.group(1):
        raise UserError(
            f"group_pattern '{pattern.pattern}' finds no patient in '{name}'. "
            "Rename the file or change the pattern."
        )
    return match.group(1)
