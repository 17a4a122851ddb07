import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from illuminate_emulator import IlluminateEmulator, grid_mm

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import IlluminateConfig
from activeimg.hardware.illuminate import IlluminateArray

serial = pytest.importorskip("serial")

PATIENT_S = 20.0  # never reached, however busy the machine
FIRST = np.array([0, 7, 0, 200] + [0] * 21)
SECOND = np.array([9, 0, 0, 0, 31] + [0] * 20)


@contextmanager
def connected(board=None, **settings):
    with board or IlluminateEmulator() as board:
        patient = {"timeout_s": PATIENT_S, "connect_timeout_s": PATIENT_S}
        config = IlluminateConfig(port=board.port, **patient | settings)
        with closing(IlluminateArray(config)) as array:
            yield board, array
    assert board.damage == []


@contextmanager
def impatient(array):
    """A short time-out for a call that is meant to run into it, and for no other."""
    link, config = array._link, array._link._config
    link._config = config.model_copy(update={"timeout_s": 0.04})
    try:
        yield
    finally:
        link._config = config


def wait_until(condition):
    deadline = time.monotonic() + PATIENT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def sent_by(board, call, *arguments):
    start = len(board.commands)
    call(*arguments)
    return board.commands[start:]


def lit(board):
    return [pattern.tolist() for pattern in board.shown if pattern.any()]


@pytest.mark.parametrize("colours", [1, 3])
def test_any_pattern_sent_is_the_one_emitted(colours):
    level = st.sampled_from([0, 1, 85, 255]) | st.integers(0, 255)
    with connected(IlluminateEmulator(grid_mm(4), colours), line_bytes=16) as (board, array):

        @given(arrays(np.int64, 16 * colours, elements=level), st.booleans())
        def check(levels, darken):
            before = len(board.shown)
            array.light(levels)
            assert np.array_equal(board.output(), levels)
            for output in board.shown[before:]:  # nothing half-built came between
                assert not output.any() or np.array_equal(output, levels)
            if darken:
                array.dark()
                assert not board.output().any()

        check()


def test_connecting_darkens_and_overrides_what_another_program_left():
    board = IlluminateEmulator(colours=3)
    board.preset("sc.200.30.90", "sb.77", "cos.3", "ac.1", "l.-1", "debug.1")
    assert board.output().all()
    with connected(board) as (_, array):
        assert not board.output().any()
        levels = np.concatenate([np.full(25, 100), FIRST, SECOND])
        array.light(levels)
        assert np.array_equal(board.output(), levels)
    assert not board.output().any()
    board.preset("gs.1")
    assert not board.output().any()


def test_positions_are_sines_at_the_distance_in_the_settings():
    dome = [(0, 0, 60), (30, 0, 60), (0, -20, 40)]
    with connected(IlluminateEmulator(dome, colours=3), distance_mm=40.5) as (_, array):
        lighting = array.describe()
    assert (lighting.count, lighting.levels, lighting.colours) == (9, 256, 3)
    across, down = math.sin(math.atan2(30, 40.5)), math.sin(math.atan2(-20, 20.5))
    assert np.allclose(lighting.sines, [(0, 0), (across, 0), (0, down)])
    with connected(IlluminateEmulator(dome, distance_mm=40)) as (_, array):
        assert array.describe().sines[1, 0] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("colour", "mix"),
    [("red", (1, 0, 0)), ("green", (0, 1, 0)), ("blue", (0, 0, 1)), ("white", (1, 1, 1))],
)
def test_one_colour_of_an_rgb_array(colour, mix):
    with connected(IlluminateEmulator(colours=3), colour=colour) as (board, array):
        assert (array.describe().count, array.describe().colours) == (25, 1)
        array.light(FIRST)
        assert np.array_equal(board.output(), np.outer(mix, FIRST).ravel())
        assert len(sent_by(board, array.light, SECOND)) == 3 + 2 * 2


def test_round_trips_are_few():
    with connected() as (board, array):
        assert sent_by(board, array.light, 5 * (FIRST > 0)) == ["x", "ssc.0.5", "l.1.3", "gs.1"]
        assert sent_by(board, array.dark) == ["gs.0"]
        assert sent_by(board, array.light, 5 * (FIRST > 0)) == ["gs.1"]
        assert sent_by(board, array.light, 5 * (SECOND > 0)) == ["gs.0", "x", "l.0.4", "gs.1"]


