"""Run folders of each released format version must keep giving the same answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import activeimg
from activeimg.runs.split_record import SplitRecord

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_run_of_format_one_gives_the_answers_that_it_gave_when_written():
    run = activeimg.load_run(FORMAT_1 / "run")
    expected = json.loads((FORMAT_1 / "predictions.json").read_bytes())

    answers = activeimg.predict(run, np.load(FORMAT_1 / "cells.npy"))

    assert answers == [
        {**answer, "confidence": pytest.approx(answer["confidence"], abs=1e-4)}
        for answer in expected
    ]
    assert len(SplitRecord.read(run.folder.split)) == 200
