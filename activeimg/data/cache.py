"""Decode once, then map from disk.

An entry is a folder named `<origin>-<version>-<settings>`, each part a hash. It appears by one
rename and is never written again, so builders need no lock and no mapped file is replaced.
"""

import hashlib
import json
import math
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.errors import UserError
from activeimg.files import atomic_path, write_json
from activeimg.memory import check_memory, free_addresses

# Raise this when a change to a reader or generator changes the pixels or the index.
FORMAT_VERSION = 2
ABANDONED_AFTER_SECONDS = 24 * 3600
COPIES_WHILE_READING = 6
FEWER_OR_SMALLER = "Use fewer images or a lower data.size, or more memory."


@dataclass(frozen=True)
class Contents:
    """What a source hands over to be stored. The fields are those of `Specimens`."""

    images: Iterable[np.ndarray]
    """One (C, H, W) image at a time, already preprocessed."""
    labels: Sequence[int]
    classes: Sequence[str]
    names: Sequence[str]
    preprocessing: Preprocessing
    groups: Sequence[str] | None = None
    official_test: Sequence[bool] | None = None
    ignored: Sequence[str] = ()
    notes: Callable[[], Sequence[str]] = tuple
    """Called once every image has been read."""
    given_splits: Sequence[str] | None = None


def cache_root() -> Path:
    """$ACTIVEIMG_CACHE, or the platform's cache folder."""
    chosen = os.environ.get("ACTIVEIMG_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("activeimg", appauthor=False)).expanduser()


def file_stamp(path: Path) -> tuple[int, int, int]:
    """Numbers that change when the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Restore or remove it.") from error
    # The change time catches a replacement whose size and modification time were preserved.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cached(
    build: Callable[[], Contents], *, origin: object, version: object, settings: object
) -> Specimens:
    """Open an entry, calling `build` only if it is missing.

    `origin` names the source, `version` the state of its files, and `settings` how they are
    read. The `repr` of each is hashed. A new version supersedes the origin's older entries.
    """
    key = (origin, (FORMAT_VERSION, version), settings)
    entry = cache_root() / "specimens" / "-".join(_short_hash(repr(part).encode()) for part in key)
    for candidate in entry.parent.glob(f"{entry.name.rpartition('-')[0]}-*"):
        try:
            specimens = _open(candidate)
        except UserError:
            raise
        except (OSError, ValueError, EOFError):  # damaged, as by a disk cleaner
            _remove(candidate)
            continue
        # A run asks by its preprocessing for the entry that its training built from defaults.
        if candidate == entry or specimens.preprocessing == settings:
            return specimens
    contents = build()
    with writing_cache():
        _store(contents, entry)
    _remove_superseded(entry)
    return _open(entry)


@contextmanager
def writing_cache() -> Iterator[None]:
    """Report a failure to write as a fault of the cache folder."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write the cache in {cache_root()}: {error.strerror}. "
            "Set ACTIVEIMG_CACHE to a writable folder with free space."
        ) from error


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def check_free_space(size: int, purpose: str) -> None:
    """Refuse to begin writing `size` bytes that the cache's disk cannot hold."""
    cache_root().mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(cache_root()).free):
        raise UserError(
            f"{purpose} would take {size / 1e9:,.1f} GB, but {cache_root()} has {free / 1e9:,.1f} "
            "GB free. Use fewer or smaller images, or set ACTIVEIMG_CACHE to a larger disk."
        )


@contextmanager
def partial_folder(parent: Path) -> Iterator[Path]:
    """A new folder to fill and then `publish`. It is removed if that does not happen."""
    partial = parent / f"{uuid.uuid4().hex}.partial"
    partial.mkdir(parents=True)
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def publish(partial: Path, entry: Path) -> None:
    """Make a filled folder the entry, unless another process finished the same entry first."""
    try:
        partial.rename(entry)
    except OSError:
        if not entry.exists():
            raise


def _store(contents: Contents, entry: Path) -> None:
    image = (
        math.prod(contents.preprocessing.shape) * np.dtype(contents.preprocessing.dtype).itemsize
    )
    check_free_space(len(contents.names) * image, "The images")
    check_memory(COPIES_WHILE_READING * image, "Reading one image", FEWER_OR_SMALLER)
    _check_mappable(len(contents.names) * image)
    with partial_folder(entry.parent) as partial:
        digests = _write_images(contents, partial / "images.npy")
        index = {
            "labels": contents.labels,
            "classes": contents.classes,
            "names": contents.names,
            "groups": contents.groups,
            "digests": digests,
            "official_test": contents.official_test,
            "given_splits": contents.given_splits,
            "preprocessing": contents.preprocessing.model_dump(),
            "ignored": contents.ignored,
            "notes": contents.notes(),
        }
        write_json(partial / "index.json", index)
        publish(partial, entry)


def _check_mappable(size: int) -> None:
    fix = f"{FEWER_OR_SMALLER} `ulimit -v` counts mapped files, which `ulimit -d` does not."
    check_memory(size, "Opening the images", fix, free_addresses())


def _write_images(contents: Contents, path: Path) -> list[str]:
    """Stream the images into a .npy file and return their digests."""
    header = {
        "descr": np.dtype(contents.preprocessing.dtype).str,
        "fortran_order": False,
        "shape": (len(contents.names), *contents.preprocessing.shape),
    }
    digests = []
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for image in contents.images:
            pixels = image.tobytes()
            file.write(pixels)
            digests.append(_short_hash(pixels))
    return digests


def _open(entry: Path) -> Specimens:
    index = json.loads((entry / "index.json").read_text(encoding="utf-8"))
    groups, official_test = index["groups"], index["official_test"]
    _check_mappable((entry / "images.npy").stat().st_size)
    return Specimens(
        # Read-only: the system refuses a copy-on-write map that is larger than its memory.
        images=np.load(entry / "images.npy", mmap_mode="r"),
        labels=np.array(index["labels"], dtype=np.int64),
        classes=tuple(index["classes"]),
        names=tuple(index["names"]),
        groups=None if groups is None else tuple(groups),
        digests=tuple(index["digests"]),
        official_test=None if official_test is None else np.array(official_test, dtype=bool),
        preprocessing=Preprocessing(**index["preprocessing"]),
        ignored=tuple(index["ignored"]),
        notes=tuple(index.get("notes", ())),
        given_splits=tuple(index.get("given_splits") or ()) or None,
    )


def _remove_superseded(entry: Path) -> None:
    origin, version, _ = entry.name.split("-")
    for other in entry.parent.glob(f"{origin}-*"):
        if not other.name.startswith(f"{origin}-{version}-"):
            _remove(other)
    for partial in entry.parent.glob("*.partial"):
        with suppress(OSError):  # its builder may have just finished
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(partial)


def _remove(entry: Path) -> None:
    # Windows refuses to delete a mapped file. Trying it first leaves an entry in use whole.
    with suppress(OSError):
        (entry / "images.npy").unlink(missing_ok=True)
        shutil.rmtree(entry)
