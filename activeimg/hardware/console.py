"""The closing of a Windows console, which ends the process without a signal that Python handles."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

ENDING_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT
GRACE_S = 5.0  # after which Windows ends the process anyway


@contextmanager
def before_console_closes(act: Callable[[], None]) -> Iterator[None]:
    """Call `act` from another thread, and keep the process alive until the block has ended."""
    windows = vars(ctypes)
    if "windll" not in windows:
        yield
        return
    ended = Event()

    def handle(event: int) -> bool:
        if event in ENDING_EVENTS:
            act()
            ended.wait(GRACE_S)
        return False  # Ctrl-C must reach Python, and other handlers may have devices of their own

    handler = windows["WINFUNCTYPE"](ctypes.c_int, ctypes.c_uint32)(handle)
    set_handler = windows["windll"].kernel32.SetConsoleCtrlHandler
    if not set_handler(handler, True):
        raise windows["WinError"]()
    try:
        yield
    finally:
        ended.set()  # first, as removing a handler waits for one that is running
        set_handler(handler, False)
