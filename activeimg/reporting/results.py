"""The tables of an acquisition, derived from its log."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from activeimg.files import atomic_path
from activeimg.hardware.frozen_camera import final_results
from activeimg.hardware.records import Event, Record
from activeimg.reporting.text import PREDICTION_COLUMNS, inert, prediction_row, write_rows
from activeimg.tasks.readability import UNREADABLE

log = logging.getLogger(__name__)


class ResultTables:
    """`results.csv` in `predict`'s columns, and `unreadable.csv` with the reasons."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.headers = {record.results: PREDICTION_COLUMNS, record.unreadable: ("file", "reason")}

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        """A kill, or a spreadsheet's lock on Windows, can leave the tables behind the log."""
        self._rewrite()
        try:
            yield
        finally:
            self._rewrite()

    def add(self, event: Event) -> None:
        if "withdraws" in event:
            self._rewrite()
            return
        for path in self.headers:
            if rows := list(self._rows(path, [event])):
                with (
                    suppress(PermissionError),
                    path.open("a", encoding="utf-8", newline="") as file,
                ):
                    write_rows(rows, file)

    def _rewrite(self) -> None:
        results = final_results(self.record.events()).values()
        for path, header in self.headers.items():
            try:
                with (
                    atomic_path(path) as partial,
                    partial.open("w", encoding="utf-8", newline="") as file,
                ):
                    write_rows([header], file)
                    write_rows(self._rows(path, results), file)
            except PermissionError:
                log.warning("%s is locked. Close it, and repeat the command with --resume.", path)

    def _rows(self, path: Path, events: Iterable[Event]) -> Iterator[list[str]]:
        for event in events:
            if event["event"] == "answer" and path == self.record.results:
                yield prediction_row(event)
            elif event["event"] == "unreadable" and path == self.record.results:
                paid = str(event["acquisitions"]), inert(" ".join(event.get("actions", ())))
                yield [inert(event["file"]), UNREADABLE, "", *paid]
            elif event["event"] == "unreadable":
                yield [inert(event["file"]), event["reason"]]
