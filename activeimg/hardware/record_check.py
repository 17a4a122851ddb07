"""Whether a record's log, frames and results still account for one another.

A specimen's frames are logged, then saved; its answer is logged, then added to results.csv. So
however a job is killed, the log is never behind the other files, and one that is has lost its end.
"""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path

from activeimg.hardware.event_log import EventLog, damaged
from activeimg.hardware.frame_files import read_frames, sha256

FRAMES_FILE = re.compile(r"[\d-]+(again\d+)?\.ome\.tif")
WITH_A_ROW = ("answer", "unreadable")


@dataclass
class _Logged:
    """What the log says of one file of frames."""

    sizes: list[tuple[int, int]] = field(default_factory=list)
    sha256: str | None = None
    is_finished: bool = False


def check_files(log: EventLog, results: Path) -> int:
    """Returns the number of events."""
    folder = log.path.parent
    # Before the log, to which a running job may be adding
    on_disk = {f"frames/{x.name}" for x in folder.glob("frames/*") if FRAMES_FILE.fullmatch(x.name)}
    rows = _count_rows(results)

    files: dict[str, _Logged] = {}
    visit, events, answered = _Logged(), 0, 0
    for event in log:
        events, kind = events + 1, event["event"]
        if kind == "visit":  # one that was killed saved nothing, and its name is used again
            visit = files[event["file"]] = _Logged()
        elif kind == "frame":
            _, _, height, width, binning = event["region"]
            visit.sizes.append((height // binning, width // binning))
        elif kind == "saved":
            visit.sha256 = event["sha256"]
        visit.is_finished |= kind in (*WITH_A_ROW, "stack", "found")
        answered += kind in WITH_A_ROW

    lost = "is cut short" if events else "is empty" if log.path.exists() else "is missing"
    if unknown := on_disk - files.keys():
        raise damaged(log.path, f"{lost}, and has nothing on {min(unknown)}")
    openings = (f'{{"event": "{kind}"'.encode() for kind in WITH_A_ROW)
    is_row_torn = bool(log.torn) and any(x.startswith(log.torn[: len(x)]) for x in openings)
    if rows > answered + is_row_torn:
        raise damaged(
            log.path,
            f"{lost}, with {answered} specimens against {rows} in {results.name} (if you added "
            "rows to that table, just move it out of the folder)",
        )
    for name, logged in files.items():
        _check_frames(folder / name, logged, name in on_disk)
    return events


def _check_frames(path: Path, logged: _Logged, was_there: bool) -> None:
    if not (was_there or logged.sha256 or (logged.is_finished and logged.sizes)):
        return
    if not path.is_file():
        raise damaged(path, "is missing")
    if logged.sha256 is not None:
        if sha256(path) != logged.sha256:
            raise damaged(path, "has changed since it was written")
    elif [frame.shape[1:] for frame in read_frames(path)] != logged.sizes:
        raise damaged(path, "does not hold the frames that log.jsonl lists")


def _count_rows(results: Path) -> int:
    """Loosely, since the table is only derived, and a spreadsheet may have saved it again."""
    try:
        with results.open(encoding="utf-8", errors="replace", newline="") as file:
            return sum(any(row) for row in csv.reader(file)) - 1
    except (FileNotFoundError, PermissionError, csv.Error):
        return 0
