"""Importing and calling what a user names by its class path."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from activeimg.errors import UserError


def import_named(reference: str) -> Callable[..., Any]:
    """The class or function that `module:Name` or `file.py:Name` names."""
    place, _, name = reference.rpartition(":")
    if not place or (place.endswith(".py") and not Path(place).is_file()):
        raise UserError(
            f"'{reference}' must be MODULE:NAME, or FILE.py:NAME with a file that exists."
        )
    is_file = place.endswith(".py")
    advice = "" if is_file else "Install it, or name its file, as in FILE.py:NAME."
    with blaming(f"{place} could not be imported", advice):
        module = _run(Path(place)) if is_file else importlib.import_module(place)
    found = getattr(module, name, None)
    if not callable(found):
        raise UserError(f"{place} defines no function or class named '{name}'.")
    return found


@contextmanager
def blaming(problem: str, advice: str = "") -> Iterator[None]:
    """Report a failure of the user's code or files as their mistake."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise UserError(f"{problem} ({type(error).__name__}: {cause}). {advice}".strip()) from error


def _run(file: Path) -> ModuleType:
    """Once for each content, so that a class is the same one each time that it is named."""
    file, source = file.absolute(), file.read_bytes()
    name = f"{file.stem}_{hashlib.sha256(bytes(file) + source).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # as for a script, its neighbours can be imported
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    try:
        exec(compile(source, file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
