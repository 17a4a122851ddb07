"""Run folders and records of each released format version must keep giving the same answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from instruments import decisions, results

import activeimg
from activeimg.runs.split_record import SplitRecord


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_stored_run_gives_the_answers_that_it_gave_when_written(version):
    stored = Path(__file__).parent / f"format-{version}"
    run = activeimg.load_run(stored / "run", allow_import=version == 3)  # own_parts.networks
    expected = json.loads((stored / "predictions.json").read_bytes())

    answers = activeimg.predict(run, np.load(stored / "cells.npy"), noise=False)

    assert answers == [
        {**answer, "confidence": pytest.approx(answer["confidence"], abs=1e-4)}
        for answer in expected
    ]
    assert len(SplitRecord.read(run.folder.split)) == 200
    assert (run.stop_guarantee is not None) == (version >= 3)
    assert (run.limits is not None) == (run.probe_ranges is not None) == (version >= 4)


def test_a_run_of_format_one_runs_on_the_virtual_scope(tmp_path):
    stored = Path(__file__).parent / "format-1"
    activeimg.acquire(
        stored / "run", scope="virtual", data=np.load(stored / "cells.npy"), out=tmp_path
    )
    assert decisions(results(tmp_path)) == decisions(
        json.loads((stored / "predictions.json").read_bytes())
    )


def test_a_record_of_format_one_replays():
    tests = Path(__file__).parents[1]
    replayed = activeimg.replay(
        tests / "runs" / "format-2" / "run", tests / "hardware" / "format-1"
    )
    assert replayed == {"n": 3, "different": []}
