"""An acquisition's folder. The log is the record, and results.csv is derived from it."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from activeimg.errors import UserError
from activeimg.files import LOCK, locked, write_json
from activeimg.hardware import frame_files
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.event_log import CHECKSUM, Event, EventLog, checksum, damaged
from activeimg.hardware.frozen_camera import final_results, withdrawn
from activeimg.hardware.guard import Exposure, Position
from activeimg.hardware.protocol import Description, Lighting
from activeimg.hardware.record_check import check_files
from activeimg.hardware.rig import Rig
from activeimg.hardware.scope import ScopeConfig
from activeimg.runs.folder import read_json
from activeimg.runs.resolve import check_settings
from activeimg.runs.run import Run

FORMAT_VERSION = 2


class Record:
    """The files of one `acquire` or `collect`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "record.json"
        self.log = self.path / "log.jsonl"
        self.calibration = self.path / "calibration.npz"
        self.results = self.path / "results.csv"
        self.unreadable = self.path / "unreadable.csv"

    @cached_property
    def _log(self) -> EventLog:
        return EventLog(self.log, self.id, self.read_manifest()["format_version"] > 1)

    @cached_property
    def id(self) -> str:
        return self.read_manifest()["id"]

    @cached_property
    def exploring_seed(self) -> int | None:
        """Each exploring record has its own, so that another pass takes other actions."""
        return int(self.id, 16) if self.read_manifest().get("explore") else None

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Be the one job that may write this record, from before its instrument is opened."""
        with locked(self.path):
            self._check_free(resume)
            yield

    def _check_free(self, resume: bool) -> None:
        if self.manifest.exists() and not resume:
            raise UserError(
                f"{self.path} already holds a record, and none is ever overwritten. "
                "Choose another --out, or continue it with --resume."
            )
        if resume and (self.manifest.exists() or self.log.exists()):
            self._check_whole()
        elif any(file.name != LOCK for file in self.path.iterdir()):
            raise UserError(f"{self.path} is not an empty folder. Choose another --out.")

    def begin(self, job: Mapping[str, Any], rig: Rig) -> None:
        """Claim the folder or, if it is claimed, check that this is the same job."""
        scope = rig.scope.model_dump(mode="json")
        manifest = {
            "format_version": FORMAT_VERSION,
            **job,
            "scope": scope,
            "instrument": _as_json(rig.description),
        }
        manifest = json.loads(json.dumps(manifest, default=np.generic.item))
        if self.manifest.exists():
            self._check_same(manifest, job, rig)
        else:
            self.path.mkdir(parents=True, exist_ok=True)
            self._write_manifest(manifest | {"id": uuid.uuid4().hex[:8]})
        (self.path / "frames").mkdir(exist_ok=True)
        if rig.calibration is not None and not self.calibration.exists():
            rig.calibration.write(self.calibration)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            if self.log.exists():
                raise damaged(self.manifest, "is missing")
            raise UserError(f"{self.path} has no record.json. Give the --out of an acquisition.")
        manifest = read_json(self.manifest)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if not isinstance(version, int):
            raise damaged(self.manifest, "is garbled")
        if version > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a later release. Upgrade activeimg.")
        stated = manifest.pop(CHECKSUM, None)
        if (stated is not None or version != 1) and stated != checksum(manifest):
            raise damaged(self.manifest, "has changed since it was written")
        needed = {"command", "early_stop"} if "run" in manifest else {"command"}
        if not (needed <= manifest.keys() and re.fullmatch("[0-9a-f]{8}", str(manifest.get("id")))):
            raise damaged(self.manifest, "is garbled")
        return manifest

    def read_rig(self) -> Rig:
        """The instrument as it was, without opening it."""
        description, scope = self._read_settings()
        calibration = Calibration.read(self.calibration, description) if scope.calibration else None
        return Rig(description, scope, calibration)

    def events(self) -> Iterator[Event]:
        """All but a line that a kill cut short, whose specimen is done again."""
        return iter(self._log)

    def finished_visits(self) -> Iterator[list[Event]]:
        """Each specimen's events, from its `visit` to the `answer` or `unreadable` that stands."""
        events: list[Event] = []
        results = final_results(self.events())
        for event in self.events():
            events = [event] if event["event"] == "visit" else [*events, event]
            is_result = event["event"] in ("answer", "unreadable")
            if is_result and results.get(event["key"]) in (event, withdrawn(event)):
                yield [*events[:-1], results.pop(event["key"])]

    def check_acquired_by(self, run: Run) -> None:
        """Refuse another run's record, and one that is damaged."""
        if self.read_manifest().get("run") != json.loads(json.dumps(run.identity())):
            raise UserError(
                f"The record in {self.path} was not acquired by the run in {run.folder.path}."
            )
        if not self._check_whole():
            raise damaged(self.log, "is empty" if self.log.exists() else "is missing")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Append to the log, and note why the work ended."""
        with self._log.appending():
            self.write({"event": "start", "time": _now()})
            ending = "finished"
            try:
                yield
            except BaseException as error:
                ending = f"{type(error).__name__}: {error}".removesuffix(": ")
                raise
            finally:
                self.write({"event": "end", "time": _now(), "reason": ending})

    def write(self, *events: Event) -> None:
        self._log.write(*events)

    def sync(self) -> None:
        self._log.sync()

    def new_frames_file(self, key: str) -> str:
        """A name that no earlier attempt at this specimen has used."""
        names = (f"frames/{key}{f'-again{n}' if n else ''}.ome.tif" for n in count())
        return next(name for name in names if not (self.path / name).exists())

    def write_frames(
        self,
        file: str,
        frames: Sequence[Exposure],
        position: Position | None,
        pixel_um: float | None,
    ) -> str:
        """Save a specimen's frames, and return the file's SHA-256."""
        self.sync()
        frame_files.write_frames(self.path / file, frames, position, pixel_um)
        return frame_files.sha256(self.path / file)

    def read_frames(self, file: str) -> list[np.ndarray]:
        """Each (C, rows, columns)."""
        return frame_files.read_frames(self.path / file)

    def _write_manifest(self, manifest: Mapping[str, Any]) -> None:
        write_json(self.manifest, {**manifest, CHECKSUM: checksum(manifest)})

    def _check_whole(self) -> int:
        """Refuse a damaged record. Returns the number of its events."""
        scope = self._read_settings()[1]
        events = check_files(self._log, self.results)
        if events and scope.calibration and not self.calibration.exists():
            raise damaged(self.calibration, "is missing")
        return events

    def _read_settings(self) -> tuple[Description, ScopeConfig]:
        """With today's defaults for whatever an earlier release did not store."""
        manifest = self.read_manifest()
        try:
            stored = manifest["instrument"]
            sines = stored["lighting"]["sines"]
            lighting = Lighting(**stored["lighting"] | {"sines": sines and np.array(sines)})
            description = Description(
                **stored | {"frame": tuple(stored["frame"]), "lighting": lighting}
            )
            return description, check_settings(ScopeConfig, manifest["scope"])
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(self.manifest, f"is garbled ({error})") from error

    def _check_same(self, manifest: Mapping[str, Any], job: Mapping[str, Any], rig: Rig) -> None:
        """Limits, time-outs and ports may change: they may be why the job stopped."""
        stored, (description, scope) = self.read_manifest(), self._read_settings()
        limit = rig.description.lighting.max_total_level
        learns_limit = (
            limit is not None and "max_total_level" not in stored["instrument"]["lighting"]
        )
        if learns_limit:  # format 1 had none, and replaying a dimmed pattern needs it
            description = replace(
                description, lighting=replace(description.lighting, max_total_level=limit)
            )
        settings = {"instrument": _as_json(description), "scope": scope.model_dump(mode="json")}
        before = json.loads(json.dumps(stored | settings, default=np.generic.item))
        changed = [
            key for key in (*job, "explore", "instrument") if before.get(key) != manifest.get(key)
        ]
        changed += [
            x for x in ("camera", "leds", "virtual") if before["scope"][x] != manifest["scope"][x]
        ]
        presets = ((x["scope"]["micro_manager"] or {}).get("presets") for x in (before, manifest))
        if next(presets) != next(presets):
            changed.append("micro_manager.presets")
        if bool(before["scope"]["calibration"]) != (rig.calibration is not None):
            changed.append("calibration")
        elif rig.calibration is not None and self.calibration.exists():
            old = vars(Calibration.read(self.calibration, rig.description))
            if not all(np.array_equal(old[name], x) for name, x in vars(rig.calibration).items()):
                changed.append("calibration")
        if changed:
            raise UserError(
                f"The record in {self.path} began with another {changed[0]}. Resume it as it "
                "began, or choose another --out."
            )
        if learns_limit:
            self._write_manifest(stored | {"instrument": before["instrument"]})


def _as_json(description: Description) -> dict[str, Any]:
    lighting = description.lighting
    sines = None if lighting.sines is None else np.asarray(lighting.sines).tolist()
    stored = asdict(description) | {"lighting": asdict(lighting) | {"sines": sines}}
    del stored["is_demo"]
    return stored


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
