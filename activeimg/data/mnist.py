"""The MNIST digits (LeCun, Cortes and Burges), plain or cluttered."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.clutter import CANVAS_SIDE, clutter
from activeimg.data.config import DataConfig
from activeimg.data.download import download
from activeimg.data.folders import existing_path
from activeimg.data.preprocess import eight_bit, preprocess
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.errors import UserError

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}
SUBFOLDERS = ("", "raw", "MNIST/raw")  # the last two are torchvision's
DIGIT_SIDE = 28
CLASSES = tuple("0123456789")


def load_mnist(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Read the training digits, followed by the official test digits."""
    files = _download() if config.path is None else _locate(existing_path(config.path))
    cluttered = config.source == "mnist-cluttered"
    side = CANVAS_SIDE if cluttered else DIGIT_SIDE
    chosen = preprocessing or eight_bit(1, config.size or (side, side))

    def build() -> Contents:
        train, train_labels = _read_digits(*files[:2])
        test, test_labels = _read_digits(*files[2:])
        images: Iterable[np.ndarray] = chain(train, test)
        if cluttered:  # each set on its own, so that no test pixel reaches a training canvas
            images = chain(clutter(train, seed=0), clutter(test, seed=1))
        return Contents(
            images=(preprocess(image[None], chosen, "MNIST") for image in images),
            labels=train_labels + test_labels,
            classes=CLASSES,
            names=[f"train/{index:05}" for index in range(len(train))]
            + [f"test/{index:05}" for index in range(len(test))],
            preprocessing=chosen,
            official_test=[False] * len(train) + [True] * len(test),
        )

    return cached(
        build,
        origin=(config.source, str(files[0].parent.resolve())),
        version=[file_stamp(file) for file in files],
        settings=chosen,
    )


def is_mnist(folder: Path) -> bool:
    """Whether the folder holds any of the four files."""
    return any(_find(folder, name) for name in CHECKSUMS)


def _download() -> list[Path]:
    return [download(f"{URL}{name}.gz", checksum, "mnist") for name, checksum in CHECKSUMS.items()]


def _find(folder: Path, name: str) -> Path | None:
    candidates = (folder / sub / f"{name}{suffix}" for sub in SUBFOLDERS for suffix in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


def _locate(folder: Path) -> list[Path]:
    files = []
    for name in CHECKSUMS:
        file = _find(folder, name)
        if file is None:
            raise UserError(
                f"Found neither {name} nor {name}.gz in {folder}. Pass the folder of the four "
                "MNIST files, or leave out --data to download them."
            )
        files.append(file)
    return files


def _read_digits(image_file: Path, label_file: Path) -> tuple[np.ndarray, list[int]]:
    """Return (N, 28, 28) uint8 digits and their labels."""
    digits = _read_idx(image_file, item_shape=(DIGIT_SIDE, DIGIT_SIDE))
    labels = _read_idx(label_file, item_shape=())
    if len(labels) != len(digits) or labels.max() >= len(CLASSES):
        raise UserError(
            f"{label_file} does not hold one label from 0 to 9 for each of the {len(digits)} "
            f"digits in {image_file}. Replace both with the official files."
        )
    return digits, labels.tolist()


def _read_idx(path: Path, item_shape: tuple[int, ...]) -> np.ndarray:
    rank = 1 + len(item_shape)
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # some browsers unzip a file and keep its suffix
            content = gzip.decompress(content)
        magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
        if magic != 0x0800 + rank or tuple(shape[1:]) != item_shape or math.prod(shape) == 0:
            raise ValueError("its header is not that of this MNIST file")
        return np.frombuffer(content, np.uint8, offset=4 * (1 + rank)).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: it is corrupt or truncated ({error}). "
            "Replace it with the official file."
        ) from error
