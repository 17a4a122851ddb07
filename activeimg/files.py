"""Writing files: one writer at a time, and a reader sees the old content or the new."""

import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from activeimg.errors import UserError

LOCK = ".activeimg.lock"

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    made = [x for x in (folder, *folder.parents) if not x.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another job is writing to {folder}. Wait for it to end, or choose another --out."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows, releasing removes it
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):  # a command that wrote nothing leaves nothing
            for empty in made:
                empty.rmdir()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_table(path: Path, content: bytes) -> None:
    """Write a CSV file or, while a spreadsheet on Windows holds it open, `spare_of(path)`."""
    try:
        write_bytes(path, content)
    except PermissionError:
        if not spare_of(path).exists():
            log.warning(
                "%s is open in another program, so the new table is %s.", path, spare_of(path).name
            )
        write_bytes(spare_of(path), content)
    else:
        spare_of(path).unlink(missing_ok=True)


def spare_of(table: Path) -> Path:
    return table.with_suffix(f".new{table.suffix}")


def write_json(path: Path, value: Any) -> None:
    """Write JSON atomically."""
    write_text(path, json.dumps(value, indent=2) + "\n")
