"""Labelled specimens: readers, splits by patient, and the cache."""

from activeimg.data.config import DataConfig, Source
from activeimg.data.folders import find_images
from activeimg.data.loading import detect_source, load_specimens, name_patients
from activeimg.data.reading import read_images
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.splits import split_specimens

__all__ = [
    "DataConfig",
    "Preprocessing",
    "Source",
    "Specimens",
    "detect_source",
    "find_images",
    "load_specimens",
    "name_patients",
    "read_images",
    "split_specimens",
]
