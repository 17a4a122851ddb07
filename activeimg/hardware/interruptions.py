"""Ctrl-C, Ctrl-Z and termination, held back while they could leave a light on or lose a frame."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGTSTP")


class Terminated(SystemExit):
    """The process was told to end, unlike a `SystemExit` of a user's driver or detector."""


class Interruptions:
    """Turns the first signal into an exception, and ignores the rest so that cleaning up ends."""

    def __init__(self) -> None:
        self._holds = 0
        self._waiting: int | None = None
        self._raised = self._suspending = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Only the main thread receives signals, so elsewhere this does nothing."""
        numbers = [getattr(signal, name) for name in SIGNAL_NAMES if hasattr(signal, name)]
        in_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, self._handle)
            for number in numbers
            if in_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
        self._act()

    def terminate(self) -> None:
        """From any thread: have the working one end, as on SIGTERM, at its next exposure."""
        self._waiting = self._waiting or signal.SIGTERM

    def raise_waiting(self) -> None:
        if self._waiting is not None and not self._raised:
            self._raised = True
            is_ctrl_c = self._waiting == signal.SIGINT
            raise KeyboardInterrupt if is_ctrl_c else Terminated(128 + self._waiting)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if signal.Signals(number).name == "SIGTSTP":
            self._suspending = True
        else:
            self._waiting = self._waiting or number
        self._act()

    def _act(self) -> None:
        if self._holds:
            return
        if self._suspending:
            self._suspending = False
            signal.raise_signal(signal.SIGSTOP)
        self.raise_waiting()
