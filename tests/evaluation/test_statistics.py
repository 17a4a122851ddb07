import numpy as np
import pytest

from activeimg.evaluation.calibration import calibrate_stop
from activeimg.evaluation.intervals import accuracy_interval, difference_interval
from activeimg.evaluation.outcomes import Outcomes
from activeimg.evaluation.scores import paired_difference


def test_wilson_interval_matches_newcombes_examples():
    assert accuracy_interval(np.arange(263) < 81) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert accuracy_interval(np.zeros(20, bool)) == pytest.approx((0, 0.1611), abs=1e-4)


def test_errors_that_cluster_in_patients_widen_the_interval():
    correct, patients = np.arange(1000) >= 200, [str(n // 100) for n in range(1000)]
    assert np.ptp(accuracy_interval(correct, patients)) > 5 * np.ptp(accuracy_interval(correct))
    everything = np.ones(1000, bool)
    by_patient = difference_interval(everything, correct, patients)
    assert by_patient[0] <= 0 < difference_interval(everything, correct)[0]


def test_equal_policies_are_seldom_told_apart_and_unequal_ones_are():
    random = np.random.default_rng(0)

    def claims(first, second):
        pairs = ((random.random(300) < first, random.random(300) < second) for _ in range(1000))
        return np.mean([paired_difference(*pair, None)["clear"] for pair in pairs])

    assert claims(0.9, 0.9) < 0.07
    assert claims(0.95, 0.8) > 0.95


def test_no_gain_is_claimed_from_two_specimens_or_one_patient():
    assert not paired_difference(np.ones(2, bool), np.zeros(2, bool), None)["clear"]
    assert not paired_difference(np.ones(90, bool), np.zeros(90, bool), ["a"] * 90)["clear"]


def test_five_patients_who_each_favour_a_policy_at_random_seldom_give_a_claim(monkeypatch):
    monkeypatch.setattr("activeimg.evaluation.intervals.RESAMPLES", 50)
    random, patients = np.random.default_rng(0), [str(n // 100) for n in range(500)]

    def flags():
        return random.random(500) < random.uniform(0.6, 1, 5).repeat(100)

    claims = [paired_difference(flags(), flags(), patients)["clear"] for _ in range(500)]
    assert np.mean(claims) < 0.08


def wandering_beliefs(count, seed):
    log_odds = np.random.default_rng(seed).normal(1.2, 1.6, (count, 6)).cumsum(1)
    log_odds[::2] *= -1  # classes of one size
    first = 1 / (1 + np.exp(-log_odds))
    return Outcomes(np.stack([first, 1 - first], 2), None, None, None)


def test_the_stop_rule_keeps_its_tolerance_on_fresh_episodes():
    rule = calibrate_stop(wandering_beliefs(5000, seed=0), tolerance=0.01)
    fresh = wandering_beliefs(20_000, seed=1)
    answers, steps = fresh.probabilities.argmax(2), fresh.stop_steps(rule)
    assert 0.004 < (answers[range(20_000), steps] != answers[:, -1]).mean() < 0.014
    assert steps.mean() < 3


def test_a_tiny_calibration_split_gives_a_cautious_rule():
    assert calibrate_stop(wandering_beliefs(5, seed=0), tolerance=0.01).confidence >= 0.99


def test_balanced_intervals_cover_the_truth_when_one_class_is_rare():
    random, labels = np.random.default_rng(0), np.arange(400) < 15
    draws = (random.random(400) < np.where(labels, 0.6, 0.98) for _ in range(1000))
    intervals = np.array([accuracy_interval(correct, strata=labels) for correct in draws])
    assert 0.92 < np.mean((intervals[:, 0] < 0.79) & (intervals[:, 1] > 0.79)) < 0.99


def test_lucky_seeds_are_not_taken_for_a_better_policy():
    random = np.random.default_rng(0)

    def seeds(mean):
        return random.random((3, 2000)) < random.normal(mean, 0.03, (3, 1))

    pairs = [(seeds(0.8), seeds(0.8)) for _ in range(200)]
    assert np.mean([paired_difference(a[0], b[0], None)["clear"] for a, b in pairs]) > 0.4
    assert np.mean([paired_difference(a, b, None)["clear"] for a, b in pairs]) < 0.08
    assert paired_difference(seeds(0.9), seeds(0.7), None)["clear"]
