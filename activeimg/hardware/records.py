"""An acquisition's folder. The log is the record, and results.csv is derived from it."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import tifffile

from activeimg.errors import UserError
from activeimg.files import LOCK, atomic_path, locked, write_json
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.guard import Exposure, Position
from activeimg.hardware.protocol import Description, Lighting
from activeimg.hardware.rig import Rig
from activeimg.hardware.scope import ScopeConfig
from activeimg.runs.folder import read_json
from activeimg.runs.resolve import check_settings
from activeimg.runs.run import Run

FORMAT_VERSION = 1

Event = dict[str, Any]


class Record:
    """The files of one `acquire` or `collect`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "record.json"
        self.log = self.path / "log.jsonl"
        self.calibration = self.path / "calibration.npz"
        self.results = self.path / "results.csv"
        self.unreadable = self.path / "unreadable.csv"
        self._stream: TextIO | None = None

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
        is_taken = any(file.name != LOCK for file in self.path.iterdir())
        if is_taken and not self.manifest.exists():
            raise UserError(f"{self.path} is not an empty folder. Choose another --out.")

    def begin(self, job: Mapping[str, Any], rig: Rig) -> None:
        """Claim the folder or, if it is claimed, check that this is the same job."""
        lighting = rig.description.lighting
        sines = None if lighting.sines is None else np.asarray(lighting.sines).tolist()
        instrument = asdict(rig.description) | {"lighting": asdict(lighting) | {"sines": sines}}
        scope = rig.scope.model_dump(mode="json")
        manifest = {
            "format_version": FORMAT_VERSION,
            **job,
            "scope": scope,
            "instrument": instrument,
        }
        manifest = json.loads(json.dumps(manifest, default=np.generic.item))
        if self.manifest.exists():
            self._check_same(manifest, job, rig)
        else:
            self.path.mkdir(parents=True, exist_ok=True)
            write_json(self.manifest, manifest | {"id": uuid.uuid4().hex[:8]})
        (self.path / "frames").mkdir(exist_ok=True)
        if rig.calibration is not None and not self.calibration.exists():
            rig.calibration.write(self.calibration)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise UserError(f"{self.path} has no record.json. Give the --out of an acquisition.")
        manifest = read_json(self.manifest)
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a later release. Upgrade activeimg.")
        return manifest

    def read_rig(self) -> Rig:
        """The instrument as it was, without opening it."""
        manifest = self.read_manifest()
        stored = manifest["instrument"]
        sines = stored["lighting"]["sines"]
        lighting = Lighting(**stored["lighting"] | {"sines": sines and np.array(sines)})
        description = Description(
            **stored | {"frame": tuple(stored["frame"]), "lighting": lighting}
        )
        scope = check_settings(ScopeConfig, manifest["scope"])
        calibration = Calibration.read(self.calibration, description) if scope.calibration else None
        return Rig(description, scope, calibration)

    def events(self) -> Iterator[Event]:
        if not self.log.exists():
            return
        with self.log.open("rb") as lines:
            for line in lines:
                try:
                    yield json.loads(line)
                except ValueError:
                    continue  # cut short by a kill or a full disk; its specimen is done again

    def finished_visits(self) -> Iterator[list[Event]]:
        """Each specimen's events, from its `visit` to its `answer` or `unreadable`."""
        events: list[Event] = []
        for event in self.events():
            events = [event] if event["event"] == "visit" else [*events, event]
            if event["event"] in ("answer", "unreadable"):
                yield events

    def check_acquired_by(self, run: Run) -> None:
        if self.read_manifest().get("run") != json.loads(json.dumps(run.identity())):
            raise UserError(
                f"The record in {self.path} was not acquired by the run in {run.folder.path}."
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Append to the log, and note why the work ended."""
        with self.log.open("a", encoding="utf-8", newline="\n") as self._stream:
            if self._stream.tell() and not self._ends_a_line():
                self._stream.write("\n")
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
        assert self._stream is not None
        self._stream.writelines(json.dumps(x, allow_nan=False) + "\n" for x in events)
        self._stream.flush()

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
    ) -> None:
        """One OME image for each frame, since their sizes differ."""
        with (
            atomic_path(self.path / file) as partial,
            tifffile.TiffWriter(partial, ome=True) as tiff,
        ):
            for frame in frames:
                plane = {"ExposureTime": [frame.light.exposure_ms], "ExposureTimeUnit": ["ms"]}
                for axis, value in zip("XY", position or (), strict=False):
                    plane |= {f"Position{axis}": [value], f"Position{axis}Unit": ["µm"]}
                side_um = pixel_um and pixel_um * frame.region.binning
                write_ome(tiff, frame.counts, "", side_um, {"Plane": plane})

    def read_frames(self, file: str) -> list[np.ndarray]:
        """Each (C, rows, columns)."""
        try:
            with tifffile.TiffFile(self.path / file) as tiff:
                pages = [page.asarray() for page in tiff.pages]
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {self.path / file} ({error}). Restore it.") from error
        return [np.atleast_3d(page).transpose(2, 0, 1) for page in pages]

    def _check_same(self, manifest: Mapping[str, Any], job: Mapping[str, Any], rig: Rig) -> None:
        """Limits, time-outs and ports may change: they may be why the job stopped."""
        before = self.read_manifest()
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

    def _ends_a_line(self) -> bool:
        with self.log.open("rb") as file:
            file.seek(-1, 2)
            return file.read() == b"\n"


def write_ome(
    tiff: tifffile.TiffWriter, frames: np.ndarray, axes: str, pixel_um: float | None, notes: Event
) -> None:
    """Add (..., C, H, W) frames as one image. `axes` names the leading ones."""
    is_colour = frames.shape[-3] == 3
    sizes = {"PhysicalSizeX": pixel_um, "PhysicalSizeY": pixel_um} if pixel_um else {}
    tiff.write(
        np.moveaxis(frames, -3, -1) if is_colour else frames[..., 0, :, :],
        photometric="rgb" if is_colour else "minisblack",
        metadata={"axes": axes + ("YXS" if is_colour else "YX"), **sizes, **notes},
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
