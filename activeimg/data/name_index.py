"""Find the file that a person meant by a name in a table."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from activeimg.data.labelling import folded, plain_number

Parts = tuple[str, ...]


class NameIndex:
    """Relative POSIX paths, looked up in any letter case and with less or more of their folders."""

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[tuple[str, Parts], list[str]] = defaultdict(list)
        self._ends: dict[tuple[str, Parts], list[str]] = defaultdict(list)
        for name in names:
            *folders, file = _parts(name)
            stem = posixpath.splitext(file)[0]
            for form, last in {"file": file, "stem": stem, "number": plain_number(stem)}.items():
                parts = (*folders, last)
                self._whole[form, parts].append(name)
                for start in range(1, len(parts)):
                    self._ends[form, parts[start:]].append(name)

    def find(self, written: str) -> list[str]:
        """The names that fit best: none, one, or several that cannot be told apart."""
        *folders, file = _parts(written)
        for form, last in {"file": file, "stem": file, "number": plain_number(file)}.items():
            parts = (*folders, last)
            longer = (self._whole.get((form, parts[start:])) for start in range(1, len(parts)))
            found = self._whole.get((form, parts)) or self._ends.get((form, parts))
            if found := found or next(filter(None, longer), None):
                return found
        return []


def _parts(name: str) -> Parts:
    return tuple(folded(posixpath.normpath(name.replace("\\", "/"))).split("/"))
