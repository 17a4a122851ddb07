"""Read many files, in threads: the decoders and the resize release the interpreter lock."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from activeimg.data.formats import Header, decode, read_header
from activeimg.data.preprocess import preprocess
from activeimg.data.progress import track
from activeimg.data.specimens import Preprocessing
from activeimg.errors import UserError

MAX_THREADS = 4  # each holds one image at its full size
FILES_IN_FLIGHT = 128
VALUES_IN_FLIGHT = 2**25
FILES_PER_TASK = 8  # handing over one small file costs as much as decoding it

File = TypeVar("File")


def stream_images(paths: Sequence[Path], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    """Yield each file's preprocessed (C, H, W) image, in order."""

    def read(path: Path) -> np.ndarray:
        with open_file(path) as file:
            return preprocess(decode(file, str(path)), preprocessing, str(path))

    return read_in_threads(read, paths, preprocessing)


def read_headers(paths: Sequence[Path]) -> dict[str, Header]:
    """Describe each file, keyed by its path."""
    headers = {}
    for path in track(paths, "Checking images", len(paths)):
        with open_file(path) as file:
            headers[str(path)] = read_header(file, str(path))
    return headers


def read_in_threads(
    read: Callable[[File], np.ndarray], files: Sequence[File], preprocessing: Preprocessing
) -> Iterator[np.ndarray]:
    """Yield `read(file)` in order, holding only a few results at a time."""
    at_once = max(1, min(FILES_IN_FLIGHT, VALUES_IN_FLIGHT // math.prod(preprocessing.shape)))
    per_task = min(FILES_PER_TASK, math.ceil(at_once / MAX_THREADS))

    def results() -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
            for start in range(0, len(files), at_once):
                ahead = files[start : start + at_once]
                shares = (ahead[n : n + per_task] for n in range(0, len(ahead), per_task))
                for images in pool.map(lambda share: [*map(read, share)], shares):
                    yield from images

    return track(results(), "Reading images", len(files))


def open_file(path: Path) -> IO[bytes]:
    """Open a user's file, or say why that failed."""
    try:
        return path.open("rb")
    except OSError as error:
        raise UserError(
            f"Cannot open {path}: {error.strerror}. Check the path and its permissions."
        ) from error
