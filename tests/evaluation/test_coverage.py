"""A few of the hard cases of experiments/interval_coverage.py, which tries many more."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from activeimg.evaluation.intervals import accuracy_interval, difference_interval

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "interval_coverage.py"))
CASES = {f"{case.family}: {case.name}": case for case in SIMULATION["cases"]()}
REPEATS = 600


@pytest.mark.parametrize(
    "name",
    [
        "guessing: 10 classes of 10, favourite 0",
        "guessing: 100 classes of 1 to 50, favourite 0",
        "guessing: 10 classes of 2 to 200, favourite 0.9",
        "guessing: 10 classes of 3 patients, favourite 0, one guess a patient",
        "accuracy, patients: 10 patients at 0.95, correlation 0.3",
        "accuracy, patients: 10 uneven patients at 0.99, correlation 1",
        "balanced accuracy: classes of 5 and 400 at (0.6, 0.98), correlation 0",
        "balanced accuracy, patients: 3 of 30 patients have the rare class at (0.9, 0.9), "
        "correlation 1",
        "difference: 300 specimens, nested at (0.9, 0.99), correlation 0",
        "balanced difference: classes of 15 and 385, nested at (0.9, 0.93), correlation 0",
        "difference, patients: 5 patients, one clustered at (0.9, 0.9), correlation 0.3",
        "spending, patients: 5 patients at (1, 0.05), correlation 0.7",
        "AUC: classes of 15 and 385 at 0.85, spread 3, correlation 0",
        "AUC, patients: 1 of 20 patients has the rare class at 0.5, spread 3, correlation 0.9",
        "difference, seeds: 1,000 specimens, 2 seeds at 0.6, luck (0.2, 0), shared 0",
        "off-policy: 2,000 episodes at (0.99, 0.99, 0.9), logged by (0.9, 0.3, 0.02)",
    ],
)
def test_neither_end_misses_more_than_its_share(name):
    too_high, too_low, _ = SIMULATION["measure"](CASES[name], REPEATS)
    assert max(too_high, too_low) <= binom.ppf(0.999, REPEATS, 0.025) / REPEATS


@pytest.mark.parametrize("count", [1, 10, 40, 200])
def test_independent_flags_are_covered_at_every_rate(count):
    rights, rates = np.arange(count + 1), np.linspace(0, 1, 501)[:, None]
    low, high = np.transpose([accuracy_interval(np.arange(count) < x) for x in rights])
    for misses in (low > rates, high < rates):
        assert (binom.pmf(rights, count, rates) * misses).sum(1).max() <= 0.025 + 1e-9


def test_one_answer_for_everything_never_beats_guessing():
    random = np.random.default_rng(0)
    for classes in (2, 3, 10, 100):
        labels = np.arange(classes).repeat(random.integers(1, 200, classes))
        for groups in (None, labels, random.integers(20, size=len(labels))):
            assert accuracy_interval(labels == 0, groups, labels)[0] < 1 / classes


def test_large_samples_are_hardly_wider_than_the_normal_approximation():
    labels = np.arange(10_000) % 10
    first, second = np.random.default_rng(0).random((2, len(labels))) < 0.98
    for strata in (None, labels):
        for values, interval in (
            (first, accuracy_interval(first, None, strata)),
            (1.0 * first - second, difference_interval(first, second, None, strata)),
        ):
            assert np.ptp(interval) < 1.05 * 2 * 1.96 * values.std() / len(labels) ** 0.5
