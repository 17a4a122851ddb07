import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from instruments import Spy, bench_for, events, results
from support import bar_images

import activeimg
from activeimg import DeviceError, LightMayBeOnError, Site, UserError

BARS = bar_images(2)[0]
# The calls are dark and describe, then a move to each site, and three for each frame.
CHECKED_LEDS, PROBE_FRAMES = 9, 8
PROBE_MOVE = 2 + 3 * CHECKED_LEDS
FIRST_LOOK = PROBE_MOVE + 1 + 3 * PROBE_FRAMES
# Opening, the first frame of each check of the instrument, and the specimens
STEPS = [*range(5), *range(PROBE_MOVE, PROBE_MOVE + 4), *range(FIRST_LOOK, FIRST_LOOK + 11)]
TIMEOUT_S = 0.25


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    """A suite that runs in the background inherits ignored signals, which stay ignored."""
    numbers = signal.SIGINT, signal.SIGTSTP
    before = [signal.signal(number, signal.default_int_handler) for number in numbers]
    yield
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


def run_with(run, out, fault, scope=None, **options):
    instrument, arguments = bench_for(run, BARS, scope)
    spy = Spy(instrument, fault)
    return spy, lambda: activeimg.acquire(
        run, out=out, instrument=spy, early_stop=False, **arguments | options
    )


def frames_on_disk(out):
    pages = []
    visits = events(out, "visit") if (out / "log.jsonl").exists() else []
    for file in filter(Path.exists, dict.fromkeys(out / visit["file"] for visit in visits)):
        with tifffile.TiffFile(file) as tiff:
            pages += [page.asarray() for page in tiff.pages]
    return pages


def signal_main(number):
    signal.pthread_kill(threading.main_thread().ident, number)
    time.sleep(0.02)


def fail():
    raise OSError("unplugged")


FAULTS = {
    "exception": (fail, DeviceError),
    "ctrl-c": (lambda: signal_main(signal.SIGINT), KeyboardInterrupt),
    "sigterm": (lambda: signal_main(signal.SIGTERM), SystemExit),
}


def test_the_light_is_off_between_exposures(led_run, tmp_path):
    spy, acquire = run_with(led_run, tmp_path, lambda *_: None)
    acquire()
    specimens = (
        "((move )?(light snap dark ){3,4}(snap dark )?){2}"  # a dark frame checks the camera
    )
    checks = f"{'light snap dark ' * CHECKED_LEDS}move {'light snap dark ' * PROBE_FRAMES}"
    calls = f"dark describe {checks}{specimens}dark close"
    assert re.fullmatch(calls, " ".join(spy.calls))


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("step", STEPS)
def test_any_fault_at_any_call_leaves_darkness_and_every_frame(led_run, tmp_path, kind, step):
    act, expected = FAULTS[kind]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    def fault(name, number, when):
        # A light is at its worst just after it came on, and darkness just before it came.
        if number == step and when == ("after" if name == "light" else "before"):
            act()

    spy, acquire = run_with(led_run, tmp_path, fault)
    with pytest.raises(expected):
        acquire()

    assert not spy.is_lit
    assert set(spy.calls[step + 1 :]) <= {"dark", "close"}
    assert np.array_equal(frames_on_disk(tmp_path), spy.frames)
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    run_with(led_run, tmp_path, lambda *_: None, resume=True)[1]()
    assert [row["file"] for row in results(tmp_path)] == ["0", "1"]
    assert activeimg.replay(led_run, tmp_path) == {"n": 2, "different": []}


@pytest.mark.parametrize("step", STEPS[:12])
def test_a_call_that_hangs_times_out_and_the_light_ends_off(led_run, tmp_path, step):
    released = threading.Event()

    def fault(name, number, when):
        if (number, when) == (step, "before"):
            released.wait(30)

    timing = {"timeout_s": TIMEOUT_S, "slow_timeout_s": TIMEOUT_S}
    spy, acquire = run_with(led_run, tmp_path, fault, {"timing": timing})
    with pytest.raises(DeviceError) as raised:
        acquire()

    # A `light` that is still on its way cannot be vouched for.
    assert isinstance(raised.value, LightMayBeOnError) == (spy.calls[step] == "light")
    assert not spy.is_lit
    assert np.array_equal(frames_on_disk(tmp_path), spy.frames)
    before = len(spy.calls)
    released.set()
    deadline = time.monotonic() + 10
    while (len(spy.calls) == before or spy.is_lit) and time.monotonic() < deadline:
        time.sleep(0.005)
    assert (spy.calls[-1], spy.is_lit) == ("dark", False)


OWN_SCOPE = """
import os, signal, sys, time
from pathlib import Path
import numpy as np
from activeimg.hardware.protocol import Description

STATE, MODE = Path(__file__).with_suffix(".state"), os.environ["MODE"]

class Scope:
    snaps = 0
    def describe(self):
        return Description(frame=(20, 30), bit_depth=8, channels=3)
    def light(self, levels):
        STATE.write_text("on")
    def dark(self):
        if MODE == "stuck" and self.snaps:
            raise OSError("the shutter is stuck")
        STATE.write_text("off")
    def snap(self, region, exposure_ms):
        self.snaps += 1
        if MODE == "terminated" and self.snaps == 2:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)
        return np.full((region.height, region.width, 3), 20, np.uint8)
    def close(self):
        pass
"""


