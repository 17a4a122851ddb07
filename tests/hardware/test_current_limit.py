"""Patterns that would pass an array's current limit, on the emulated 793-LED dome."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from illuminate_emulator import IlluminateEmulator, dome_mm
from instruments import Spy, bench_for, decisions, events, results
from support import bar_images, led_config

import activeimg
from activeimg import DeviceError, UserError
from activeimg.hardware.calibration import Calibration
from activeimg.hardware.driver_settings import IlluminateConfig
from activeimg.hardware.guard import Light, guarded
from activeimg.hardware.illuminate import IlluminateArray
from activeimg.hardware.led_drive import LedDrive
from activeimg.hardware.protocol import Description, Lighting, Region
from activeimg.hardware.scope import load_scope

pytest.importorskip("serial")

DOME = dome_mm()
NA = 0.19
IS_BRIGHT = np.hypot(*DOME[:, :2].T) / 65 < NA
COUNTS_PER_MS, OFFSET = 200, 100
WHOLE = Region(0, 0, 8, 8)


class DomeScope:
    """A noiseless camera on an empty field, which collects what the emulated board emits."""

    def __init__(self, board, array):
        self.board, self.array, self.exposed = board, array, []
        self.light, self.dark = array.light, array.dark

    def describe(self):
        return Description((8, 8), 16, self.array.describe())

    def snap(self, region, exposure_ms):
        sent = self.board.output().reshape(3, -1) / 255 * exposure_ms  # ms at the top level
        self.exposed.append(sent)
        counts = min(OFFSET + COUNTS_PER_MS * sent[:, IS_BRIGHT].sum(), 65_535)
        return np.full((region.height, region.width), round(counts), np.uint16)

    def close(self):
        pass


@contextmanager
def dome(colour="green", *earlier_commands, **board_settings):
    with IlluminateEmulator(DOME, 3, 65, **board_settings) as board:
        board.preset(*earlier_commands)
        patient = {"timeout_s": 20, "connect_timeout_s": 20, "line_bytes": 1000}
        config = IlluminateConfig(port=board.port, colour=colour, **patient)
        with closing(IlluminateArray(config)) as array:
            yield DomeScope(board, array)
    assert board.damage == []
    assert not any(line.startswith(("mc.", "mce.")) for line in board.commands)


def test_the_emulator_keeps_its_output_when_a_pattern_is_over_the_limit():
    board = IlluminateEmulator(DOME, 3, max_amps=8)
    board.preset("machine", "ac.0", "sc.green", "sb.255")
    for first in (0, 200):
        assert "ERROR" not in board.preset(".".join(["l", *map(str, range(first, first + 200))]))
    assert board.preset("l.400").startswith("ERROR: Current output (8.02) exceeds")
    assert np.count_nonzero(board.output()) == 400


@pytest.mark.parametrize(
    ("colour", "amps", "earlier", "full_lights"),
    [
        ("green", 10, [], 500),
        ("all", 8, [], 400),
        ("white", 9, [], 150),
        ("red", 10, ["mc.2"], 100),
        ("red", 10, ["mce.0"], 500),
        ("red", 0, ["mce.0"], 400),
    ],
)
def test_the_driver_shows_all_that_the_boards_limit_allows(colour, amps, earlier, full_lights):
    with dome(colour, *earlier, max_amps=amps) as scope:
        levels = 255 * (np.arange(scope.describe().lighting.count) < full_lights)
        scope.light(levels)
        assert scope.board.output().sum() == levels.sum() * (3 if colour == "white" else 1)
        levels[-1] = 1
        with pytest.raises(UserError, match="current limit"):
            scope.light(levels)


def test_the_dome_is_calibrated_and_checked(tmp_path):
    leds = {"layout": "table", "positions_mm": DOME.tolist(), "wavelengths_nm": 525}
    config = led_config().changed(leds=led_config(leds=leds).leds.model_dump())
    with dome() as scope:
        found = activeimg.calibrate(config, scope={}, instrument=scope, out=tmp_path / "dome.npz")
        checked = activeimg.check(scope={"leds": {"lamp": list(range(793))}}, instrument=scope)
    assert found["bright_field"] == np.flatnonzero(IS_BRIGHT).tolist()
    rates = Calibration.read(tmp_path / "dome.npz").counts_per_ms
    assert rates == pytest.approx(COUNTS_PER_MS, rel=0.01)
    assert "signal follows the level" in checked["passed"]


@pytest.mark.parametrize("colour", ["green", "white", "all"])
def test_a_dark_field_pattern_sends_each_led_its_share_of_the_dose(colour):
    with dome(colour) as scope, guarded(lambda: scope, load_scope({})) as guard:
        count = guard.description.lighting.count
        weights = np.resize(~IS_BRIGHT, count) / np.resize(~IS_BRIGHT, count).sum()
        drive = LedDrive(guard.description.lighting, np.arange(count), np.full(count, 2.0))
        guard.expose(drive.light(weights, dose=3000), WHOLE)
        guard.expose(Light(255 * (weights > 0), 1500 * weights.max()), WHOLE)
    for sent in scope.exposed:
        assert 2 * (sent.ravel() if colour == "all" else sent[1]) == pytest.approx(3000 * weights)


@pytest.mark.parametrize("limits", [{"exposure_ms": [0, 150]}, {"light_ms": 150}], ids=str)
def test_light_limits_hold_for_the_lengthened_exposure(limits):
    with dome() as scope, guarded(lambda: scope, load_scope({"limits": limits})) as guard:
        with pytest.raises(UserError, match=rf"159\.[34].*limits\.{next(iter(limits))}"):
            guard.expose(Light(np.full(793, 255), 100), WHOLE)
        assert not np.any(scope.board.shown)


@given(st.integers(0, 2**16), st.sampled_from([793, 2379, 4587]), st.sampled_from([0, 0.3]))
def test_any_pattern_keeps_its_dose_and_its_shares(seed, count, unevenness):
    random = np.random.default_rng(seed)
    steps = random.integers(random.integers(15), 16, count)
    weights, rates = steps / steps.sum(), 1 + unevenness * random.uniform(-1, 1, count)
    lighting = Lighting(count, 256, max_total_level=400 * 255)

    light = LedDrive(lighting, np.arange(count), rates).light(weights, dose=500)

    sent = light.levels / 255 * rates * light.exposure_ms
    assert light.levels.sum() <= lighting.max_total_level
    assert sent.sum() == pytest.approx(500)
    assert np.abs(sent / 500 - weights).sum() / 2 < (0.008 if unevenness else 0.0011)


def test_a_limit_that_would_distort_a_pattern_is_refused():
    drive = LedDrive(Lighting(100, 256, max_total_level=60), np.arange(100), np.ones(100))
    with pytest.raises(UserError, match="cannot be dimmed"):
        drive.light(np.full(100, 0.01), dose=1)


def test_acquire_and_collect_work_as_without_a_limit(led_run, tmp_path):
    def job(name, limit):
        instrument, arguments = bench_for(led_run, bar_images(6, seed=1)[0])
        lighting = replace(instrument.describe().lighting, max_total_level=limit)
        return {
            "instrument": Spy(instrument, lighting=lighting),
            "out": tmp_path / name,
            **arguments,
        }

    free, limited = tmp_path / "free", tmp_path / "limited"
    activeimg.acquire(led_run, early_stop=False, **job("free", None))
    activeimg.acquire(led_run, early_stop=False, **job("limited", 200))
    assert decisions(results(limited)) == decisions(results(free))
    assert activeimg.replay(led_run, limited) == {"n": 6, "different": []}
    for before, after in zip(events(free, "frame"), events(limited, "frame"), strict=True):
        assert sum(after["levels"].values()) <= 200 < sum(before["levels"].values() or [255])
        assert after["frame_dose"] == pytest.approx(before["frame_dose"])
    for limit in (None, 200):
        assert activeimg.collect(led_run, dose=100, **job(str(limit), limit))["unreadable"] == 0
    before, after = (events(tmp_path / name, "frame") for name in ("None", "200"))
    assert {max(x["levels"].values()) for x in after if x["levels"]} == {200}
    assert [x["frame_dose"] for x in after] == pytest.approx([x["frame_dose"] for x in before])


def test_a_lamp_that_had_to_be_dimmed_replays(marked_run, marked_folder, tmp_path):
    instrument, arguments = bench_for(marked_run, marked_folder / "red")
    lighting = Lighting(1, 256, max_total_level=200)
    spy = Spy(instrument, lighting=lighting)
    count = activeimg.acquire(marked_run, instrument=spy, out=tmp_path, **arguments)["n"]
    assert {sum(x["levels"].values()) for x in events(tmp_path, "frame")} == {0, 200}
    assert activeimg.replay(marked_run, tmp_path) == {"n": count, "different": []}


def test_the_search_for_an_exposure_allows_for_dimming():
    lamp = {"leds": {"lamp": np.flatnonzero(~IS_BRIGHT).tolist()}}
    with dome() as scope, pytest.raises(DeviceError, match="no frame brighter"):
        activeimg.check(scope=lamp, instrument=scope)
