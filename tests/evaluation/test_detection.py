import numpy as np
import pytest
from evaluation.beliefs import scored_from, two_class_task

from activeimg.evaluation.detection import Detection
from activeimg.evaluation.intervals import auc_and_interval
from activeimg.evaluation.scores import calibration_error

EVEN_COSTS = 1 - np.eye(2)


def test_every_score_matches_a_count_by_hand():
    task = two_class_task(budget=2, reward__cost=0.01, reward__error_costs={"sick": {"healthy": 9}})
    labels = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    odds = np.array([9, 2, 1, -1, 3, -2, 0.5, -2, -9, -9]).repeat(2).reshape(-1, 2)
    scored = scored_from(task, odds, labels, list("aabbaccdde"))
    scores = scored.summary() | Detection(1, prevalence=0.1).summary(scored, early=True)

    assert scores["confusion"] == [[4, 2], [1, 3]]
    assert (scores["sensitivity"], scores["specificity"]) == (3 / 4, 4 / 6)
    assert scores["balanced_accuracy"] == pytest.approx((3 / 4 + 4 / 6) / 2)
    assert scores["auc"] == pytest.approx((6 + 5 + 5 + 4) / 24)
    spared = scores["negative_patients"]
    assert (spared["patients"], spared["flagged"], spared["false_positive_rate"]) == (3, 1, 1 / 5)
    errors, looks = 0.1 * 9 / 4 + 0.9 * 2 / 6, 0.1 * 7 / 4 + 0.9 * 10 / 6
    assert scores["at_prevalence"]["expected_cost"] == pytest.approx(errors + 0.01 * looks)
    assert scores["at_prevalence"]["precision"] == pytest.approx(0.075 / (0.075 + 0.3))


def test_scores_that_need_a_missing_class_are_null():
    scored = scored_from(two_class_task(), -np.ones((5, 3)), np.zeros(5, int))
    scores = Detection(1, prevalence=0.1).summary(scored, early=False)
    assert scores["specificity"] == 1
    assert scores["sensitivity"] is scores["auc"] is scores["at_prevalence"] is None


@pytest.mark.parametrize(
    ("sizes", "positive"),
    [
        ({"Parasitized": 90, "Uninfected": 10}, 0),
        ({"abnormal": 90, "normal": 10}, 0),
        ({"no_tumour": 10, "tumour": 90}, 1),
        ({"0": 10, "1": 90}, 1),
        ({"ring": 10, "smooth": 90}, 0),
        ({"a": 50, "b": 50}, 1),
    ],
)
def test_the_positive_class_is_the_one_that_a_lab_would_detect(sizes, positive):
    assert Detection.choose(sizes, EVEN_COSTS).positive == positive
    other = list(sizes)[1 - positive].upper()
    assert Detection.choose(sizes, EVEN_COSTS, positive=other).positive == 1 - positive


def test_the_area_counts_ties_as_half_and_a_perfect_one_keeps_an_interval():
    positive = np.arange(40) < 10
    assert auc_and_interval(np.zeros(40), positive)[0] == 0.5
    area, (low, high) = auc_and_interval(positive * 1.0, positive)
    assert area == high == 1 and low == pytest.approx(0.025 ** (1 / 10))  # as for 10 right of 10


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    confidences, correct = np.repeat([0.7, 1.0], 10), np.tile(np.arange(10) < 7, 2)
    assert calibration_error(confidences, correct) == pytest.approx(0.3 / 2)
