"""Runs each command line from standard input in a fork of itself, which spares the imports."""

import json
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch._dynamo  # noqa: F401  (the first optimiser would import it)

import activeimg.learners.saving  # noqa: F401
from activeimg.cli.main import main


def child(arguments, file_bytes, more_memory):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if more_memory and sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_bytes().split()[5])
        cap = pages * resource.getpagesize() + more_memory
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    return main(arguments)


def written_at(path):
    with suppress(FileNotFoundError):
        return Path(path).stat().st_mtime_ns


def run(arguments, kill=None, file_bytes=None, more_memory=None):
    """`kill` is a file, the seconds to wait after it has next been written, and any signal."""
    before = kill and written_at(kill[0])
    with tempfile.TemporaryFile() as output:
        if not (pid := os.fork()):
            status = 70
            try:
                for stream in (1, 2):
                    os.dup2(output.fileno(), stream)
                status = child(arguments, file_bytes, more_memory)
            except SystemExit as stop:
                status = stop.code
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(status)
        if kill:
            give_up = time.monotonic() + 120
            while written_at(kill[0]) in (before, None) and time.monotonic() < give_up:
                time.sleep(0.002)
            time.sleep(kill[1])
            os.kill(pid, getattr(signal, [*kill, "SIGKILL"][2]))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        output.seek(0)
        return status, output.read().decode()


for line in sys.stdin:
    arguments, hardship = json.loads(line)
    print(json.dumps(run(arguments, **hardship)), flush=True)
