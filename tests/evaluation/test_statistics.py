import numpy as np
import pytest

from activeimg.evaluation.calibration import calibrate_stop
from activeimg.evaluation.intervals import accuracy_interval, difference_interval, mean_of
from activeimg.evaluation.outcomes import Outcomes
from activeimg.evaluation.scores import paired_difference


def test_independent_flags_get_the_exact_interval_of_newcombes_examples():
    assert accuracy_interval(np.arange(263) < 81) == pytest.approx((0.2527, 0.3676), abs=1e-4)
    assert accuracy_interval(np.zeros(20, bool)) == pytest.approx((0, 0.1684), abs=1e-4)


def test_patients_who_are_all_right_or_all_wrong_count_as_one_specimen_each():
    for right in range(13):
        correct = np.arange(12) < right
        by_patient = accuracy_interval(correct.repeat(40), np.arange(12).repeat(40))
        assert by_patient == pytest.approx(accuracy_interval(correct))


def test_intervals_hold_their_estimate_and_mirror_and_widen_with_the_level():
    random = np.random.default_rng(0)
    for _ in range(300):
        count, seeds = random.choice([1, 2, 7, 60]), random.integers(1, 4)
        first, second = random.random((2, seeds, count)) < random.choice(
            [0, 0.3, 0.9, 1], (2, 1, 1)
        )
        groups, strata = (
            random.integers(x, size=count) if x else None for x in random.choice(6, 2)
        )
        low, high = accuracy_interval(first, groups, strata)
        assert 0 <= low <= mean_of(first, strata) <= high <= 1 and low < high
        assert accuracy_interval(~first, groups, strata) == pytest.approx((1 - high, 1 - low))

        design = groups, strata, random.random() < 0.5
        low, high = difference_interval(first, second, *design)
        assert -1 <= low <= mean_of(first, strata) - mean_of(second, strata) <= high <= 1
        assert difference_interval(second, first, *design) == pytest.approx((-high, -low))
        lower, higher = difference_interval(first, second, *design, level=0.99)
        assert lower <= low + 1e-9 and high <= higher + 1e-9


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


def test_five_patients_who_each_favour_a_policy_at_random_seldom_give_a_claim():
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
    assert 0.95 < np.mean((intervals[:, 0] < 0.79) & (intervals[:, 1] > 0.79)) < 0.995


def test_lucky_seeds_are_not_taken_for_a_better_policy():
    random = np.random.default_rng(0)

    def seeds(mean):
        return random.random((3, 2000)) < random.normal(mean, 0.03, (3, 1))

    pairs = [(seeds(0.8), seeds(0.8)) for _ in range(200)]
    assert np.mean([paired_difference(a[0], b[0], None)["clear"] for a, b in pairs]) > 0.4
    assert np.mean([paired_difference(a, b, None)["clear"] for a, b in pairs]) < 0.08
    assert paired_difference(seeds(0.9), seeds(0.7), None)["clear"]
