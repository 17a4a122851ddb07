"""Going from specimen to specimen, and recording every exposure on the way."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.frozen_camera import FROZEN, CameraWatch, final_results
from activeimg.hardware.guard import Exposure, Guard, Light, Spent, check_exposure
from activeimg.hardware.live_sensors import Expose, Purpose
from activeimg.hardware.pixels import Box, Pixels
from activeimg.hardware.protocol import Region
from activeimg.hardware.records import Event, Record
from activeimg.hardware.sites import Detector, Site, detect


class Visit:
    """The exposures of one specimen, or of one search of a field.

    Attributes:
        key: The site's number, and the box's within it if a detector found it.
        on_frame: Is told of each exposure, once the light is off.
    """

    def __init__(
        self, guard: Guard, record: Record, key: str, site: Site, camera: CameraWatch
    ) -> None:
        self.guard, self.record, self.key, self.site = guard, record, key, site
        self._camera = camera
        self.frames: list[Exposure] = []
        self.on_frame: Callable[[Exposure], None] | None = None
        self._events: list[tuple[str, Callable[[], Event]]] = []
        self._frame_time: float | None = None

    def expose(self, light: Light, region: Region, purpose: Purpose) -> np.ndarray:
        def keep(spent: Spent, frame: Exposure | None) -> None:
            if frame is None:
                self.note("failed", **asdict(spent))
                return
            self.frames.append(frame)
            self.note(
                "frame",
                purpose=purpose,
                region=list(region),
                levels=lit_levels(frame.light),
                exposure_ms=frame.light.exposure_ms,
                frame_dose=light.exposure_ms * light.photons_per_ms,
                **asdict(spent),
                call_ms=frame.call_ms,
            )
            self.flush()

        frame = self.guard.expose(light, region, keep)
        if self.on_frame is not None:
            self.on_frame(frame)
        self._frame_time = time.perf_counter()
        return frame.counts

    def watched(self, work: Callable[[Expose], Event]) -> Event:
        """The result of `work` with these exposures, unless the camera has frozen."""
        return self._camera.watch(self.key, self.expose, work)

    def ms_since_frame(self) -> float | None:
        return self._frame_time and 1000 * (time.perf_counter() - self._frame_time)

    def note(self, event: str, **facts: Any) -> None:
        """Log with the next frame, so that writing never delays an action."""
        self.note_later(event, lambda: facts)

    def note_later(self, event: str, facts: Callable[[], Event]) -> None:
        self._events.append((event, facts))

    def flush(self) -> None:
        events, self._events = self._events, []
        self.record.write(*({"event": name, "key": self.key, **facts()} for name, facts in events))


class Survey:
    """The sites of a job, less those that its record has finished."""

    def __init__(
        self, guard: Guard, record: Record, sites: Sequence[Site], detector: Detector | None
    ) -> None:
        self.guard, self.record, self.sites, self.detector = guard, record, sites, detector
        self._camera = CameraWatch()
        for site in sites:
            if site.position is not None:
                guard.check_position(site.position, site.name)

    def check_boxes(self, pixels: Pixels, finding_light: Callable[[], Light]) -> None:
        """Refuse now what would otherwise stop the job after the light has been on."""
        boxed = [site for site in self.sites if site.box is not None]
        for site in boxed:
            if self.detector is not None:
                raise UserError("Boxes were given, and a detector too. Give only one.")
            if site.box and not pixels.holds(site.box):
                raise UserError(f"The box of {site.name} is not within the camera's frame.")
        if self.detector is not None:
            check_exposure(finding_light().exposure_ms, self.guard.scope)
        elif len(boxed) < len(self.sites):
            pixels.field()

    @property
    def fingerprint(self) -> dict[str, Any]:
        """What must not change when a job is resumed."""
        digest = hashlib.sha256()
        for site in self.sites:
            digest.update(ascii(site[:3]).encode())
        return {"list_of_specimens": digest.hexdigest(), "detector": self.detector is not None}

    def remaining(
        self, finding_light: Callable[[], Light], limit: int | None
    ) -> Iterator[tuple[str, Site]]:
        finished, found = self._read_progress()
        for number, site in enumerate(self.sites[:limit]):
            key = f"{number:06}"
            specimens = [(key, site)]
            if self.detector is not None:
                boxes = found[key] if key in found else self._search(key, site, finding_light())
                specimens = [
                    (f"{key}-{n:04}", site._replace(name=f"{site.name}#{n}", box=Box(*box)))
                    for n, box in enumerate(boxes)
                ]
            yield from (specimen for specimen in specimens if specimen[0] not in finished)

    @contextmanager
    def visit(self, key: str, site: Site) -> Iterator[Visit]:
        """Go to a site. Its frames are written however the block ends."""
        guard, visit = self.guard, Visit(self.guard, self.record, key, site, self._camera)
        file, move_ms = self.record.new_frames_file(key), guard.move(site.position)
        place = {"position": site.position, "box": site.box, "label": site.label}
        visit.note("visit", name=site.name, **place, file=file, move_ms=move_ms)
        try:
            yield visit
        finally:
            with guard.interruptions.held():
                if visit.frames:
                    pixel_um = guard.description.pixel_um
                    digest = self.record.write_frames(file, visit.frames, site.position, pixel_um)
                    self.record.write({"event": "saved", "key": key, "sha256": digest})
                visit.flush()  # last, so that a specimen counts as finished only with its frames
                if not guard.scope.virtual:  # whose specimens are quicker than a sync
                    self.record.sync()

    def _search(self, key: str, site: Site, light: Light) -> list[Box]:
        assert self.detector is not None
        with self.visit(key, site) as visit:
            whole = Region(0, 0, *self.guard.description.frame)
            seen = visit.watched(lambda expose: {"counts": expose(light, whole, "find")})
            if "counts" not in seen:
                raise DeviceError(
                    f"No specimens can be found at {site.name}: {FROZEN}. Restart it, and repeat "
                    "the command with --resume."
                )
            boxes = detect(self.detector, seen["counts"])
            visit.note("found", boxes=boxes)
        return boxes

    def _read_progress(self) -> tuple[set[str], dict[str, list[Any]]]:
        """The finished specimens and the boxes found. Light already sent counts against limits."""
        results, found, position = final_results(self.record.events()), {}, None
        for event in self.record.events():
            match event["event"]:
                case "visit":
                    position = event["position"] and tuple(event["position"])
                case "frame" | "failed":
                    self.guard.spent[position].add(Spent(event["light_ms"], event["dose"]))
                case "found":
                    found[event["key"]] = event["boxes"]
        return {key for key, x in results.items() if x.get("reason") != FROZEN}, found


def lit_levels(light: Light) -> dict[str, int]:
    """Each lit light's number → its level, as the log holds them."""
    return {str(number): int(light.levels[number]) for number in np.flatnonzero(light.levels)}


def totals(record: Record) -> dict[str, Any]:
    """What a whole record spent, with the exposures that found or checked specimens."""
    counts, spent = dict.fromkeys(("look", "find", "check"), 0), Spent()
    reasons = [x.get("reason") for x in final_results(record.events()).values()]
    for event in record.events():
        if "purpose" in event:
            counts[event["purpose"]] += 1
        if event["event"] in ("frame", "failed"):
            spent.add(Spent(event["light_ms"], event["dose"]))
    return {
        "out": str(record.path),
        "n": len(reasons),
        "unreadable": sum(map(bool, reasons)),
        "frozen": reasons.count(FROZEN),
        "exposures": counts["look"] + counts["find"] + counts["check"],
        "finding_exposures": counts["find"],
        "checking_exposures": counts["check"],
        "light_ms": spent.light_ms,
        "dose": spent.dose or None,
    }
