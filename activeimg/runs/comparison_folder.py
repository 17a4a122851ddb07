"""The files of a comparison, beside its runs."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from activeimg.errors import UserError
from activeimg.files import locked, write_bytes, write_table
from activeimg.runs.folder import (
    REPLACEMENT,
    RunFolder,
    discard_replacement,
    figure_files,
    read_json,
    remove_figures,
)

HALVED = Path("half-trained")
"""Holds the controls after half their training, which only the verdict uses."""


class ComparisonFolder:
    """`comparison.json` comes first and goes last, so it marks the other results as ours."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.result = path / "comparison.json"
        self.report = path / "report.html"
        self.figures = path / "figures"

    @property
    def replacement(self) -> "ComparisonFolder":
        return ComparisonFolder(self.path / REPLACEMENT)

    def check_free(self, may_replace: bool) -> None:
        """Refuse a place where the results would replace something unasked."""
        is_ours = self.result.is_file() and b'"policies"' in self.result.read_bytes()[:100]
        if is_ours and not may_replace:
            raise UserError(
                f"{self.result} already exists. Choose another --out, reuse its runs with "
                "--resume, or replace them with --overwrite."
            )
        for file in () if is_ours else (self.result, self.report, *figure_files(self.figures)):
            if file.exists():
                raise UserError(
                    f"{file} exists and belongs to no comparison. Choose another --out."
                )

    def holds(self, comparison: Mapping[str, Any]) -> bool:
        return read_json(self.result) == json.loads(json.dumps(comparison))

    def remove_results(self) -> None:
        remove_figures(self.figures)
        self.report.unlink(missing_ok=True)
        self.result.unlink(missing_ok=True)

    def take_over(self, runs: Iterable[Path]) -> None:
        """Put the finished replacement in place. If this is cut short, doing it again completes it.

        Args:
            runs: Its runs' folders, from the replacement's own.
        """
        new = self.replacement
        self.remove_results()  # they must not outlive the runs that they describe
        shutil.rmtree(self.path / HALVED, ignore_errors=True)
        for run in runs:
            with locked(self.path / run):
                RunFolder(self.path / run).take_over(RunFolder(new.path / run))
        for file in filter(Path.exists, (new.result, new.report, *figure_files(new.figures))):
            (target := self.path / file.relative_to(new.path)).parent.mkdir(exist_ok=True)
            (write_table if file.suffix == ".csv" else write_bytes)(target, file.read_bytes())
        discard_replacement(self.path)
