"""An LED array with the illuminate firmware, on a pseudo-terminal.

It is as unforgiving as the firmware: numbers wrap, errors go unacknowledged, and a line that
arrives in pieces is filled with junk.
"""

import json
import math
import os
import re
import select
import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

ACK = "-==-\n"
MAX_LINE = 16_381
MAX_WORDS = 299
CHANNEL_AMPS = float(np.float32(0.02))
PERSISTENT = {"store", "autoload", "demo", "hwinit"}
ERRORS = {
    2: "Wrong number of arguments.",
    8: "Invalid argument.",
    9: "Device does not support this feature.",
    10: "Invalid argument range.",
    16: "Invalid command.",
}
NAMED_COLOURS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "white": (1, 1, 1)}
FAULTS = ("drop", "mute", "late", "error", "complain", "restart", "hang", "unplug")


def grid_mm(side=5, pitch_mm=4.0):
    """(side², 2) positions, row by row, with x changing fastest."""
    y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) * pitch_mm
    return np.stack([x, y], axis=1)


def dome_mm(count=793, radius_mm=65.0, widest_na=0.82):
    """(count, 3) positions that spread evenly over a sphere's cap, from the axis outwards."""
    number = np.arange(count)
    sines, turn = widest_na * np.sqrt(number / (count - 1)), number * np.pi * (3 - 5**0.5)
    across = sines * np.cos(turn), sines * np.sin(turn)
    return radius_mm * np.stack([*across, np.sqrt(1 - sines**2)], axis=1)


def c_number(word):
    """As C reads an integer: up to the first stray character, and octal after a zero."""
    sign, octal, decimal = re.match(r"(-?)(?:(0[0-7]*)|(\d+))?", word).groups()
    return (-1 if sign else 1) * (int(octal, 8) if octal else int(decimal or 0))


class Refusal(Exception):
    """Carries the firmware's error code."""


@dataclass
class Fault:
    kind: str
    command: str
    skip: int
    times: float


