"""The arrays in .npy, .npz and MATLAB files, listed from headers. Nothing is unpickled."""

import io
import math
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, Protocol
from zipfile import ZipFile

import numpy as np

from activeimg.data.cache import cache_root, check_free_space, writing_cache
from activeimg.data.formats import blaming
from activeimg.data.reading import open_file
from activeimg.errors import UserError

ARRAY_SUFFIXES = (".mat", ".npy", ".npz")
BLOCK_BYTES = 64 * 2**20
"""About how much of a file is held at a time."""
MAX_MAT5_VALUES = 2**31  # such an array can only be read whole
MAX_NPY_HEADER_BYTES = 10_012
MAT_HEADER_BYTES = 128
MATLAB_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"double": "float64", "single": "float32", "logical": "bool", "char": "str"},
}


class Sliceable(Protocol):
    """An array that may still be on disk."""

    def __getitem__(self, index: tuple[slice, ...], /) -> np.ndarray: ...


@dataclass(frozen=True)
class Variable:
    """One array of a file, with its axes in the order that its author saw."""

    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], AbstractContextManager[Sliceable]]


def is_array_file(name: str | Path) -> bool:
    """Whether the name is that of a NumPy or MATLAB file."""
    return str(name).lower().endswith(ARRAY_SUFFIXES)


def list_variables(path: Path) -> dict[str, Variable]:
    """The file's arrays by name. That of a .npy file has an empty name."""
    with open_file(path) as file, blaming(str(path)):
        start = file.read(MAT_HEADER_BYTES)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            shape, _, dtype = _npy_header(file)
            return {"": Variable(shape, dtype, partial(_open_npy, path))}
        if start.startswith(b"PK"):
            return _list_npz(file, path)
        if start[124:] in (b"\0\1IM", b"\1\0MI"):
            return _list_mat5(file, path, "<" if start.endswith(b"IM") else ">")
        if start.startswith((b"MATLAB 7.3", b"\x89HDF")):
            return _list_mat73(path)
        raise ValueError("it does not start like a NumPy file, or a MATLAB v5 or v7.3 one")


def read_whole(variable: Variable, path: Path) -> np.ndarray:
    """Read a small array."""
    with blaming(str(path)), variable.open() as array:
        return np.array(array[()])


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype]:
    npy = np.lib.format
    start = io.BytesIO(file.read(MAX_NPY_HEADER_BYTES))  # NumPy would read any stated length
    is_first_version = npy.read_magic(start) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(start)
    file.seek(start.tell())
    return shape, "F" if is_fortran else "C", dtype


def _read_npy(file: IO[bytes], size: int, path: Path) -> np.ndarray:
    """Read .npy content of `size` bytes, or map it if it is large."""
    shape, order, dtype = _npy_header(file)
    if dtype.hasobject:
        raise UserError(
            f"{path} holds pickled Python objects, which are never opened. "
            "Save plain arrays of numbers or text, with frames of one size."
        )
    expected, found = math.prod(shape) * dtype.itemsize, size - file.tell()
    if found < expected:
        raise ValueError(f"it has {found:,} of its {expected:,} bytes of values")
    if size > BLOCK_BYTES:
        return np.memmap(file, dtype, "r", file.tell(), shape, order)
    return np.frombuffer(file.read(expected), dtype).reshape(shape, order=order)


@contextmanager
def _open_npy(path: Path) -> Iterator[np.ndarray]:
    with open_file(path) as file:
        yield _read_npy(file, path.stat().st_size, path)


def _list_npz(file: IO[bytes], path: Path) -> dict[str, Variable]:
    variables = {}
    with ZipFile(file) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as content:
                    shape, _, dtype = _npy_header(content)
                variables[member[:-4]] = Variable(shape, dtype, partial(_open_npz, path, member))
    return variables


@contextmanager
def _open_npz(path: Path, member: str) -> Iterator[np.ndarray]:
    with ZipFile(path) as archive, archive.open(member) as content:
        size = archive.getinfo(member).file_size
        if size <= BLOCK_BYTES:
            yield _read_npy(content, size, path)
            return
        # Unpacked beside the cache, since the system's temporary folder may be in memory.
        with writing_cache():
            check_free_space(size, f"Unpacking {path}")
            with tempfile.TemporaryFile(dir=cache_root()) as unpacked:
                shutil.copyfileobj(content, unpacked, 2**20)
                unpacked.seek(0)
                yield _read_npy(unpacked, size, path)


def _list_mat5(file: IO[bytes], path: Path, byte_order: str) -> dict[str, Variable]:
    from scipy.io import whosmat

    # SciPy lists what it can of a cut file, so follow each variable's length to the end.
    end, size = MAT_HEADER_BYTES, path.stat().st_size
    while end < size:
        file.seek(end)
        end += 8 + struct.unpack(f"{byte_order}4xI", file.read(8))[0]
    if end > size:
        raise ValueError(f"it has {size:,} of at least {end:,} bytes")
    return {
        name: Variable(
            shape, np.dtype(MATLAB_TYPES.get(kind, object)), partial(_open_mat5, path, name, shape)
        )
        for name, shape, kind in whosmat(file)
    }


@contextmanager
def _open_mat5(path: Path, name: str, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    from scipy.io import loadmat

    if math.prod(shape) > MAX_MAT5_VALUES:
        raise UserError(
            f"{path} has {math.prod(shape):,} values in {name}, past the limit of "
            f"{MAX_MAT5_VALUES:,} for MATLAB v5. Save it with -v7.3."
        )
    with open_file(path) as file:
        array = loadmat(file, variable_names=[name])[name]
    if array.dtype == object:  # a cell array, as of class names
        array = np.array(["".join(map(str, cell.flat)) for cell in array.flat])
    yield array


def _list_mat73(path: Path) -> dict[str, Variable]:
    import h5py

    with h5py.File(path, "r") as file:
        return {
            name: Variable(
                item.shape[::-1],
                np.dtype(complex) if item.dtype.names == ("real", "imag") else item.dtype,
                partial(_open_mat73, path, name),
            )
            for name, item in file.items()
            if isinstance(item, h5py.Dataset)
        }


@dataclass(frozen=True)
class _Reversed:
    """MATLAB stores columns first, so HDF5 shows its axes in reverse."""

    dataset: Any

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(self.dataset[index[::-1]]).T


@contextmanager
def _open_mat73(path: Path, name: str) -> Iterator[Sliceable]:
    import h5py

    def text(codes: np.ndarray) -> str:
        return "".join(map(chr, codes.flat))

    with h5py.File(path, "r") as file:
        dataset = file[name]
        if h5py.check_ref_dtype(dataset.dtype):  # a cell array
            cells = [file[reference] for reference in dataset[()].flat]
            yield np.array([text(c[()]) if _is_char(c) else c[()].item() for c in cells])
        elif _is_char(dataset):
            yield np.array([text(row) for row in dataset[()].T])
        else:
            yield _Reversed(dataset)


def _is_char(dataset: Any) -> bool:
    return dataset.attrs.get("MATLAB_class") in (b"char", "char")
