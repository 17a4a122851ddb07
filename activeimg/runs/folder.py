"""The files of a run folder, and who may write them."""

import csv
import io
import json
import logging
import shutil
import uuid
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from activeimg.errors import UserError
from activeimg.files import spare_of, write_bytes, write_json, write_table, write_text
from activeimg.runs.config import Config
from activeimg.runs.export_folder import ExportFolder
from activeimg.runs.resolve import load_config, parse_yaml, validate

FORMAT_VERSION = 4
REPLACEMENT = ".replacement"
"""The folder within a run's, or a comparison's, in which `--overwrite` builds the new one."""
FIGURE_NAMES = ("accuracy", "calibration", "confusion", "episodes", "leds", "looks", "patients")
FIGURE_SUFFIXES = (".csv", ".gif", ".png", ".svg")

log = logging.getLogger(__name__)


class RunFolder:
    """A run folder. `run.json` is written first to claim it, and last to mark it finished."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.split = self.path / "split.json"
        self.metrics = self.path / "metrics.csv"
        self.checkpoint = self.path / "checkpoint.ckpt"
        self.weights = self.path / "weights.safetensors"
        self.report = self.path / "report.html"
        self.export = self.path / "export"
        self.figures = self.path / "figures"

    @property
    def exists(self) -> bool:
        return self.manifest.is_file()

    @property
    def is_finished(self) -> bool:
        return self.exists and bool(self.read_manifest().get("finished"))

    @property
    def replacement(self) -> "RunFolder":
        return RunFolder(self.path / REPLACEMENT)

    @property
    def home(self) -> Path:
        """Where this run will be, once it is no longer a replacement."""
        return Path(*(part for part in self.path.parts if part != REPLACEMENT))

    def check_free(self, overwrite: bool) -> None:
        """Refuse a place where a new run would replace something unasked."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give --out a folder.")
        if self.exists and not overwrite:
            raise UserError(
                f"{self.path} already holds a run. Choose another --out, continue it with "
                "--resume, or replace it with --overwrite."
            )
        if self.exists:
            self.read_manifest()
        elif taken := [file for file in self._contents() if file.exists()]:
            raise UserError(f"{taken[0]} exists and belongs to no run. Choose another --out.")

    def create(self, config: Config) -> None:
        """Claim the folder for a new run."""
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex[:12]}
        write_json(self.manifest, {**manifest, "finished": False})
        self.write_config(config)

    def begin(self, config: Config) -> "RunFolder":
        """Claim this folder or, if it holds a run, its `replacement`."""
        discard_replacement(self.path)
        folder = self.replacement if self.is_begun else self
        folder.create(config)
        return folder

    @property
    def is_begun(self) -> bool:
        """A kill can come between claiming a folder and writing its configuration."""
        return self.exists and (self.config.exists() or self.is_finished)

    def take_over(self, new: "RunFolder") -> None:
        """Become a copy of a finished run. If this is cut short, doing it again completes it."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.manifest, {**new.read_manifest(), "finished": False})
        # These would pass for the new run's. Any other file in their folders stays.
        _remove(self.export, ExportFolder(self.export).unedited_files())
        remove_figures(self.figures)
        _remove(self.path, (self.checkpoint, self.report))
        new.settle_metrics()
        write_table(self.metrics, new.metrics.read_bytes())
        for file in (self.config, self.split, self.weights, self.manifest):
            write_bytes(file, (new.path / file.name).read_bytes())

    def complete(self, new: "RunFolder") -> None:
        """Put in place the run that `begin` made room for, now that it is finished."""
        if new.path != self.path:
            self.take_over(new)
            discard_replacement(self.path)

    def write_config(self, config: Config) -> None:
        write_text(self.config, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))

    def note(self, facts: Mapping[str, Any]) -> None:
        """Add to `run.json`."""
        write_json(self.manifest, {**self.read_manifest(), **facts})

    def has_noted(self, facts: Mapping[str, Any]) -> bool:
        return json.loads(json.dumps(facts)).items() <= self.read_manifest().items()

    def finish(self, facts: Mapping[str, Any]) -> None:
        self.note({**facts, "format_version": FORMAT_VERSION, "finished": True})

    def with_choices(self, config: Config) -> Config:
        """The settings, with those that the run has chosen for itself filled in."""
        manifest = self.read_manifest()
        chosen = {name: manifest[name] for name in ("sensor", "light") if name in manifest}
        classifier = config.classifier.model_dump() | manifest.get("classifier", {})
        return validate(config.model_dump() | chosen | {"classifier": classifier})

    def remove_partial_files(self) -> None:
        """Clear what a killed process was writing."""
        for file in (self.manifest, *self._contents()):
            for partial in self.path.glob(f".{file.name}.*.partial"):
                partial.unlink()

    def read_manifest(self) -> dict[str, Any]:
        if not self.exists and (self.path / "comparison.json").is_file():
            raise UserError(
                f"{self.path} is a comparison. Give one of its runs, such as "
                f"{self.path / 'adaptive'}."
            )
        if not self.exists:
            raise UserError(
                f"{self.path} is not a run folder: it has no run.json. "
                "Give the folder that `activeimg train --out` wrote."
            )
        manifest = read_json(self.manifest)
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
            raise UserError(f"{self.manifest} was not written by activeimg. Use another folder.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {manifest['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade activeimg."
            )
        return manifest

    def read_config(self) -> Config:
        settings = parse_yaml(self.config.read_bytes(), self.config)
        if not isinstance(settings, dict):
            raise UserError(f"{self.config} is damaged. Restore it from a copy.")
        return validate(settings)

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        text = io.StringIO()
        columns = dict.fromkeys(["step", *(column for row in rows for column in row)])
        writer = csv.DictWriter(text, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_table(self.metrics, text.getvalue().encode())

    def settle_metrics(self) -> None:
        """Put in place a table that was written while a spreadsheet held the last one open."""
        if (spare := spare_of(self.metrics)).exists():
            write_table(self.metrics, spare.read_bytes())

    def readable_checkpoint(self) -> Path | None:
        """None where there is none. torch itself does not check the sums that its files hold."""
        if not self.checkpoint.exists():
            return None
        damage = zipfile.BadZipFile, ValueError, NotImplementedError, EOFError
        with suppress(*damage), zipfile.ZipFile(self.checkpoint) as archive:
            if archive.testzip() is None:
                return self.checkpoint
        raise UserError(
            f"{self.checkpoint} is damaged. Restore it from a copy, or start again with "
            "--overwrite."
        )

    def _contents(self) -> tuple[Path, ...]:
        return self.checkpoint, self.weights, self.config, self.split, self.metrics, self.report


def discard_replacement(folder: Path) -> None:
    """It is renamed first, so that a kill leaves no half of it to resume."""
    shutil.rmtree(discarded := folder / f"{REPLACEMENT}.discarded", ignore_errors=True)
    if (folder / REPLACEMENT).exists():
        (folder / REPLACEMENT).rename(discarded)
        shutil.rmtree(discarded)


def figure_files(folder: Path) -> list[Path]:
    """Those that a report may save."""
    return [folder / (x + y) for x in FIGURE_NAMES for y in FIGURE_SUFFIXES]


def remove_figures(folder: Path) -> None:
    _remove(folder, figure_files(folder))


def _remove(folder: Path, files: Iterable[Path]) -> None:
    for file in [*filter(Path.is_file, files)]:
        try:
            file.unlink()
        except PermissionError:
            log.warning("%s is out of date, but is open in another program. Delete it.", file)
    with suppress(OSError):  # it is absent, or not empty
        folder.rmdir()


def with_logged_data(config: Config) -> Config:
    """A run that learns from records is evaluated on the logging run's data and splits."""
    if config.offline.logged_by is None:
        return config
    logged_by = RunFolder(config.offline.logged_by)
    logged_by.read_manifest()
    theirs = logged_by.read_config().data.model_dump()
    return load_config(config, data=config.data.path, overrides={"data": theirs})


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None