@pytest.mark.parametrize("line_bytes", [64, 2048])
def test_long_lists_are_split(line_bytes):
    with connected(IlluminateEmulator(grid_mm(39, 1)), line_bytes=line_bytes) as (board, array):
        array.light(np.full(1521, 3))
        assert (board.output() == 3).all()
        assert max(map(len, board.commands)) < line_bytes
        assert len(lit(board)) == 1


def test_bad_patterns_send_nothing():
    bad = [np.full(25, level) for level in (256, -1, 0.5, np.nan, np.inf, "1")]
    with connected() as (board, array):
        before = len(board.commands)
        for levels in [*bad, np.ones(26), np.ones((5, 5))]:
            with pytest.raises(UserError, match=r"whole numbers from 0 to 255|each of 25 lights"):
                array.light(levels)
        array.dark()
        assert board.commands[before:] == ["gs.0"]


@pytest.mark.parametrize("fault", ["drop", "mute", "late", "error", "complain", "restart"])
def test_a_fault_at_any_command_ends_dark_and_the_next_pattern_is_right(fault):
    with connected() as (board, array):
        for step in range(7):  # gs.0, x, two levels with a list each, gs.1
            array.light(FIRST)
            start = len(board.commands)
            board.inject(fault, skip=step)
            with impatient(array), pytest.raises(DeviceError):
                array.light(SECOND)
            # Without being asked to.
            wait_until(lambda n=start + 1: "gs.0" in board.commands[n:] and not any(board.output()))
            board.recover()
            if step % 2:
                array.dark()
            array.light(SECOND)
            assert np.array_equal(board.output(), SECOND)
        assert all(pattern in (FIRST.tolist(), SECOND.tolist()) for pattern in lit(board))


@pytest.mark.parametrize("fault", ["error", "complain"])
def test_the_boards_own_words_reach_the_user(fault):
    with connected() as (board, array):
        board.inject(fault, "l.")
        with pytest.raises(DeviceError, match=r"`l\.1`.*Invalid (argument|channel)"):
            array.light(FIRST)


def test_dark_tries_again_after_a_failure():
    with connected() as (board, array):
        array.light(FIRST)
        board.inject("error", "gs.0")
        array.dark()
        assert not board.output().any()


def test_late_replies_never_confirm_dark():
    with connected() as (board, array):
        array.light(FIRST)
        array.dark()
        board.inject("late", "gs.1")
        board.inject("drop", "gs.0", times=math.inf)
        with impatient(array):
            with pytest.raises(DeviceError):
                array.light(FIRST)
            with pytest.raises(DeviceError, match="did not answer"):
                array.dark()
        wait_until(lambda: board.output().any())
        board.recover()
        array.dark()
        assert not board.output().any()


def test_a_late_brightness_is_not_taken_for_the_resynchronising_echo():
    with connected(IlluminateEmulator(colours=3), colour="white") as (board, array):
        level = array._link._marker + 1
        board.inject("late", "sb.")
        with impatient(array), pytest.raises(DeviceError):
            array.light(np.full(25, level))
        board.recover()
        array.light(FIRST)
        assert board.commands.count(f"sb.{level}") == 1
        assert np.array_equal(board.output(), np.tile(FIRST, 3))


def test_a_hung_board_is_reported_and_goes_dark_when_it_wakes():
    with connected() as (board, array):
        array.light(FIRST)
        board.inject("hang")
        with impatient(array), pytest.raises(DeviceError, match="did not answer"):
            array.dark()
        wait_until(lambda: board.commands[-1] == "gs.0")
        assert board.output().any()
        board.recover()
        wait_until(lambda: not board.output().any())
        array.light(SECOND)
        assert np.array_equal(board.output(), SECOND)


def test_a_write_that_blocks_times_out():
    with connected() as (board, array):
        termios, port = pytest.importorskip("termios"), array._link._port
        port.write_timeout = 0.04
        termios.tcflow(port.fd, termios.TCOOFF)
        with pytest.raises(DeviceError, match="Write timeout"):
            array.light(FIRST)
        termios.tcflow(port.fd, termios.TCOON)
        port.write_timeout = PATIENT_S
        array.dark()
        assert lit(board) == []


