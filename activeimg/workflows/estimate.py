"""`activeimg estimate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from activeimg.errors import UserError
from activeimg.evaluation.off_policy import off_policy_accuracy
from activeimg.hardware.logged import check_same_sensor, read_log
from activeimg.runs.run import Run, load_run


def estimate(
    run: str | Path | Run,
    records: str | Path | Sequence[str | Path],
    *,
    logged_by: str | Path | Run,
    labels: str | Path | None = None,
    allow_import: bool = False,
) -> dict[str, Any]:
    """Estimate a run's accuracy at the full budget, without playing it.

    A run that learned from records is scored only on the specimens that such learning holds out.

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
    log = read_log([records] if isinstance(records, str | Path) else records, logged_by, labels)
    if run.task.looks != logged_by.task.looks or getattr(run.task, "pattern_names", 0) == []:
        raise UserError(f"The {run.config.policy} policy does not choose among the logged actions.")
    chosen = np.flatnonzero(log.is_held_out | (not run.config.offline.records))
    logged, truth = log.trajectory.select(torch.from_numpy(chosen)), log.labels[chosen]
    result = off_policy_accuracy(run.agent, logged, truth, np.array(log.units)[chosen].tolist())
    return result | {"logged_accuracy": float((log.answers[chosen] == truth).float().mean())}
