"""`activeimg estimate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from activeimg.errors import UserError
from activeimg.evaluation.off_policy import off_policy_accuracy
from activeimg.hardware.logged import LEARNED, check_same_sensor, read_log
from activeimg.runs.run import Run, load_run
from activeimg.runs.split_record import SplitRecord


def estimate(
    run: str | Path | Run,
    records: str | Path | Sequence[str | Path],
    *,
    logged_by: str | Path | Run,
    labels: str | Path | None = None,
    allow_import: bool = False,
) -> dict[str, Any]:
    """Estimate a run's accuracy, without playing it.

    It is the accuracy at the full budget, unless logged episodes stopped early. The run is then
    scored as stopping where they did, and the result's `estimated` is `logged_stops`.
    Specimens and patients that the run has learned from are left out.

    Args:
        records: What `acquire` wrote.
        logged_by: The run that acquired them.
        labels: A table of the specimens' names and labels. None takes the records' own.
    """
    run, logged_by = (
        load_run(run, allow_import=allow_import),
        load_run(logged_by, allow_import=allow_import),
    )
    check_same_sensor(run.task, logged_by)
    if run.classes != logged_by.classes or run.task.summary.shape != logged_by.task.summary.shape:
        raise UserError("The two runs differ in their classes or in the shape of their images.")
    if run.task.looks != logged_by.task.looks or getattr(run.task, "pattern_names", 0) == []:
        raise UserError(f"The {run.config.policy} policy does not choose among the logged actions.")
    log = read_log([records] if isinstance(records, str | Path) else records, logged_by, labels)
    chosen = np.flatnonzero(~log.among(SplitRecord.read(run.folder.split), ("train", LEARNED)))
    if not len(chosen):
        raise UserError("The run has learned from every specimen in these records. Log others.")
    logged, truth = log.trajectory.select(torch.from_numpy(chosen)), log.labels[chosen]
    specimens, units = (np.array(x)[chosen] for x in (log.names, log.units))
    return off_policy_accuracy(run.agent, logged, truth, specimens, units) | {
        "n_left_out": len(log.names) - len(chosen),
        "logged_accuracy": float((log.answers[chosen] == truth).float().mean()),
    }
