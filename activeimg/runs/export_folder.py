"""The files of an export, and which of them may be replaced."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from activeimg.errors import UserError
from activeimg.files import atomic_path

FORMAT = "activeimg export"
FORMAT_VERSION = 1
DESCRIPTION = "agent.json"
SEQUENCE = "sequence.csv"
GRAPH_FILES = {"start": "start.onnx", "step": "step.onnx"}


class ExportFolder:
    """A folder whose description lists each file of the export with its SHA-256."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def replaceable(self, names: Collection[str]) -> list[Path]:
        """An earlier export's files. Refuse if writing `names` would harm any other."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give --out a folder.")
        digests, earlier = self._earlier_digests(), []
        for name in (*GRAPH_FILES.values(), SEQUENCE):
            file = self.path / name
            if not os.path.lexists(file) or not (name in names or name in digests):
                continue
            if not file.is_file() or _digest(file.read_bytes()) != digests.get(name):
                raise _not_ours(file)
            earlier.append(file)
        return earlier

    def write(self, description: Mapping[str, Any], files: Mapping[str, bytes]) -> list[Path]:
        """Replace any earlier export. Wherever this is cut off, no two exports are mixed."""
        earlier = self.replaceable(files)
        digests = {name: _digest(content) for name, content in files.items()}
        heading = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": digests}
        text = json.dumps({**heading, **description}, indent=2) + "\n"
        # The stack puts them in place from the last, so each file is listed before it appears.
        contents = {**files, DESCRIPTION: text.encode()}
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as staged:
            for name, content in contents.items():
                staged.enter_context(atomic_path(self.path / name)).write_bytes(content)
            for file in earlier:
                file.unlink()
        return [self.path / name for name in contents]

    def unedited_files(self) -> list[Path]:
        """Those that are as an export left them, with the description last."""
        try:
            digests = self._earlier_digests()
        except UserError:
            return []
        files = (self.path / name for name in (*GRAPH_FILES.values(), SEQUENCE))
        ours = [x for x in files if x.is_file() and _digest(x.read_bytes()) == digests.get(x.name)]
        return [*ours, self.path / DESCRIPTION] if digests else []

    def _earlier_digests(self) -> dict[str, str]:
        file = self.path / DESCRIPTION
        if not os.path.lexists(file):
            return {}
        try:
            description = json.loads(file.read_bytes()) if file.is_file() else None
        except ValueError:
            description = None
        match description:
            case {"format": kind, "format_version": int(number), "files": dict(digests)} if (
                kind == FORMAT and number <= FORMAT_VERSION
            ):
                return digests
        raise _not_ours(file)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _not_ours(file: Path) -> UserError:
    return UserError(
        f"{file} is not as an earlier export left it, so it will not be replaced. "
        "Move it, or choose another --out."
    )
