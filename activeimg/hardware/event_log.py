"""A record's log.jsonl. Each line's checksum covers those before it, so none can change or go."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

from activeimg.errors import UserError

Event = dict[str, Any]

CHECKSUM = "crc32"
# What a kill leaves of a line. A power cut may pad it with zeros.
TORN = re.compile(rb"(\{[ -~]*)?\0*")
# Logs of format 1 have no checksums, and only these keys to show that a line is whole.
KEYS = {
    "visit": {"key", "name", "position", "box", "label", "file"},
    "decision": {"key", "stop", "choice", "action_probabilities"},
    "frame": {"key", "purpose", "region", "levels", "light_ms", "dose"},
    "failed": {"key", "light_ms", "dose"},
    "found": {"key", "boxes"},
    "answer": {"key", "file", "label", "confidence", "acquisitions", "actions"},
    "unreadable": {"key", "file", "reason"},
    "stack": {"key", "file"},
    "start": {"time"},
    "end": {"time"},
}


def damaged(file: Path, problem: str) -> UserError:
    return UserError(
        f"The record is damaged: {file} {problem}. Restore the folder from a copy, or acquire "
        "again into another --out."
    )


def checksum(value: Any, earlier: str = "0") -> str:
    return f"{zlib.crc32(json.dumps(value).encode(), int(earlier, 16)):08x}"


class EventLog:
    """Events, one a line.

    Args:
        seed: The record's id, in hexadecimal, so that another record's log does not pass.
        needs_checksums: False takes lines without one too.

    Attributes:
        torn: After reading, what there is of a last line that was cut short.
    """

    def __init__(self, path: Path, seed: str, needs_checksums: bool) -> None:
        self.path, self._seed, self._needs_checksums = path, seed, needs_checksums
        self.torn = b""
        self._last = seed
        self._stream: FileIO | None = None
        self._unwritten = bytearray()  # kept when the disk is full, so that no gap can follow

    def __iter__(self) -> Iterator[Event]:
        """Raises at a line that is damaged. One that a kill cut short is left out."""
        if not self.path.exists():
            return
        last, torn, number, line = self._seed, b"", 0, b""
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                if not (text := line.rstrip(b"\r\n")):
                    continue
                try:
                    event = json.loads(text)
                except (ValueError, RecursionError):
                    if not TORN.fullmatch(text):
                        raise damaged(self.path, f"is garbled at line {number}") from None
                    torn = text
                    continue
                stated = event.pop(CHECKSUM, None) if isinstance(event, dict) else None
                last = checksum(event, last)
                is_whole = stated == last or (
                    stated is None and not self._needs_checksums and _has_its_keys(event)
                )
                # After a kill, the next job begins with `start`.
                if not is_whole or ((torn or number == 1) and event["event"] != "start"):
                    raise damaged(self.path, f"has changed at line {number}, or just before it")
                torn = b""
                yield event
        if torn and line.endswith(b"\n"):
            raise damaged(self.path, f"is garbled at line {number}")
        self.torn = torn

    @contextmanager
    def appending(self) -> Iterator[None]:
        self._last, self._unwritten = self._seed, bytearray()
        for event in self:
            self._last = checksum(event, self._last)
        with self.path.open("a+b", buffering=0) as self._stream:
            if self._stream.tell():
                self._stream.seek(-1, os.SEEK_END)
                if self._stream.read() != b"\n":
                    self._unwritten += b"\n"
            yield

    def write(self, *events: Event) -> None:
        last, lines = self._last, []
        for event in events:
            last = checksum(event, last)
            lines.append(json.dumps(event | {CHECKSUM: last}, allow_nan=False) + "\n")
        self._unwritten += "".join(lines).encode()
        self._last = last
        self._flush()

    def sync(self) -> None:
        """Keep a power cut from leaving the log behind the files that are written after it."""
        os.fsync(self._flush().fileno())

    def _flush(self) -> FileIO:
        assert self._stream is not None
        while self._unwritten:
            del self._unwritten[: self._stream.write(bytes(self._unwritten))]
        return self._stream


def _has_its_keys(event: Any) -> bool:
    kind = event.get("event") if isinstance(event, dict) else None
    return isinstance(kind, str) and kind in KEYS and KEYS[kind] <= event.keys()
