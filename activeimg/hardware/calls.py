"""Device calls that cannot hang the program."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from activeimg.errors import DeviceError, UserError


class Call:
    """One call, made by another thread."""

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        self.name, self._function = name, function
        self.done = threading.Event()
        self._result: Any = None
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._result = self._function()
        except BaseException as error:  # it belongs to the thread that waits
            self._error = error
        self.done.set()

    def result(self, timeout_s: float) -> Any:
        if not self.done.wait(timeout_s):
            raise DeviceError(f"The instrument's {self.name} did not return in {timeout_s:g} s.")
        error = self._error
        if error is None:
            return self._result
        if isinstance(error, UserError | DeviceError | KeyboardInterrupt):
            raise error
        # A driver's `SystemExit(0)` would otherwise pass for success.
        raise DeviceError(f"The instrument's {self.name} failed: {error!r}") from error

    def succeeds(self, timeout_s: float) -> bool:
        return self.done.wait(timeout_s) and self._error is None


class DeviceThread:
    """Makes calls in order. Many drivers need them all to come from one thread.

    It is a daemon, unlike an executor's, so that a call that never returns cannot block the exit.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._unfinished: list[Call] = []
        self._submitting = threading.Lock()
        threading.Thread(target=self._work, name="activeimg-devices", daemon=True).start()

    @property
    def unfinished(self) -> list[str]:
        """The names of the calls that are running or waiting."""
        return [call.name for call in self._unfinished if not call.done.is_set()]

    def submit(self, name: str, function: Callable[[], Any]) -> Call:
        call = Call(name, function)
        with self._submitting:
            self._unfinished = [x for x in self._unfinished if not x.done.is_set()] + [call]
            self._calls.put(call)
        return call

    def stop(self) -> None:
        """End the thread once it has made the calls that are waiting."""
        self._calls.put(None)

    def _work(self) -> None:
        while (call := self._calls.get()) is not None:
            call.run()
