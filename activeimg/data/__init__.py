"""Labelled specimens: readers, splits by patient, and the cache."""

from activeimg.data.config import DataConfig, Source
from activeimg.data.folders import find_images
from activeimg.data.in_memory import Data, data_path
from activeimg.data.label_tables import LabelRow, read_label_table
from activeimg.data.loading import detect_source, load_specimens, name_patients
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.splits import split_specimens
from activeimg.data.stack_config import StackConfig
from activeimg.data.stacks.loading import UnlabelledStacks, is_labelled_stacks, read_stacks
from activeimg.data.tables import Table, read_table

__all__ = [
    "Data",
    "DataConfig",
    "LabelRow",
    "Preprocessing",
    "Source",
    "Specimens",
    "StackConfig",
    "Table",
    "UnlabelledStacks",
    "data_path",
    "detect_source",
    "find_images",
    "is_labelled_stacks",
    "load_specimens",
    "name_patients",
    "read_label_table",
    "read_stacks",
    "read_table",
    "split_specimens",
]
