"""The NLM thin-smear malaria cells (Rajaraman et al. 2018), from the zip or a folder."""

import io
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np

from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.config import DataConfig
from activeimg.data.depths import check_one_depth
from activeimg.data.download import download
from activeimg.data.folders import (
    existing_path,
    has_image_suffix,
    is_system_file,
    is_system_folder,
    list_folder,
    subfolders,
)
from activeimg.data.formats import decode
from activeimg.data.preprocess import eight_bit, preprocess
from activeimg.data.reading import open_file, read_in_threads
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.errors import UserError

URL = "https://data.lhncbc.nlm.nih.gov/public/Malaria/cell_images.zip"
CHECKSUM = "sha256:0a949556b2414159b5100192609805376654c4266d8d187be9b1922fad43c668"
TOP_FOLDER = "cell_images"
CLASSES = ("Parasitized", "Uninfected")
PATIENT = re.compile(r"C\d+")
MAX_CELL_BYTES = 20_000_000
DEFAULT_SIZE = (64, 64)


def load_malaria(config: DataConfig, preprocessing: Preprocessing | None) -> Specimens:
    """Read the cells, each named `<class>/<file>` whatever folders lie above it."""
    path = download(URL, CHECKSUM, "malaria") if config.path is None else existing_path(config.path)
    path = _zip_within(path) or path
    chosen = preprocessing or eight_bit(3, config.size or DEFAULT_SIZE)
    specimens = _load_folder(path, chosen) if path.is_dir() else _load_zip(path, chosen)
    if preprocessing is None:
        for label, name in enumerate(CLASSES):
            if label not in specimens.labels:
                raise UserError(
                    f"{path} holds no {name} cells, and training needs both classes. "
                    f"Restore the {name} folder."
                )
    return specimens


def is_malaria(path: Path) -> bool:
    """Whether this is a zip, or a folder with the cells' layout and file names."""
    if not path.is_dir():
        return path.suffix.lower() == ".zip"
    if _zip_within(path):
        return True
    folders = subfolders(path)
    if not set(folders) <= {TOP_FOLDER, *CLASSES}:
        return False
    if folders == [TOP_FOLDER]:
        return is_malaria(path / TOP_FOLDER)
    return any(PATIENT.match(file.name) for name in folders for file in (path / name).glob("C*"))


def _zip_within(path: Path) -> Path | None:
    """The official zip, if `path` is a folder where it has not been unpacked."""
    archive = path / f"{TOP_FOLDER}.zip"
    return archive if archive.is_file() and not subfolders(path) else None


def _load_folder(root: Path, preprocessing: Preprocessing) -> Specimens:
    listing = list_folder(root)
    stamps = {file: file_stamp(root / file) for file in listing.images}

    def read(files: list[str]) -> Iterator[np.ndarray]:
        return read_in_threads(read_file, files, preprocessing)

    def read_file(file: str) -> np.ndarray:
        with open_file(root / file) as opened:
            return _read_cell(opened, str(root / file), preprocessing)

    def build() -> Contents:
        sizes = {file: stamp[0] for file, stamp in stamps.items()}
        return _contents(root, sizes, read, preprocessing)

    origin = ("malaria", str(root.resolve()))
    specimens = cached(build, origin=origin, version=stamps, settings=preprocessing)
    return replace(specimens, ignored=tuple(listing.ignored))


def _load_zip(path: Path, preprocessing: Preprocessing) -> Specimens:
    def read(files: list[str]) -> Iterator[np.ndarray]:
        with _open_zip(path) as archive:
            yield from read_in_threads(
                lambda file: read_member(archive, file), files, preprocessing
            )

    def read_member(archive: ZipFile, file: str) -> np.ndarray:
        name = f"{file} in {path}"
        if archive.getinfo(file).file_size > MAX_CELL_BYTES:
            raise UserError(
                f"{name} is past the limit of {MAX_CELL_BYTES // 10**6} MB for a cell. Remove it."
            )
        try:
            content = archive.read(file)
        except (BadZipFile, EOFError, OSError, RuntimeError, zlib.error) as error:
            raise UserError(f"Cannot unpack {name} ({error}). Download the zip again.") from error
        return _read_cell(io.BytesIO(content), name, preprocessing)

    def build() -> Contents:
        with _open_zip(path) as archive:
            members = {m.filename: m.file_size for m in archive.infolist() if not m.is_dir()}
        sizes = {file: size for file, size in members.items() if _is_image_member(file)}
        contents = _contents(path, sizes, read, preprocessing)
        return replace(contents, ignored=sorted(members.keys() - sizes.keys()))

    origin = ("malaria", str(path.resolve()))
    return cached(build, origin=origin, version=file_stamp(path), settings=preprocessing)


def _read_cell(file: IO[bytes], name: str, preprocessing: Preprocessing) -> np.ndarray:
    cell = decode(file, name)
    check_one_depth({"each of the NLM cells": "uint8", name: cell.dtype.name})
    return preprocess(cell, preprocessing, name)


def _open_zip(path: Path) -> ZipFile:
    try:
        return ZipFile(path)
    except (BadZipFile, OSError) as error:
        raise UserError(
            f"Cannot read {path} as a zip ({error}). Replace it with a whole {TOP_FOLDER}.zip."
        ) from error


def _is_image_member(file: str) -> bool:
    *folders, name = file.split("/")
    is_stray = is_system_file(name) or any(map(is_system_folder, folders))
    return not is_stray and has_image_suffix(file)


def _contents(
    source: Path,
    sizes: Mapping[str, int],
    read: Callable[[list[str]], Iterator[np.ndarray]],
    preprocessing: Preprocessing,
) -> Contents:
    """Label the image files of a zip or folder, given as relative paths with sizes in bytes."""
    file_of: dict[str, str] = {}
    patient_of: dict[str, str] = {}
    for file, size in sizes.items():
        name = "/".join(file.split("/")[-2:])
        class_name, _, file_name = name.partition("/")
        patient = PATIENT.match(file_name)
        if class_name not in CLASSES or patient is None:
            raise UserError(
                f"{file} in {source} is not one of the NLM malaria cells, which are named "
                f"{CLASSES[0]}/C<patient>... or {CLASSES[1]}/C<patient>... Remove it, or read "
                "your own images from unpacked class folders with the `images` preset."
            )
        # The Kaggle copy repeats the whole tree inside itself.
        first = file_of.setdefault(name, file)
        if sizes[first] != size:
            raise UserError(
                f"{first} and {file} in {source} are copies of one cell but differ. "
                "Remove the damaged one."
            )
        patient_of[name] = patient.group()
    if not file_of:
        raise UserError(
            f"{source} holds no cells. Pass {TOP_FOLDER}.zip or its unpacked folder, "
            "or leave out --data to download it."
        )
    names = sorted(file_of)
    return Contents(
        images=read([file_of[name] for name in names]),
        labels=[CLASSES.index(name.partition("/")[0]) for name in names],
        classes=CLASSES,
        names=names,
        preprocessing=preprocessing,
        groups=[patient_of[name] for name in names],
    )
