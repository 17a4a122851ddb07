"""Running a user's driver file or detector, none of whose exits may pass for the job's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from activeimg.errors import UserError
from activeimg.hardware.interruptions import Terminated
from activeimg.tasks.own_code import import_named


@contextmanager
def failing_as(problem: str, advice: str) -> Iterator[None]:
    try:
        yield
    except (UserError, KeyboardInterrupt, Terminated):
        raise
    except BaseException as error:
        raise UserError(f"{problem} ({error!r}). {advice}") from error


def imported(reference: str) -> Callable[..., Any]:
    """What `FILE.py:NAME` names. A script that parses its arguments may exit as it is read."""
    with failing_as(f"{reference} could not be imported", "Importing it must not exit."):
        return import_named(reference)
