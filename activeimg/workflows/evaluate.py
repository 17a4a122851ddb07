"""`activeimg evaluate`."""

from pathlib import Path
from typing import Any

from activeimg.data import Data
from activeimg.evaluation.detection import check_detection
from activeimg.evaluation.held_out import score_run
from activeimg.runs.run import Run, load_run


def evaluate(
    run: str | Path | Run,
    *,
    data: Data | None = None,
    split: str = "test",
    prevalence: float | None = None,
    positive: str | None = None,
    allow_import: bool = False,
) -> dict[str, Any]:
    """Score a run, one episode per specimen.

    Args:
        data: Where the run's data is now, or new labelled data, all of which is scored.
        split: test, val, calibration, train or all.
        prevalence: The positive class's share in practice, for the expected cost there.
        positive: Of two classes, the one to detect.
        allow_import: As in `load_run`.
    """
    run = load_run(run, allow_import=allow_import)
    if run.config.sensor.kind == "endoscope":
        from activeimg.evaluation.navigation import score_navigation

        check_detection((), prevalence, positive)
        return score_navigation(run, data, split)
    return score_run(run, data, split, prevalence, positive).summary
