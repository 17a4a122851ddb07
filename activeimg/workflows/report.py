"""`activeimg report`."""

from pathlib import Path

from activeimg.evaluation.held_out import score_run
from activeimg.reporting.report import write_report
from activeimg.runs.run import Run, load_run


def report(run: str | Path | Run, *, data: str | Path | None = None, split: str = "test") -> Path:
    """Write `report.html` in a run folder, and return its path. Arguments are as in `evaluate`."""
    run = load_run(run)
    write_report(run.folder.report, {run.config.policy: score_run(run, data, split)})
    return run.folder.report