def test_an_unplugged_array_cannot_be_confirmed_dark():
    with connected() as (board, array):
        array.light(FIRST)
        board.inject("unplug")
        for call in array.dark, array.close:
            with pytest.raises(DeviceError, match="cannot be reached"):
                call()
        with pytest.raises(DeviceError, match="has been closed"):
            array.light(FIRST)


def test_dark_from_another_thread_overtakes_a_pattern():
    with connected() as (board, array), ThreadPoolExecutor(1) as thread:
        board.inject("mute", "l.3")
        lighting = thread.submit(array.light, FIRST)
        wait_until(lambda: "l.3" in board.commands)
        array.dark()
        with pytest.raises(DeviceError, match="switched off before"):
            lighting.result()
        assert lit(board) == []
        array.light(SECOND)
        assert np.array_equal(board.output(), SECOND)


def test_ctrl_c_while_waiting_for_a_reply_darkens(monkeypatch):
    with connected() as (board, array):
        array.light(FIRST)
        array.dark()

        def interrupt(_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(array._link._port, "read", interrupt)
            array.light(FIRST)
        wait_until(lambda: len(lit(board)) == 2 and not board.output().any())
        array.light(SECOND)
        assert np.array_equal(board.output(), SECOND)


def test_an_old_dialect_is_darkened_and_refused():
    with IlluminateEmulator(version="1.32") as board:
        board.preset("l.2")
        for _ in range(2):  # the port was released
            with pytest.raises(UserError, match=r"firmware 1\.32.*2\.30 or later"):
                IlluminateArray(IlluminateConfig(port=board.port, connect_timeout_s=PATIENT_S))
        assert len(lit(board)) == 1 and not board.output().any()


def test_a_board_that_is_starting_is_greeted_again(monkeypatch):
    monkeypatch.setattr("activeimg.hardware.illuminate.GREETING_S", 0.02)
    with connected(IlluminateEmulator(version="2.30", deaf_lines=3)) as (board, array):
        array.light(FIRST)
        assert np.array_equal(board.output(), FIRST)


def test_mistakes_in_the_settings_name_their_fix(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"Cannot open illuminate\.port"):
        IlluminateArray(IlluminateConfig(port=str(tmp_path / "none")))
    with connected() as (board, _), pytest.raises(UserError, match="other program"):
        IlluminateArray(IlluminateConfig(port=board.port))
    with pytest.raises(UserError, match="one colour only"), connected(colour="red"):
        pass
    silent = IlluminateEmulator(deaf_lines=1000)
    with silent, pytest.raises(DeviceError, match="No illuminate array answered"):
        IlluminateArray(IlluminateConfig(port=silent.port, connect_timeout_s=0.03))
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(UserError, match=r"activeimg\[hardware\]"):
        IlluminateArray(IlluminateConfig(port=str(tmp_path / "none")))


def test_the_emulator_has_the_firmwares_traps():
    board = IlluminateEmulator(colours=3)
    assert board.preset("machine", "sb.256").endswith("SB.0\n-==-\n")
    assert board.preset("pp") == "ERROR[16]: Invalid command.\n"
    assert board.preset("pprops").endswith("}-==-\n")
    assert board.preset("", "l." + "1" * 17_000) == ""
    board.preset("sb.255", "l.010")
    assert board.output().reshape(3, 25)[:, 8].tolist() == [85, 85, 85]
    board.preset("sc.100.50.1", "sb.10", "l")
    assert board.output()[::25].tolist() == [10, 6, 1]
    board.preset("l.-1")
    assert board.output().all() and board.damage == []
    board.preset("l" + ".1" * 299, "l.25", "store")
    assert len(board.damage) == 3
    assert IlluminateEmulator(version="1.32").preset("gs.0").endswith("command.\n-==-\n")


def test_the_emulator_misreads_a_line_that_comes_in_pieces():
    with IlluminateEmulator() as board, serial.Serial(board.port) as port:

        def was_misread():
            port.write(b"l.1")
            time.sleep(0.02)
            port.write(b"2\n")
            port.read_until(b"-==-\n")
            return np.flatnonzero(board.output()).tolist() == [1]

        assert any(was_misread() for _ in range(200))  # a busy emulator may miss the gap
