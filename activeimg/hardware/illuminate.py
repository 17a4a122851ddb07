"""An LED array with the illuminate firmware, version 2.30 or later, over a serial port."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import IlluminateConfig
from activeimg.hardware.function_lights import checked_levels
from activeimg.hardware.protocol import COLOURS_NM, Lighting
from activeimg.optics.geometry import direction_sines

OLDEST_VERSION = 2.30
LEVELS = 256  # whatever bit depth the board reports
MAX_LEDS_PER_LINE = 298  # more overflow the firmware's table of arguments
FULL_CHANNEL_MA = 20  # what the firmware counts against its limit for one colour of one LED
LOWEST_LIMIT_A = 8.0  # of the stock boards
POLL_S = 0.02
GREETING_S = 0.5
COLOUR_MIXES = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "white": (1, 1, 1)}

_REPLY_END = re.compile(rb"-==-\r?\n|ERROR\[\d+\].*\n")
_VERSION = re.compile(rb"^(\d+\.\d+)\r?\n-==-\r?\n", re.MULTILINE)
_LIMIT = re.compile(r"smc\.(\d+\.\d+)")
_POSITION = re.compile(r'"\d+" : \[(-?\d+\.\d+), (-?\d+\.\d+), (-?\d+\.\d+)\]')


class IlluminateArray:
    """Implements `Lights`. The array is dark once this is constructed.

    The firmware has one drive value for all the LEDs of a command, so a pattern is drawn level by
    level behind the closed global shutter (`gs.0`), and then shown at once (`gs.1`).
    """

    def __init__(self, config: IlluminateConfig) -> None:
        self._config = config
        self._link = _Link(config)
        self._port_lock = threading.Lock()
        self._dark_lock = threading.Lock()
        self._is_dark = False
        # What the board is known to hold. None means unknown.
        self._drive: tuple[int, ...] | None = None
        self._drawn: np.ndarray | None = None
        self._is_configured = False
        try:
            self._check_version()
            self.dark()
            self._positions, self._channels = self._read_size()
            self._configure()
            self._lighting = self._read_lighting()
        except BaseException:
            self._link.close()
            raise

    def describe(self) -> Lighting:
        return self._lighting

    def light(self, levels: np.ndarray) -> None:
        """Show (count,) levels from 0 to 255: all red, then all green, then all blue."""
        drives = checked_levels(levels, self._lighting).reshape(-1, self._positions).T
        if self._lighting.colours < self._channels:
            drives = drives * COLOUR_MIXES[self._config.colour]
        with self._holding(self._port_lock):
            try:
                if not (self._is_dark and self._link.is_in_step()):
                    self._shut()
                if not self._is_configured:
                    self._configure()
                if self._drawn is None or not np.array_equal(drives, self._drawn):
                    self._draw(drives)
                self._is_dark = False
                self._link.confirm("gs.1", "GS.1")
            except BaseException:
                self._link.shut_without_waiting()
                raise

    def dark(self) -> None:
        """Safe from any thread. A pattern that another thread is sending is given up."""
        with self._holding(self._dark_lock):
            self._link.give_way.set()
            with self._holding(self._port_lock):
                self._link.give_way.clear()
                try:
                    self._shut()
                except DeviceError:
                    self._shut()  # one lost reply should not leave the light in doubt

    def close(self) -> None:
        if not self._link.is_open:
            return
        try:
            if not self._is_dark:
                self.dark()
            with suppress(DeviceError), self._holding(self._port_lock):
                self._link.confirm("x")  # the next program to open the shutter shows nothing
        finally:
            self._link.close()

    @contextmanager
    def _holding(self, lock: threading.Lock) -> Iterator[None]:
        if not lock.acquire(timeout=5 * self._config.timeout_s):
            raise DeviceError(f"{self._link.name} is still busy with another call.")
        try:
            yield
        finally:
            lock.release()

    def _shut(self) -> None:
        self._is_dark = False
        if not self._link.is_in_step():
            self._is_configured = False  # the board may have restarted
            self._link.resynchronise()
        self._link.confirm("gs.0", "GS.0")
        self._is_dark = True

    def _check_version(self) -> None:
        version = self._link.greet()
        if float(version) < OLDEST_VERSION:
            raise UserError(
                f"{self._link.name} has illuminate firmware {version}, and was told to go dark. "
                f"Update it to {OLDEST_VERSION:.2f} or later, or drive it with FunctionLights."
            )

    def _read_size(self) -> tuple[int, int]:
        """The number of LEDs, and of colour channels in each."""
        reply = self._link.ask("pprops")
        positions = re.search(r'"led_count" : ([1-9]\d*)', reply)
        channels = re.search(r'"color_channel_count" : ([13])\b', reply)
        if not (positions and channels):
            raise DeviceError(f"{self._link.name} did not describe its LEDs. It said {reply!r}.")
        if channels[1] == "1" and self._config.colour != "all":
            raise UserError(
                f"illuminate.colour is {self._config.colour}, but the array has LEDs of one colour "
                "only. Remove the setting."
            )
        return int(positions[1]), int(channels[1])

    def _read_lighting(self) -> Lighting:
        rows = _POSITION.findall(self._link.ask("pledpos", self._config.connect_timeout_s))
        if len(rows) != self._positions:
            raise DeviceError(
                f"{self._link.name} has {self._positions} LEDs, but placed {len(rows)} of them."
            )
        # The board's own NA list would round the distance to whole millimetres.
        positions_mm = np.array(rows, dtype=float)
        if self._config.distance_mm is not None:
            positions_mm[:, 2] += self._config.distance_mm - positions_mm[0, 2]
        sines = direction_sines(positions_mm)
        colours = self._channels if self._config.colour == "all" else 1
        shown = [nm for name, nm in COLOURS_NM.items() if self._config.colour in (name, "all")]
        wavelengths_nm = tuple(shown) if self._channels == 3 and shown else None
        channel_levels = round(1000 * self._read_limit_amps()) * (LEVELS - 1) // FULL_CHANNEL_MA
        most = channel_levels // (3 if self._config.colour == "white" else 1)
        return Lighting(self._positions * colours, LEVELS, colours, sines, wavelengths_nm, most)

    def _read_limit_amps(self) -> float:
        """It protects the power supply, so it holds even where `mce.0` has lifted it."""
        with suppress(DeviceError):  # a custom build need not report one
            if (limit := _LIMIT.fullmatch(self._link.ask("mc"))) and float(limit[1]):
                return float(limit[1])
        return LOWEST_LIMIT_A

    def _configure(self) -> None:
        self._drive = self._drawn = None
        self._link.confirm("ac.0", "AC.0")  # `l` adds to the pattern
        self._link.confirm("cos.0", "COS.0")  # no scaling by angle
        if self._channels == 3:
            self._link.confirm("sc.white", "CO.255.255.255")  # `sb` sets all three, unrounded
        self._is_configured = True

    def _draw(self, drives: np.ndarray) -> None:
        """Load (positions, channels) values. `l` overwrites every channel of an LED."""
        self._drawn = None
        self._link.confirm("x")
        distinct = np.unique(drives[drives.any(axis=1)], axis=0).tolist()
        for drive in sorted(map(tuple, distinct), key=lambda drive: drive != self._drive):
            self._set_drive(drive)
            leds = np.flatnonzero((drives == drive).all(axis=1)).tolist()
            for line in _list_commands(leds, self._config.line_bytes):
                self._link.confirm(line)
        self._drawn = drives

    def _set_drive(self, drive: tuple[int, ...]) -> None:
        """`ssc` sets a channel exactly, whereas a colour balance would be rounded."""
        held = list(self._drive or (-1,) * self._channels)
        commonest = max(drive, key=drive.count)
        changes = sum(old != new for old, new in zip(held, drive, strict=True))
        if self._channels == 3 and (-1 in held or 4 - drive.count(commonest) < changes):
            self._link.confirm(f"sb.{commonest}", f"SB.{commonest}")
            held = [commonest] * 3
        for channel, value in enumerate(drive):
            if held[channel] != value:
                held[channel] = value
                self._link.confirm(f"ssc.{channel}.{value}", ".".join(["CO", *map(str, held)]))
        self._drive = drive


def _list_commands(leds: list[int], line_bytes: int) -> Iterator[str]:
    """`l` commands for one or more LEDs, none longer than `line_bytes` with its newline."""
    line, count = "l", 0
    for led in leds:
        if count == MAX_LEDS_PER_LINE or len(f"{line}.{led}\n") > line_bytes:
            yield line
            line, count = "l", 0
        line, count = f"{line}.{led}", count + 1
    yield line


class _Link:
    """Pairs commands with replies, which carry nothing to say whose they are.

    After any exchange that does not end as expected, no reply is trusted until `resynchronise`.
    """

    def __init__(self, config: IlluminateConfig) -> None:
        try:
            import serial
        except ImportError as error:
            raise UserError(
                'An illuminate array needs pyserial: pip install "activeimg[hardware]"'
            ) from error
        self.name = f"The LED array on {config.port}"
        self.give_way = threading.Event()
        self._config = config
        self._received = bytearray()
        self._last_command = ""
        self._marker = 0
        self._was_answered = False
        try:
            self._port = serial.Serial(
                config.port,
                config.baud,
                timeout=POLL_S,
                write_timeout=config.timeout_s,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot open illuminate.port {config.port}: {error}. Check the name and your "
                "permissions, and close any other program that uses it, Micro-Manager included."
            ) from error

    @property
    def is_open(self) -> bool:
        return self._port.is_open

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def is_in_step(self) -> bool:
        """Whether every command was answered, and nothing else was said."""
        with self._port_errors():
            return self._was_answered and not self._received and not self._port.in_waiting

    def greet(self) -> str:
        """Darken a board of any dialect, read past its banner, and return its version."""
        deadline = time.monotonic() + self._config.connect_timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            self._write("\nx\nversion")  # repeated, as a board that is starting may discard it
            if match := self._read_until(_VERSION, min(left_s, GREETING_S)):
                return match[1].decode()
        raise DeviceError(
            f"No illuminate array answered on {self._config.port} within "
            f"{self._config.connect_timeout_s:g} s. Check illuminate.port and the array's power."
        )

    def resynchronise(self) -> None:
        """Skip all late replies, by reading up to the echo of a number that none of them holds."""
        self._marker = (self._marker + 1) % LEVELS
        if self._last_command == f"sb.{self._marker}":
            self._marker = (self._marker + 1) % LEVELS
        # The first newline ends any part of a line that the board is holding.
        self._write(f"\ngs.0\nmachine\ndebug.0\nsb.{self._marker}")
        echo = re.compile(rb"SB\.%d\r?\n-==-\r?\n" % self._marker)
        if not self._read_until(echo, self._config.timeout_s):
            raise DeviceError(f"{self.name} did not answer within {self._config.timeout_s:g} s.")
        self._was_answered = True

    def shut_without_waiting(self) -> None:
        self._was_answered = False
        with suppress(DeviceError):
            self._write("\ngs.0")

    def ask(self, command: str, timeout_s: float | None = None) -> str:
        """The reply to a query, without its acknowledgement."""
        reply = self._exchange(command, timeout_s or self._config.timeout_s)
        self._was_answered = True
        return reply

    def confirm(self, command: str, expected: str = "") -> None:
        """Any other reply is a failure: the firmware prints some errors and then acknowledges."""
        if (reply := self._exchange(command, self._config.timeout_s)) != expected:
            raise DeviceError(f"{self.name} answered `{command}` with {reply!r}.")
        self._was_answered = True

    def _exchange(self, command: str, timeout_s: float) -> str:
        self._check_give_way()
        if not self.is_in_step():
            raise DeviceError(f"{self.name} spoke out of turn. It may have restarted.")
        self._was_answered, self._last_command = False, command
        self._write(command)
        if not (match := self._read_until(_REPLY_END, timeout_s)):
            raise DeviceError(f"{self.name} did not answer `{command}` within {timeout_s:g} s.")
        if match[0].startswith(b"ERROR"):
            reason = match[0].decode(errors="replace").strip()
            raise DeviceError(f"{self.name} refused `{command}`: {reason}")
        return match.string[: match.start()].decode(errors="replace").strip()

    def _write(self, line: str) -> None:
        with self._port_errors():
            self._port.write(f"{line}\n".encode("ascii"))  # whole: the firmware does not wait

    def _read_until(self, end: re.Pattern[bytes], timeout_s: float) -> re.Match[bytes] | None:
        """Consume all up to and including `end`. None means that the time ran out."""
        deadline = time.monotonic() + timeout_s
        is_last_look = False
        while not (match := end.search(bytes(self._received))):
            if is_last_look:
                return None
            self._check_give_way()
            # Judged before reading, so that a stall of this process is not blamed on the board.
            is_last_look = time.monotonic() > deadline
            with self._port_errors():
                self._received += self._port.read(self._port.in_waiting or 1)
        del self._received[: match.end()]
        return match

    def _check_give_way(self) -> None:
        if self.give_way.is_set():
            raise DeviceError(f"{self.name} was switched off before the pattern was shown.")

    @contextmanager
    def _port_errors(self) -> Iterator[None]:
        if not self.is_open:
            raise DeviceError(f"{self.name} has been closed.")
        try:
            yield
        except OSError as error:
            self._was_answered = False
            raise DeviceError(f"{self.name} cannot be reached: {error}") from error
