"""`activeimg evaluate`."""

from pathlib import Path
from typing import Any

from activeimg.evaluation.held_out import score_run
from activeimg.runs.run import Run, load_run


def evaluate(
    run: str | Path | Run, *, data: str | Path | None = None, split: str = "test"
) -> dict[str, Any]:
    """Score a run, one episode per specimen.

    Args:
        data: Where the run's data is now, or new labelled data, all of which is scored.
        split: test, val, calibration, train or all.
    """
    return score_run(load_run(run), data, split).summary
