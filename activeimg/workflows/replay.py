"""`activeimg replay`."""

from pathlib import Path
from typing import Any

import numpy as np

from activeimg.hardware.episode import play_specimen
from activeimg.hardware.frozen_camera import FROZEN
from activeimg.hardware.guard import Light
from activeimg.hardware.live_sensors import LiveSensor, Purpose, live_sensor
from activeimg.hardware.pixels import Box
from activeimg.hardware.protocol import Region
from activeimg.hardware.records import Event, Record
from activeimg.hardware.survey import lit_levels
from activeimg.runs.run import Run, load_run

COMPARED = ("event", "label", "actions")


class _DivergedError(Exception):
    """The policy asked for an exposure that the record does not hold."""


class _EndedError(_DivergedError):
    """It asked for one after the last."""


def replay(
    run: str | Path | Run, record: str | Path, *, allow_import: bool = False
) -> dict[str, Any]:
    """Give a record's raw frames to its run again, with no instrument.

    Returns `n`, the specimens replayed, and `different`, the names of any for which the run now
    asks for another exposure or gives another answer.
    """
    run, stored = load_run(run, allow_import=allow_import), Record(record)
    stored.check_acquired_by(run)
    manifest = stored.read_manifest()
    sensor, count, different = live_sensor(run, stored.read_rig()), 0, []
    for events in stored.finished_visits():
        count += 1
        if not _agrees(run, sensor, stored, events, manifest["early_stop"]):
            different.append(events[0]["name"])
    return {"n": count, "different": different}


def _agrees(
    run: Run, sensor: LiveSensor, record: Record, events: list[Event], early_stop: bool
) -> bool:
    visit, requests = events[0], [event for event in events if event["event"] == "frame"]
    exposures = zip(requests, record.read_frames(visit["file"]) if requests else [], strict=False)
    logged, was_refused = events[-1], events[-1]["event"] == "unreadable"
    if logged.get("reason") == FROZEN:  # which is no decision of the run's
        return True

    def expose(light: Light, region: Region, purpose: Purpose) -> np.ndarray:
        request, counts = next(exposures, (None, None))
        asked = {"region": list(region), "levels": lit_levels(light)}
        if request is None or counts is None:
            raise _EndedError
        if any(request[key] != asked[key] for key in asked):
            raise _DivergedError
        return counts

    try:
        box = visit["box"] and Box(*visit["box"])
        result = play_specimen(
            run,
            sensor,
            expose,
            visit["key"],
            box,
            early_stop,
            record.exploring_seed,
        )
    except _DivergedError as error:
        # Earlier releases gave a specimen up at its first bad frame.
        return isinstance(error, _EndedError) and was_refused and "actions" not in logged
    if was_refused:
        return result["event"] == "unreadable"
    return all(result.get(key) == logged.get(key) for key in COMPARED)
