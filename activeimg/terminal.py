"""Keeps the control characters in names, settings and device replies from acting on a terminal."""

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from rich.file_proxy import FileProxy

# C0, DEL, C1, Unicode's line breaks, and the marks that reorder the text after them
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
COLOURED_LINE = re.compile(r"\x1b\[[\d;]+m(.*)\x1b\[0m(\n)", re.DOTALL)

log = logging.getLogger("activeimg")


def visible(text: str, keep: str = "") -> str:
    r"""Spell out each control character that is not in `keep`, as in `\x1b`."""
    return CONTROLS.sub(lambda found: found[0] if found[0] in keep else repr(found[0])[1:-1], text)


class _Guard(FileProxy):
    """As a FileProxy, it lets rich draw on the stream beneath. So give rich only `visible` text."""

    def __init__(self, stream: TextIO, has_progress: bool) -> None:
        super().__init__(cast(Any, None), stream)
        self.has_progress = has_progress

    def write(self, text: str) -> int:
        start, rest = "", text
        if self.has_progress and text.startswith("\r"):  # tqdm redraws its bar
            start, rest = "\r", text[1:]
        elif self.has_progress and (coloured := COLOURED_LINE.fullmatch(text)):
            rest = "".join(coloured.groups())  # pymmcore-plus colours its log wherever it goes
        self.rich_proxied_file.write(start + visible(rest, keep="\n\t"))
        return len(text)

    def flush(self) -> None:
        if not self.rich_proxied_file.closed:
            self.rich_proxied_file.flush()

    def isatty(self) -> bool:
        return False  # or other libraries would send colours

    def writable(self) -> bool:
        return True

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return cast(TextIO, self.rich_proxied_file).encoding


def guarded(stream: TextIO, has_progress: bool = False) -> TextIO:
    """The stream, spelling out every control character but the line feed and the tab."""
    return cast(TextIO, _Guard(stream, has_progress))


@contextmanager
def plain_notes(level: int = logging.INFO) -> Iterator[None]:
    """Send prints, the log and Python's warnings to a guarded standard error, as plain lines."""
    stream = guarded(sys.stderr, has_progress=True)
    handler = logging.StreamHandler(guarded(sys.stderr))
    log.addHandler(handler)
    log.setLevel(level)
    try:
        with redirect_stderr(stream), redirect_stdout(stream), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        log.removeHandler(handler)


def show_traceback(*error: Any) -> None:
    """For `sys.excepthook`, as the message of an unforeseen error may hold a name too."""
    traceback.print_exception(*error, file=guarded(sys.stderr))