class IlluminateEmulator:
    """A context manager. Open `port`, and see the light with `output()`.

    Args:
        positions_mm: (positions, 2), or (positions, 3) for a dome. Only differences in z count.
        distance_mm: From LED 0 to the specimen, as the board holds it at power-on.
        version: Below 2 speaks the dialect of 1.32.
        deaf_lines: Lines that are discarded while the board starts.
        max_amps: The current limit at power-on. A pattern over it leaves the output as it was.

    Attributes:
        commands: Every line received that is not empty.
        shown: Every distinct output in turn, including those that lasted one command.
        damage: What would have corrupted a real board's memory, or outlived a power cycle.
    """

    def __init__(
        self,
        positions_mm=None,
        colours=1,
        distance_mm=50,
        version="2.32",
        deaf_lines=0,
        max_amps=10,
    ):
        positions = np.array(grid_mm() if positions_mm is None else positions_mm, dtype=float)
        self.positions_mm = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
        self.colours, self.version = colours, version
        self.commands, self.damage = [], []
        self._first_distance_mm, self._deaf_lines = distance_mm, deaf_lines
        self._first_max_amps = max_amps
        self._is_old = float(version) < 2
        self._lock = threading.RLock()
        self._faults, self._held_reply = [], ""
        self._is_stopped = self._is_hung = False
        self._power_on()
        self.shown = [self.output()]

    def __enter__(self):
        tty = pytest.importorskip("tty", reason="needs a pseudo-terminal", exc_type=ImportError)
        self._board, self._host = os.openpty()
        tty.setraw(self._host)
        os.set_blocking(self._board, False)
        self.port = os.ttyname(self._host)
        self._held_reply = self._banner()  # opening the port would flush it if it were sent now
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_stopped = True
        self._thread.join()
        os.close(self._host)

    def output(self):
        """(colours × positions,) levels that are being emitted, the first colour first."""
        with self._lock:
            return self._latched.copy()

    def preset(self, *lines):
        """Run commands as an earlier program did, and return the replies."""
        with self._lock:
            return "".join(self._run(line) for line in lines)

    def inject(self, kind, command="", skip=0, times=1):
        """Spoil `times` lines that start with `command`, after letting `skip` of them pass.

        drop: neither obeyed nor answered.
        mute: obeyed, but not answered.
        late: obeyed, and answered only when the next line comes.
        error: refused.
        complain: ignored, with a message and a `-==-`.
        restart: lost in a restart of the board.
        hang: lost, and nothing more is read until `recover`.
        unplug: the port goes away, and the light stays as it is.
        """
        assert kind in FAULTS
        with self._lock:
            self._faults.append(Fault(kind, command, skip, times))

    def recover(self):
        """Cancel all faults. A board that hung works through what it was sent meanwhile."""
        with self._lock:
            self._faults.clear()
            self._is_hung = False

    def _power_on(self):
        self._pattern = np.zeros((self.colours, len(self.positions_mm)), np.int64)
        self._latched = self._pattern.flatten()
        self._shutter = self._auto_clear = self._is_limited = 1
        self._max_amps = self._first_max_amps
        self._cosine = self._debug = 0
        self._is_machine = False
        self._distance_mm = self._first_distance_mm
        self._balance = [round(255 / self.colours)] * self.colours
        self._set_brightness(10)

    def _banner(self):
        rule = "=" * 100
        return f"{rule}\n  Emulated LED Array Controller\n  Illuminate r{self.version}\n{rule}\n"

    def _serve(self):
        pending = b""
        while not self._is_stopped:
            if self._is_hung:
                time.sleep(0.002)
            elif match := re.match(rb"([^\r\n]*)[\r\n]", pending):
                pending = pending[match.end() :]
                with self._lock:
                    reply = self._receive(match[1].decode("latin-1"))
                self._send(reply.encode("latin-1"))
            elif select.select([self._board], [], [], 0.002 if pending else 0.01)[0]:
                pending += os.read(self._board, 65_536)
            elif pending and not self._is_old:
                pending += b"\xff"  # what reading an empty buffer gives
        os.close(self._board)

    def _send(self, data):
        while data and not self._is_stopped:
            if select.select([], [self._board], [], 0.01)[1]:
                data = data[os.write(self._board, data[:1024]) :]

    def _receive(self, line):
        if not line:
            return ""
        if self._deaf_lines:
            self._deaf_lines -= 1
            return ""
        self.commands.append(line)
        earlier, self._held_reply = self._held_reply, ""
        match self._fault_for(line):
            case None:
                return earlier + self._run(line)
            case "mute":
                self._run(line)
            case "late":
                self._held_reply = self._run(line)
            case "error":
                return f"{earlier}ERROR[8]: {ERRORS[8]}\n"
            case "complain":
                return f"{earlier}Error (LedArrayInterface::set_channel): Invalid channel\n{ACK}"
            case "restart":
                self._power_on()
                self._record_output()
                return earlier + self._banner()
            case "hang":
                self._is_hung = True
            case "unplug":
                self._is_stopped = True
        return earlier

    def _fault_for(self, line):
        for fault in self._faults:
            if line.startswith(fault.command) and fault.times > 0:
                fault.skip -= 1
                if fault.skip < 0:
                    fault.times -= 1
                    return fault.kind
        return None

    def _run(self, line):
        if len(line) > MAX_LINE or not line.strip("."):
            return ""
        name, *arguments = filter(None, line.split("."))
        if len(arguments) >= MAX_WORDS:
            self.damage.append(f"{len(arguments)} arguments overflowed their table")
            return ""
        try:
            reply = ("Debugging a command\n" if self._debug else "") + self._obey(name, arguments)
        except Refusal as refusal:
            (code,) = refusal.args
            return f"ERROR[{code}]: {ERRORS[code]}\n" + (ACK if self._is_old else "")
        self._record_output()
        return reply + ACK

    def _record_output(self):
        if not np.array_equal(output := self.output(), self.shown[-1]):
            self.shown.append(output)

    def _obey(self, name, arguments):
        if self._is_old:
            if name in ("gs", "pprops"):
                raise Refusal(16)
            name = {"pp": "pprops", "ver": "version"}.get(name, name)
        numbers = [c_number(word) for word in arguments]
        if name in ("gs", "ac", "cos", "sad", "debug", "mc", "mce") and len(numbers) > 1:
            raise Refusal(2)
        match name, numbers:
            case "version", _:
                return f"{self.version}\n"
            case "machine" | "human", _:
                self._is_machine = name == "machine"
                return f"Command output set to {name}-readable\n"
            case "x", _:
                self._pattern[:] = 0
                return self._latch()
            case "l", _:
                return self._draw(numbers or [0])
            case "gs", _:
                self._shutter = int(bool(numbers[0])) if numbers else self._shutter
                return (self._latch() if numbers else "") + self._setting("GS", self._shutter)
            case "mc", _:
                self._max_amps = numbers[0] if numbers and numbers[0] > 0 else self._max_amps
                return self._setting("smc", f"{self._max_amps:.2f}")
            case "mce", _:
                self._is_limited = int(numbers[0] > 0) if numbers else self._is_limited
                return self._setting("smce", self._is_limited)
            case "ac", _:
                self._auto_clear = int(bool(numbers[0])) if numbers else self._auto_clear
                return self._setting("AC", self._auto_clear)
            case "cos", _:
                self._cosine = numbers[0] % 256 if numbers else self._cosine
                return self._setting("COS", self._cosine)
            case "debug", _:
                self._debug = numbers[0] if numbers else self._debug
                return f"Set debug level to {self._debug} \n" + self._setting("DBG", self._debug)
            case "sad", [0]:
                raise Refusal(10)
            case "sad", _:
                self._distance_mm = numbers[0] if numbers else self._distance_mm
                return self._setting("DZ", round(self._distance_mm) % 256)
            case "sb", _:
                self._set_brightness(numbers[0] % 256 if numbers else self._brightness)
                return self._setting("SB", self._brightness)
            case "sc", _:
                return self._set_balance(arguments, numbers)
            case "ssc", [channel, value]:
                if channel % 256 >= self.colours:
                    raise Refusal(10)
                self._drive[channel % 256] = value % 256
                return self._setting("CO", *self._drive)
            case "ssc", _:
                raise Refusal(2)
            case "pprops", _:
                return self._properties()
            case "pledpos", _:
                return self._listing("cartesian", self._from_specimen_mm(), decimals=2)
            case "pledposna", _:
                return self._listing("na", self._sines(), decimals=3)
            case _ if name in PERSISTENT:
                self.damage.append(f"{name} outlives a power cycle")
                return ""
        raise Refusal(16)

    def _setting(self, code, *values):
        text = ".".join(map(str, values))
        return f"{code}.{text}\n" if self._is_machine else f"The current value is {text}.\n"

    def _scaled_balance(self):
        return np.float32(self._balance) / np.float32(255) * np.float32(self._brightness)

    def _set_brightness(self, brightness):
        self._brightness = brightness
        self._drive = [math.ceil(value) for value in self._scaled_balance()]

    def _set_balance(self, arguments, numbers):
        if self.colours == 1:
            raise Refusal(9)
        if len(arguments) == 1 and arguments[0] in NAMED_COLOURS:
            balance = NAMED_COLOURS[arguments[0]]
        elif len(arguments) in (0, 3):
            balance = [number % 256 for number in numbers] or self._balance
        else:
            raise Refusal(8)
        if not any(balance):
            self.damage.append("a colour of zeros was divided by zero")
            return ""
        self._balance = [int(255 * value / max(balance) + 0.5) for value in balance]
        self._drive = [int(value) for value in self._scaled_balance()]  # `sb` rounds up instead
        return self._setting("CO", *self._balance)

    def _draw(self, leds):
        if self._auto_clear:
            self._pattern[:] = 0
            self._latch()
        gains = (1 - (self._sines() ** 2).sum(axis=1)) ** (-self._cosine / 2)
        for led in leds:
            led = (led + 2**15) % 2**16 - 2**15
            if led >= len(gains):
                self.damage.append(f"LED {led} is beyond the table")
            else:
                chosen = slice(None) if led < 0 else slice(led, led + 1)
                self._pattern[:, chosen] = np.outer(self._drive, gains[chosen]).astype(int) % 256
        return self._latch()

    def _latch(self):
        """Send the pattern to the LED drivers. A refusal is printed, and then acknowledged."""
        output = self._pattern.flatten() * self._shutter
        amps = output.sum() / 255 * CHANNEL_AMPS
        if self._is_limited and amps > self._max_amps:
            limit = f"maximum current output ({self._max_amps:.2f})"
            return f"ERROR: Current output ({amps:.2f}) exceeds {limit}\r\n"
        self._latched = output
        return ""

    def _from_specimen_mm(self):
        return np.add(self.positions_mm, (0, 0, self._distance_mm - self.positions_mm[0, 2]))

    def _sines(self):
        positions = self._from_specimen_mm()
        return positions[:, :2] / np.linalg.norm(positions, axis=1, keepdims=True)

    def _listing(self, kind, rows, decimals):
        lines = ",\n".join(
            f'        "{led}" : [{", ".join(f"{value:.{decimals}f}" for value in row)}]'
            for led, row in enumerate(rows)
        )
        return f'{{\n    "led_position_list_{kind}" : {{\n{lines}\n    }}\n}}\n'

    def _properties(self):
        names = "rgb"[: self.colours]
        properties = {
            "device_name": "emulator",
            "led_count": len(self.positions_mm),
            "color_channels": list(names),
            # Reversed, as on the real boards.
            "color_channel_center_wavelengths_nm": dict(zip(names, (480, 525, 625), strict=False)),
            "bit_depth": 16,
            "color_channel_count": self.colours,
            "interface_version": float(self.version),
        }
        return json.dumps(properties, indent=4, separators=(",", " : "))  # and no newline
