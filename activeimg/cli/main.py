"""The `activeimg` command."""

import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

import activeimg
from activeimg.cli import printing
from activeimg.cli.parser import parse
from activeimg.errors import DeviceError, LightMayBeOnError, UserError, WorkerError
from activeimg.memory import refusing_excess
from activeimg.terminal import guarded, plain_notes, show_traceback

FAILED = 1
USER_ERROR = 2
LIGHT_MAY_BE_ON = 3
INTERRUPTED = 130
BROKEN_PIPE = 141

FAULTS = {"replay": "different", "acquire": "frozen", "collect": "frozen"}
"""The key of each command's result that, unless it is empty, means failure."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.excepthook = show_traceback
    command, stderr = None, guarded(sys.stderr)
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        command, as_json = options.pop("command"), options.pop("json", False)
        with plain_notes(), refusing_excess():  # standard output carries the result alone
            result = getattr(activeimg, command)(**options)
        if command == "train" and not import_module("activeimg.runs.ranks").is_writer(
            result.config
        ):
            return 0
        result = printing.as_object(command, result)
        if as_json:
            print(json.dumps(result))  # which spells out control characters itself
        else:
            is_data = command == "predict" and not sys.stdout.isatty()  # CSV for a file or a pipe
            with redirect_stdout(sys.stdout if is_data else guarded(sys.stdout)):
                printing.show(command, result, options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except UserError as error:
        print(f"activeimg: {error}", file=stderr)
        return USER_ERROR
    except (DeviceError, WorkerError) as error:
        print(f"activeimg: {error}", file=stderr)
        return LIGHT_MAY_BE_ON if isinstance(error, LightMayBeOnError) else FAILED
    except OSError as error:
        print(f"activeimg: {error}. Check the path, permissions and free space.", file=stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        resumes = command in ("train", "compare", "demo", "acquire", "collect")
        advice = (
            " To continue, repeat the command with --resume, and no --overwrite." if resumes else ""
        )
        print(f"activeimg: Interrupted.{advice}", file=stderr)
        return INTERRUPTED
    return FAILED if command in FAULTS and result[FAULTS[command]] else 0
