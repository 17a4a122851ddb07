"""Exits that are not the job's own: a user's code that ends the process, and a closing console."""

import asyncio
import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from instruments import Spy, bench_for, events, results
from support import bar_images

import activeimg
from activeimg import DeviceError, UserError
from activeimg.cli.main import main
from activeimg.hardware.guard import Light, guarded
from activeimg.hardware.protocol import Region

BARS = bar_images(2)[0]
EXITS = [SystemExit(0), SystemExit(), GeneratorExit(), asyncio.CancelledError(), BrokenPipeError()]
PATIENT_S = 20.0  # never reached, however busy the machine
CLOSE, LOGOFF, SHUTDOWN = 2, 5, 6


def job(run, out, fault=lambda *_: None, **options):
    instrument, arguments = bench_for(run, BARS)
    spy = Spy(instrument, fault)
    return spy, lambda: activeimg.acquire(run, out=out, instrument=spy, **arguments | options)


@pytest.mark.parametrize("error", EXITS, ids=repr)
@pytest.mark.parametrize("call", ["move", "light", "snap", "dark"])
def test_a_drivers_exit_is_a_failure_that_leaves_darkness_and_resumes(
    led_run, tmp_path, call, error
):
    errors = [error]

    def fault(name, number, when):
        if (name, when, spy.calls.count("move")) == (call, "after", 2) and errors:
            raise errors.pop()

    spy, acquire = job(led_run, tmp_path, fault)
    with ThreadPoolExecutor(1) as thread, pytest.raises(DeviceError, match=type(error).__name__):
        thread.submit(acquire).result() if call == "snap" else acquire()
    assert not spy.is_lit
    assert job(led_run, tmp_path, resume=True)[1]()["n"] == len(results(tmp_path)) == 2


@pytest.mark.parametrize("error", EXITS, ids=repr)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_so_is_a_detectors(led_run, tmp_path, error, is_lazy):
    def boxes(frame):
        yield 0, 0, *frame.shape
        if not errors.pop():
            raise error

    errors, detector = [True, False, True], boxes if is_lazy else lambda frame: list(boxes(frame))
    spy, acquire = job(led_run, tmp_path, detector=detector)
    with pytest.raises(UserError, match=f"detector failed.*{type(error).__name__}"):
        acquire()
    assert not spy.is_lit
    assert job(led_run, tmp_path, detector=detector, resume=True)[1]()["n"] == 2


@pytest.mark.parametrize(
    ("source", "status"), [("sys.exit(0)", 2), ("def connect():\n    sys.exit(0)", 3)]
)
def test_a_driver_that_exits_as_it_is_read_or_opened_fails_the_command(tmp_path, source, status):
    (tmp_path / "mine.py").write_text(f"import sys\n{source}", encoding="utf-8")
    (tmp_path / "scope.yaml").write_text("instrument: mine.py:connect", encoding="utf-8")
    assert main(["check", "--scope", str(tmp_path / "scope.yaml")]) == status


@pytest.fixture
def handlers(monkeypatch):
    """The console's handlers, as the C functions that kernel32 would hold."""
    added = []

    def set_handler(handler, add):
        added.append(handler) if add else added.remove(handler)
        return 1

    kernel32 = SimpleNamespace(SetConsoleCtrlHandler=set_handler)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    monkeypatch.setattr("activeimg.hardware.console.GRACE_S", PATIENT_S)
    return added


@pytest.mark.parametrize(
    ("event", "call"),
    [(CLOSE, "snap"), (LOGOFF, "snap"), (SHUTDOWN, "snap"), (CLOSE, "light"), (CLOSE, "move")],
)
def test_a_closing_console_waits_for_darkness_and_the_record(
    led_run, tmp_path, handlers, event, call
):
    went_dark, at_death = threading.Event(), []

    def windows():
        handlers[0](event)
        at_death.append((spy.is_lit, len(events(tmp_path, "end")), len(events(tmp_path, "answer"))))

    def fault(name, number, when):
        if (name, when, spy.calls.count("move")) == (call, "before", 2):
            closing.start()
            assert went_dark.wait(PATIENT_S)  # while this call is still under way
        elif (name, when) == ("dark", "after") and closing.ident:
            went_dark.set()

    closing = threading.Thread(target=windows)
    spy, acquire = job(led_run, tmp_path, fault)
    with pytest.raises(SystemExit, match="143"):
        acquire()
    closing.join()

    assert at_death == [(False, 1, 1)]
    assert handlers == []
    assert job(led_run, tmp_path, resume=True)[1]()["n"] == 2
    assert activeimg.replay(led_run, tmp_path) == {"n": 2, "different": []}


def test_no_light_follows_a_closing_console_and_ctrl_c_is_left_to_python(
    led_run, handlers, monkeypatch
):
    monkeypatch.setattr("activeimg.hardware.console.GRACE_S", 0)
    instrument, arguments = bench_for(led_run, BARS)
    spy, light = Spy(instrument), Light(instrument.levels.astype(int) + 1, 1.0)
    with guarded(lambda: spy, arguments["scope"]) as guard:
        assert not handlers[0](0) and not handlers[0](1)
        guard.expose(light, Region(0, 0, 4, 4))
        handlers[0](CLOSE)
        with pytest.raises(SystemExit, match="143"):
            guard.expose(light, Region(0, 0, 4, 4))
    assert spy.calls.count("light") == 1
