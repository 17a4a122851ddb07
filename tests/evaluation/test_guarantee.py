"""Guarantees hold over many resamples, and confidences are right without changing an answer."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from activeimg.agents.confidence import Calibration
from activeimg.agents.stopping import ConfidenceStop, LearnedStop
from activeimg.evaluation.calibration import NEVER
from activeimg.evaluation.confidence import fit_calibration
from activeimg.evaluation.guarantee import Goal, choose_stop
from activeimg.evaluation.outcomes import Outcomes
from activeimg.evaluation.risk import Units, units_needed
from activeimg.tasks.stop_settings import StopConfig

CLASSES = ("ill", "well")
EXIT_ODDS = np.linspace(6, 0.2, 15)
EXITS = [LearnedStop(0.001 * (column + 1), column) for column in range(len(EXIT_ODDS))]
RESAMPLES, LEVEL = 100, 0.8


def population(patients, per_patient, random):
    """Beliefs about ill specimens. In one patient out of five, the first look misleads."""
    steps = random.normal(1.5, 1.4, (patients, per_patient, 3))
    steps[..., 0] -= 3.5 * (random.random((patients, 1)) < 0.2)
    steps[..., 1:] += 1
    odds = steps.cumsum(2).reshape(-1, 3)
    ill = 1 / (1 + np.exp(-odds))
    exit_logits = np.abs(odds)[..., None] - EXIT_ODDS
    outcomes = Outcomes(np.stack([ill, 1 - ill], 2), None, None, None, exit_logits)
    return outcomes, np.arange(patients).repeat(per_patient).astype(str)


def choose(outcomes, patients=None, learned=(), rule=None, digests=None, **settings):
    count = len(outcomes.probabilities)
    goal = Goal(StopConfig(**settings), CLASSES, count, np.zeros(count), patients, digests)
    return choose_stop(goal, outcomes, learned, rule)


def broken_share(patients, per_patient, learned=(), **settings):
    """The share of resamples whose promise is false, and the mean steps that their rules take."""
    random, truths, broken, taken = np.random.default_rng(0), {}, [], []
    fresh, _ = population(30_000, 1, random)
    answers = fresh.probabilities.argmax(2)
    wanted = 0 if "sensitivity" in settings else answers[:, -1]
    for _ in range(RESAMPLES):
        outcomes, names = population(patients, per_patient, random)
        names = names if per_patient > 1 else None
        rule, record = choose(outcomes, names, learned, guarantee=LEVEL, **settings)
        if rule not in truths:
            steps = fresh.stop_steps(rule)
            truths[rule] = (answers[range(30_000), steps] != wanted).mean(), steps.mean() + 1
        broken.append(truths[rule][0] > record["bound"])
        taken.append(truths[rule][1])
    return np.mean(broken), np.mean(taken)


@pytest.mark.parametrize(
    ("patients", "per_patient", "settings"),
    [
        (150, 1, {"tolerance": 0.1}),
        (150, 1, {"tolerance": 0.1, "learned": EXITS}),
        (40, 8, {"tolerance": 0.12}),
        (150, 1, {"sensitivity": 0.9, "sensitivity_class": "ill"}),
        (40, 8, {"sensitivity": 0.88, "sensitivity_class": "ill"}),
        (20, 1, {"tolerance": 0.01}),
    ],
)
def test_the_promise_is_kept_at_its_level_and_still_saves_looks(patients, per_patient, settings):
    broken, steps = broken_share(patients, per_patient, **settings)
    assert broken <= 1 - LEVEL
    assert steps < 2.8  # of 3


def test_taking_a_patients_specimens_as_independent_breaks_the_promise():
    assert broken_share(12, 30, tolerance=0.15, unit="specimen")[0] > 1 - LEVEL
    assert broken_share(12, 30, tolerance=0.15)[0] <= 1 - LEVEL


def steady(count, confidence=0.9):
    return Outcomes(np.tile([confidence, 1 - confidence], (count, 2, 1)), None, None, None)


@pytest.mark.parametrize("per_patient", [1, 3])
def test_one_percent_at_95_needs_299_units(per_patient):
    def verdict(units):
        patients = np.arange(units).repeat(per_patient) if per_patient > 1 else None
        return choose(steady(units * per_patient), patients, tolerance=0.01, guarantee=0.95)

    (bold, enough), (cautious, too_few) = verdict(299), verdict(298)

    assert (enough["guaranteed"], enough["bound"], bold.confidence) == (True, 0.01, 0.5)
    assert (too_few["guaranteed"], too_few["bound"]) == (False, 0.0101)
    assert cautious.confidence >= 0.99
    unit = "patient" if per_patient > 1 else "specimen"
    assert f"needs 299 calibration {unit}s and there are 298" in too_few["statement"]
    assert "at most 1.01% of" in too_few["statement"]


@pytest.mark.parametrize("guarantee", [0.95, None])
def test_a_tolerance_is_not_spent_on_dropping_a_rare_class(guarantee):
    ill = np.full((2000, 2), 0.02)  # the first look shows nothing
    ill[:20, 1] = 0.99
    outcomes = Outcomes(np.stack([ill, 1 - ill], 2), None, None, None)
    rule, record = choose(outcomes, tolerance=0.02, guarantee=guarantee)
    assert outcomes.stop_steps(rule)[:20].all()
    assert record["guaranteed"] == bool(guarantee)


@pytest.mark.parametrize(("guarantee", "count"), [(None, 2000), (0.95, 2000), (0.95, 200)])
def test_a_sensitivity_is_not_bought_with_the_other_class(guarantee, count):
    labels = np.arange(count) % 2
    ill = np.stack([np.full(count, 0.6), np.where(labels, 0.001, 0.999)], 1)
    outcomes = Outcomes(np.stack([ill, 1 - ill], 2), None, None, None)
    settings = StopConfig(sensitivity=0.9, sensitivity_class="ill", guarantee=guarantee)
    rule, record = choose_stop(Goal(settings, CLASSES, count, labels), outcomes)
    assert outcomes.stop_steps(rule).all()
    assert record["guaranteed"] and "early answers differ" in record["statement"]


def test_a_run_that_never_stops_needs_no_units():
    outcomes = Outcomes(np.tile([[1.0, 0], [0, 1]], (16, 1, 1)), None, None, None)
    rule, record = choose(outcomes, tolerance=0.02, guarantee=0.95)
    assert (rule, record["guaranteed"], record["bound"]) == (NEVER, True, 0)


def test_copies_of_an_image_count_once():
    _, record = choose(steady(400), digests=["a", "b"] * 200, tolerance=0.01, guarantee=0.95)
    assert (record["guaranteed"], record["units"]) == (False, 2)


@pytest.mark.parametrize(("count", "confidence"), [(20, 0.9), (200, 0.1)])
def test_a_sensitivity_that_cannot_be_shown_spends_the_whole_budget(count, confidence):
    rule, record = choose(steady(count, confidence), sensitivity=0.95, sensitivity_class="ill")
    assert (rule, record["guaranteed"], record["units_needed"]) == (NEVER, False, 59)
    assert "never stops early" in record["statement"]


@pytest.mark.parametrize(("confidence", "guaranteed"), [(0.5, False), (0.9999, True)])
def test_a_rule_set_by_hand_is_tested_and_kept(confidence, guaranteed):
    outcomes, own = population(400, 1, np.random.default_rng(0))[0], ConfidenceStop(confidence)
    rule, record = choose(outcomes, rule=own, tolerance=0.02, guarantee=0.95)
    assert (rule, record["guaranteed"]) == (own, guaranteed)


def test_without_a_level_the_statement_says_that_it_is_an_estimate():
    _, record = choose(steady(1000), tolerance=0.01)
    assert not record["guaranteed"]
    assert record["statement"].startswith("An estimate, not a guarantee")


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_bound_on_specimens_is_clopper_and_pearsons(count, share):
    failed = np.arange(count) < share * count
    exact = binomtest(int(failed.sum()), count, alternative="less").proportion_ci(0.95).high
    assert Units(np.arange(count)).bound(failed, 0.95) == pytest.approx(exact, abs=1e-6)
    assert units_needed(0.01, 0.95) == 299


@given(st.integers(0, 1000), st.integers(2, 5))
def test_the_answer_follows_from_the_probabilities_and_the_weights(seed, classes):
    generator = torch.Generator().manual_seed(seed)
    logits, shifts = (4 * torch.randn(n, classes, generator=generator) for n in (50, 2))
    weights = torch.randint(1, 20, (classes,), generator=generator)

    def believe(weights):
        return Calibration([0.1, 3], shifts.tolist(), weights)(logits, torch.arange(50) % 2)

    even, weighted, of_format_3 = map(believe, ([1] * classes, weights.tolist(), None))
    assert torch.equal(even.confidence, even.probabilities.amax(1))
    assert torch.equal(weighted.answer, (even.probabilities * weights).argmax(1))
    assert torch.equal(of_format_3.answer, logits.argmax(1))


def test_an_overconfident_balanced_network_gets_right_confidences_for_a_rare_class():
    random = np.random.default_rng(0)

    def draw(count):
        labels = (random.random(count) < 0.05).astype(int)
        evidence = random.normal((2 * labels[:, None] - 1) * [0.5, 1.2], 1) * [1, 2.4]
        return torch.tensor(np.stack([0 * evidence, 3 * evidence], 2)).float(), labels

    logits, labels = draw(4000)
    calibration = fit_calibration(Outcomes(logits.softmax(2).numpy(), None, None, None), labels)
    logits, labels = draw(40_000)
    belief = calibration(logits, torch.tensor([1, 0]))

    stated, answers = belief.confidence.numpy(), belief.answer.numpy()
    assert (answers == logits.argmax(2).numpy()).mean() > 0.95
    for step, answer in np.ndindex(2, 2):
        chosen = answers[:, step] == answer
        right = (labels[chosen] == answer).mean()
        assert stated[chosen, step].mean() == pytest.approx(right, abs=0.04)
        assert (right < 0.5) == answer
