"""`activeimg report`."""

from pathlib import Path

from activeimg.data import Data
from activeimg.errors import UserError
from activeimg.evaluation.held_out import score_run
from activeimg.files import locked
from activeimg.reporting.report import write_report
from activeimg.runs.run import Run, load_run


def report(
    run: str | Path | Run,
    *,
    data: Data | None = None,
    split: str = "test",
    prevalence: float | None = None,
    positive: str | None = None,
    figures: bool = False,
    allow_import: bool = False,
) -> Path:
    """Write `report.html` in a run folder, and return its path.

    Args:
        figures: Also save each figure as PNG, SVG and CSV in the run's `figures/`, with a GIF.

    The other arguments are as in `evaluate`.
    """
    run = load_run(run, allow_import=allow_import)
    if run.config.sensor.kind == "endoscope":
        raise UserError(
            f"The run in {run.folder.path} navigates and gives no class, so it has no report. "
            "Score it with `activeimg evaluate`."
        )
    with locked(run.folder.path):
        evaluation = score_run(run, data, split, prevalence, positive)
        write_report(run.folder.report, {run.policy: evaluation}, figures=figures)
    return run.folder.report