@pytest.mark.parametrize(
    ("mode", "status", "light", "frames"), [("terminated", 143, "off", 2), ("stuck", 3, "on", 1)]
)
def test_the_command_exits_non_zero_and_says_if_the_light_may_be_on(
    marked_run, tmp_path, monkeypatch, mode, status, light, frames
):
    (tmp_path / "mine.py").write_text(OWN_SCOPE, encoding="utf-8")
    (tmp_path / "scope.yaml").write_text(
        yaml.dump({"instrument": "mine.py:Scope"}), encoding="utf-8"
    )
    monkeypatch.setenv("MODE", mode)
    options = ["--scope", tmp_path / "scope.yaml", "--out", tmp_path / "out", "--no-early-stop"]
    command = [sys.executable, "-m", "activeimg", "acquire", marked_run.folder.path, *options]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert ("LIGHT MAY BE ON" in done.stderr) == (light == "on")
    assert (tmp_path / "mine.state").read_text(encoding="utf-8") == light
    assert len(frames_on_disk(tmp_path / "out")) == frames
    assert events(tmp_path / "out", "end")[0]["reason"] != "finished"


@pytest.mark.parametrize(
    ("scope", "options", "message"),
    [
        ({"limits": {"x_um": [0, 1500]}}, {}, "1 has x = 2000 µm, outside"),
        ({}, {"positions": [Site("lost", (float("nan"), 0))]}, "lost has x = nan"),
        ({"limits": {"dose": 59}}, {}, "at least 60 photons"),
        ({"limits": {"dose": 70}, "camera": {"discard_frames": 1}}, {}, "at least 120 photons"),
        ({"limits": {"exposure_ms": [0, 5]}}, {}, "needs 10 ms"),
    ],
)
def test_limits_are_enforced_before_anything_moves_or_lights(
    led_run, tmp_path, scope, options, message
):
    spy, acquire = run_with(led_run, tmp_path / "out", lambda *_: None, scope, **options)
    with pytest.raises(UserError, match=message):
        acquire()
    assert not {"light", "move"} & set(spy.calls)
    assert not (tmp_path / "out").exists()


def test_the_stage_needs_limits(led_run, tmp_path):
    instrument, arguments = bench_for(led_run, BARS)
    scope = arguments["scope"].changed(limits={"y_um": None})
    with pytest.raises(UserError, match=r"limits\.y_um"):
        activeimg.acquire(
            led_run, out=tmp_path, instrument=instrument, **arguments | {"scope": scope}
        )


def test_light_adds_up_at_one_position_across_specimens_and_resumes(led_run, tmp_path):
    def acquire(**options):
        sites = [Site(name, (1000.0, 0.0)) for name in "ab"]
        limited = {"scope": "virtual", "data": BARS, "overrides": {"limits.dose": 100}}
        return activeimg.acquire(
            led_run, out=tmp_path, positions=sites, early_stop=False, **limited, **options
        )

    for resume in (False, True):
        with pytest.raises(UserError, match=r"120, past limits\.dose of 100"):
            acquire(resume=resume)
        there = events(tmp_path, "frame")[CHECKED_LEDS:]
        assert sum(frame["dose"] for frame in there) == pytest.approx(100)


def test_light_that_gave_no_frame_still_counts_after_a_resume(led_run, tmp_path):
    def fail_each_snap(name, number, when):
        if name == "snap":
            time.sleep(0.25)
            fail()

    scope = {"limits": {"light_ms": 200}}
    with pytest.raises(DeviceError):
        run_with(led_run, tmp_path, fail_each_snap, scope)[1]()
    spy, acquire = run_with(led_run, tmp_path, fail_each_snap, scope, resume=True)
    with pytest.raises(UserError, match=r"limits\.light_ms"):
        acquire()
    assert "light" not in spy.calls


def test_ctrl_z_suspends_only_in_the_dark(led_run, tmp_path, monkeypatch):
    suspended_while_lit = []
    monkeypatch.setattr(signal, "raise_signal", lambda _: suspended_while_lit.append(spy.is_lit))

    def press(name, number, when):
        if (name, when, len(spy.frames)) == ("snap", "before", 1):
            signal_main(signal.SIGTSTP)

    spy, acquire = run_with(led_run, tmp_path, press)
    assert acquire()["n"] == 2
    assert suspended_while_lit == [False]


def test_a_device_that_fails_to_open_may_have_left_the_light_on(tmp_path):
    (tmp_path / "board.py").write_text("def connect():\n    raise OSError('no')", encoding="utf-8")
    (tmp_path / "mine.py").write_text("from board import connect", encoding="utf-8")
    with pytest.raises(LightMayBeOnError, match="opening failed"):
        activeimg.check(scope={"instrument": f"{tmp_path / 'mine.py'}:connect"})
