"""`activeimg acquire`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from activeimg.episodes.loop import Decision
from activeimg.hardware.episode import play_specimen
from activeimg.hardware.guard import Light
from activeimg.hardware.live_sensors import Expose, LiveLeds, LiveSensor, live_sensor
from activeimg.hardware.opening import Positions, opened, read_places
from activeimg.hardware.probing import Specimen, checked_on_specimens
from activeimg.hardware.protocol import Instrument
from activeimg.hardware.records import Event, Record
from activeimg.hardware.rig import Rig
from activeimg.hardware.scope import Scope, load_scope
from activeimg.hardware.sites import Detector
from activeimg.hardware.survey import Survey, Visit, totals
from activeimg.hardware.tolerance import check_instrument
from activeimg.reporting.live import LiveView, live_view
from activeimg.reporting.results import ResultTables
from activeimg.runs.inputs import Given
from activeimg.runs.run import Run, load_run

log = logging.getLogger(__name__)


def acquire(
    run: str | Path | Run,
    *,
    scope: Scope,
    out: str | Path,
    data: Given | None = None,
    positions: Positions | None = None,
    detector: str | Detector | None = None,
    instrument: Instrument | None = None,
    limit: int | None = None,
    early_stop: bool = True,
    explore: bool = False,
    split: str = "test",
    live: bool = False,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    allow_import: bool = False,
) -> dict[str, Any]:
    """Drive an instrument with a trained policy, and write its records and `results.csv`.

    Args:
        scope: `virtual`, a scope file, or its settings.
        data: The virtual scope's specimens. None is a split of the run's own data.
        positions: A table of stage positions or boxes. None is the field now in view.
        detector: Finds the specimens in one frame of each position, as `file.py:name` or itself.
        instrument: One that is already open, in place of the scope's devices. It is closed after.
        limit: Visit only so many positions.
        explore: Sample each action and spend the whole budget, for a record to learn from.
        split: That of the run's data which a virtual scope holds.
        live: Show each frame, pattern and belief on standard error.
        resume: Continue the record in `out`.
        overrides: The scope's settings by dotted key, such as `{"virtual.noise": False}`.

    Returns the totals of the whole record.
    """
    record, settings = Record(out), load_scope(scope, overrides)
    sites, detector = read_places(positions, detector, limit)
    run, early_stop = load_run(run, allow_import=allow_import), early_stop and not explore
    with record.claimed(resume), opened(settings, run, instrument, data, split=split) as in_use:
        guard = in_use.guard
        rig = Rig.of(guard.description, guard.scope)
        sensor = live_sensor(run, rig)
        survey = Survey(guard, record, sites or in_use.own_sites, detector)
        survey.check_boxes(sensor.pixels, sensor.finding_light)
        job = {"command": "acquire", "run": run.identity(), "early_stop": early_stop}
        job |= {"explore": True} if explore else {}
        record.begin(job | survey.fingerprint, rig)
        results = ResultTables(record)
        view = (
            live_view(run, sensor, slowly=settings.virtual is not None) if live else nullcontext()
        )

        @cache  # once, before the first light, and not at all if nothing is left to do
        def check() -> None:
            if isinstance(sensor, LiveLeds):
                check_instrument(sensor.task, sensor.rig, survey)

        def finding_light() -> Light:
            check()
            return sensor.finding_light()

        def after_check(specimen: Specimen) -> Specimen:
            check()
            return specimen

        with record.writing(), results.kept_current(), view as shown:
            specimens = map(after_check, survey.remaining(finding_light, limit))
            for key, site in _probed(run, sensor, survey, specimens):
                with survey.visit(key, site) as visit:
                    result = _play(run, sensor, visit, early_stop, shown)
                results.add(result)
    return totals(record)


def _probed(
    run: Run, sensor: LiveSensor, survey: Survey, specimens: Iterator[Specimen]
) -> Iterator[Specimen]:
    if not (isinstance(sensor, LiveLeds) and run.probe_ranges):
        return specimens
    return checked_on_specimens(sensor.task, run.probe_ranges, sensor.rig, survey, specimens)


def _play(
    run: Run,
    sensor: LiveSensor,
    visit: Visit,
    early_stop: bool,
    view: LiveView | None,
) -> Event:
    def watch(decision: Decision) -> None:
        elapsed_ms = visit.ms_since_frame()
        visit.note_later("decision", lambda: _describe(run, decision) | {"decision_ms": elapsed_ms})
        if view is not None and decision.belief is not None:
            view.show_belief(decision.belief.probabilities[0].tolist())

    if view is not None:
        view.begin(visit.site.name)
        visit.on_frame = view.show_frame

    def play(expose: Expose) -> Event:
        place, seed = (visit.key, visit.site.box), visit.record.exploring_seed
        return play_specimen(run, sensor, expose, *place, early_stop, seed, watch)

    result = visit.watched(play)
    result = {"file": visit.site.name, "acquisitions": len(visit.frames), **result}
    visit.note(**result)
    if view is not None:
        view.end(result)
    if result["event"] == "unreadable":
        log.warning("%s is unreadable: %s.", visit.site.name, result["reason"])
    return result


def _describe(run: Run, decision: Decision) -> Event:
    stop, choice = bool(decision.stop), decision.choice.numpy()[0]
    belief, spread = decision.belief, decision.distribution.parameters[0].tolist()
    return {
        "class_probabilities": None if belief is None else belief.probabilities[0].tolist(),
        "stop": stop,
        "action": None if stop else run.task.action_name(choice),
        "choice": None if stop else choice.tolist(),
        "action_probabilities": None if stop or choice.ndim else spread,
    }
