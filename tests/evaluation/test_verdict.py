"""Verdicts on simulated policies, which gather evidence at known rates."""

import re

import numpy as np
from evaluation.beliefs import scored_from, two_class_task

from activeimg.evaluation.comparison import compare_scores
from activeimg.reporting.text import tables, threshold_notice
from activeimg.reporting.verdict import verdict

STEADY, EAGER = (1,) * 6, (1.4, 2, 0, 0, 0, 0)  # about the same evidence in all


def judged(rates, count=4000, share=0.5, seeds=1, seed=0, bias=None, **settings):
    """Compare policies whose looks each give evidence of a strength, in standard deviations."""
    random, task = np.random.default_rng(seed), two_class_task(budget=6, **settings)
    labels = (np.arange(count) < share * count).astype(int)

    def play(name):
        rate = np.array(rates[name])
        seen = random.normal(rate * (2 * labels[:, None] - 1))
        return scored_from(task, (2 * rate * seen).cumsum(1) + (bias or {}).get(name, 0), labels)

    scored, tuning = ({x: [[play(x)] for _ in range(seeds)] for x in rates} for _ in range(2))
    policies = {name: grid[0][0].summary() | {"optics": None} for name, grid in scored.items()}
    result = {"policies": policies, "seeds": [*range(seeds)], **compare_scores(scored, tuning)}
    return result, verdict(result)


def test_the_two_savings_are_told_apart():
    result, sentence = judged({"adaptive": EAGER, "fixed": STEADY}, seeds=3)
    pattern = (
        r"At equal accuracy .*, stopping early cuts 6 looks to (.*), and adapting cuts that to"
    )
    stopping, adapting = map(float, re.fullmatch(pattern + r" (.*)\.", sentence).groups())
    assert 1 < adapting < 2 < stopping < 6
    own = result["policies"]["adaptive"]["early_stop"]["mean_acquisitions"]
    assert f"adaptive takes {own:.3g} of its 6" in threshold_notice(result)
    assert all(len(row) == len(header) for _, header, rows in tables(result) for row in rows)


def test_equal_policies_seldom_give_a_gain_though_their_thresholds_differ():
    results = [judged({"adaptive": STEADY, "fixed": STEADY}, 600, seed=n) for n in range(20)]
    findings = [result["findings"] for result, _ in results]
    assert sum(x["adapting"]["saving"]["ci"][0] > 0 for x in findings) > 3  # the trap
    assert sum(x["adapting_pays"] for x in findings) <= 1
    sentence = next(
        sentence for result, sentence in results if result["findings"]["use"] == "fixed"
    )
    assert "no measurable gain" in sentence and "one seed" in sentence
    assert "use this fixed design (r0c0, r0c2, r0c4, r0c6, r0c8, r2c0)" in sentence


def test_a_tiny_test_set_does_not_show_equal_accuracy():
    _, sentence = judged({"adaptive": (3,) * 6, "fixed": (3,) * 6}, count=40)
    assert "may lose up to" in sentence and "equal" not in sentence


def test_a_baseline_that_wins_is_named():
    weak = (0.4,) * 6
    result, sentence = judged({"adaptive": weak, "fixed": weak, "low-res": STEADY}, 1000)
    assert result["findings"]["use"] == "low-res"
    assert "so use low-res" in sentence and "use this fixed design" not in sentence


def test_siding_with_the_common_class_is_no_gain():
    weak = (0.3,) * 6
    rates = {"adaptive": weak, "fixed": weak}
    result, sentence = judged(rates, 2000, share=0.05, bias={"adaptive": -4})
    assert result["differences"]["fixed"]["full_budget"]["ci"][0] > 0.1
    assert sentence.startswith("Adapting does worse") and "balanced accuracy" in sentence


def test_in_seconds_a_faster_full_frame_is_recommended():
    rates = {"adaptive": EAGER, "fixed": STEADY, "full": (2,) * 6}
    _, sentence = judged(rates, 1000, seconds={"exposure": 0.01, "stage_move": 0.1})
    assert "cuts 0.66 s to" in sentence
    assert re.search(r"one full frame is faster, 0.01 s against [\d.]+, so use full", sentence)
    assert "faster" not in judged(rates, 1000, seconds={"pixel": 0.001})[1]


def test_the_luck_of_a_seed_cancels_where_a_design_is_set_against_itself():
    random, task = np.random.default_rng(0), two_class_task(budget=6)
    labels = np.arange(4000) % 2

    def play(rate):
        seen = random.normal(rate * (2 * labels[:, None] - 1), size=(4000, 6))
        return [scored_from(task, (2 * rate * seen).cumsum(1), labels)]

    seeds = 0.7, 0.8, 1
    grids = ({x: [*map(play, seeds)] for x in ("adaptive", "fixed")} for _ in range(2))
    result = compare_scores(*grids)
    assert np.ptp(result["over_seeds"]["fixed"]["accuracy_by_seed"]) > 0.02
    assert result["findings"]["stopping"]["equal_accuracy"]


def test_a_better_first_answer_is_not_adapting():
    result, sentence = judged({"adaptive": (3, 0, 0, 0, 0, 0), "fixed": STEADY}, 1000)
    assert result["findings"]["adapting"]["spent"] == 1
    assert "adapting cuts" not in sentence


def test_a_simpler_baseline_that_does_as_well_as_the_design_is_named():
    _, sentence = judged({"adaptive": STEADY, "fixed": STEADY, "low-res": STEADY}, 1000)
    assert "fixed does not measurably beat low-res" in sentence


def test_a_budget_that_is_too_small_is_not_blamed_on_the_data():
    blind = (0.001,) * 6
    _, sentence = judged({"adaptive": blind, "fixed": blind, "full": STEADY}, 200)
    assert "reading everything beats" in sentence and "add data" not in sentence


def test_guessing_is_not_recommended():
    _, sentence = judged({"adaptive": (0.001,) * 6, "fixed": (0.001,) * 6}, 200)
    assert sentence.startswith("Nothing can be recommended")


def test_without_a_fixed_design_the_policies_are_only_ranked():
    _, sentence = judged({"adaptive": (0.5,) * 6, "random": (0.1,) * 6, "full": STEADY}, 1000)
    assert "adaptive's accuracy is above random, and below full" in sentence
