"""Verdicts on simulated policies, which gather evidence at known rates."""

import re
from dataclasses import replace

import numpy as np
import pytest
from evaluation.beliefs import scored_from, two_class_task

from activeimg.agents.stopping import ConfidenceStop, LearnedStop
from activeimg.evaluation.comparison import compare_scores
from activeimg.evaluation.trials import Trials
from activeimg.reporting.text import tables
from activeimg.reporting.verdict import verdict

STEADY, EAGER = (1,) * 6, (1.4, 2, 0, 0, 0, 0)  # about the same evidence in all
STRONG, WEAK, BLIND = (0.9,) * 6, (0.4,) * 6, (0.001,) * 6
CONTROLS = "fixed", "low-res", "frozen"


def simulate(rates, count=1000, share=0.5, seeds=1, seed=0, bias=None, **settings):
    """Policies whose looks each give evidence of a strength, in standard deviations."""
    random, task = np.random.default_rng(seed), two_class_task(budget=6, **settings)
    labels = (np.arange(count) < share * count).astype(int)

    def play(name):
        rate = np.array(rates[name])
        seen = random.normal(rate * (2 * labels[:, None] - 1))
        return scored_from(task, (2 * rate * seen).cumsum(1) + (bias or {}).get(name, 0), labels)

    trials = {name: Trials([[play(name)] for _ in range(seeds)], episodes=1000) for name in rates}
    return {name: replace(x, halved=x) for name, x in trials.items()}


def judge(trials):
    policies = {name: x.pooled[0].summary() | {"optics": None} for name, x in trials.items()}
    seeds = [*range(len(trials["adaptive"].scored))]
    result = {"policies": policies, "seeds": seeds, **compare_scores(trials)}
    return result, verdict(result)


def judged(rates, *arguments, **options):
    return judge(simulate(rates, *arguments, **options))


def against(adaptive, controls, **others):
    return {"adaptive": adaptive, **dict.fromkeys(CONTROLS, controls), **others}


def stopping_at(trials, rule):
    return replace(trials, scored=[[x.under(rule) for x in folds] for folds in trials.scored])


def test_each_saving_is_that_of_a_saved_run_and_stands_beside_its_accuracy():
    result, sentence = judged(against(EAGER, STEADY), 4000)
    assert result["findings"]["adapting_pays"] and result["findings"]["use"] == "adaptive"
    assert sentence.startswith("Adapting pays")
    points = re.findall(r"([\d.]+%) in ([\d.]+) looks for (\w+)", sentence)
    early = [result["policies"][name]["early_stop"] for name in ("adaptive", "fixed")]
    assert [x[:2] for x in points] == [
        *((f"{x['accuracy']:.2%}", f"{x['mean_acquisitions']:.3g}") for x in early),
        (f"{result['policies']['fixed']['accuracy']:.2%}", "6"),
    ]
    assert sentence.count(" looks") == len(points)
    assert all(len(row) == len(header) for _, header, rows in tables(result) for row in rows)


@pytest.mark.parametrize("equal", CONTROLS)
def test_adapting_must_beat_every_control(equal):
    result, sentence = judged(against(STRONG, WEAK) | {equal: STRONG})
    assert (result["findings"]["adapting_pays"], result["findings"]["use"]) == (False, equal)
    assert sentence.startswith("Adapting gives no measurable gain") and "one seed" in sentence
    named = {"fixed": "design (r0c0, r0c2, r0c4,", "frozen": "design (frozen: r0c0,"}
    assert named.get(equal, "use low-res") in sentence


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (None, "low-res was not compared"),
        ({"halved": simulate({"x": BLIND})["x"]}, "low-res was still improving"),
        ({"halved": None}, "not known whether low-res had stopped improving"),
        ({"episodes": 400}, "under half as many episodes"),
    ],
)
def test_the_verdict_waits_for_a_control_that_is_missing_or_undertrained(change, reason):
    trials = simulate(against(STRONG, WEAK))
    assert judge(trials)[0]["findings"]["adapting_pays"]
    control = trials.pop("low-res")
    result, sentence = judge(trials | ({"low-res": replace(control, **change)} if change else {}))
    assert not result["findings"]["adapting_pays"]
    assert reason in sentence and "adapting gains" not in sentence


@pytest.mark.parametrize("threshold", [0.8, 1])
def test_another_stop_rule_alone_is_no_gain(threshold):
    def pays(seed):
        trials = simulate(against(WEAK, BLIND, fixed=WEAK), 400, seed=seed)
        trials["adaptive"] = stopping_at(trials["adaptive"], ConfidenceStop(threshold))
        trials["fixed"] = stopping_at(trials["fixed"], ConfidenceStop(1.7 - threshold))
        return compare_scores(trials)["findings"]["adapting_pays"]

    assert sum(map(pays, range(40))) <= 2


def test_a_learned_exit_alone_is_no_gain():
    """Its confidences are useless, so only a control with the same exit can match it."""
    scored = simulate({"adaptive": WEAK}, 4000)["adaptive"].scored[0][0]
    odds = np.log(scored.outcomes.probabilities[..., 1] / scored.outcomes.probabilities[..., 0])
    scored = scored_from(scored.task, np.sign(odds), scored.labels)
    scored.outcomes.exit_logits = np.abs(odds)[..., None] - [3, 2, 1]
    exits = [LearnedStop(0.01 * (column + 1), column) for column in range(3)]
    trials = Trials([[scored.under(exits[1])]], exits=exits)
    assert np.array_equal(trials.correct_at_cost_of(trials), trials.correct(early=True))
    by_threshold = replace(trials, exits=()).correct_at_cost_of(trials)
    assert by_threshold.mean() < trials.correct(early=True).mean() - 0.01


def test_noise_seldom_earns_a_recommendation():
    rates = against(BLIND, BLIND, random=BLIND, greedy=BLIND)
    findings = [compare_scores(simulate(rates, 60, seed=n))["findings"] for n in range(60)]
    assert sum(x["use"] is not None for x in findings) <= 2
    assert not any(x["adapting_pays"] for x in findings)
    assert judged(rates, 200)[1].startswith("Nothing can be recommended")


def with_patients(trials, patients):
    def named(one):
        scored = [[replace(x, groups=list(map(str, patients))) for x in y] for y in one.scored]
        return replace(one, scored=scored, halved=one.halved and named(one.halved))

    return {name: named(x) for name, x in trials.items()}


def test_a_flawless_run_on_few_patients_beats_guessing_only_if_they_hold_both_classes():
    trials = simulate(against((9,) * 6, (9,) * 6), 400)
    mixed, apart = (with_patients(trials, x) for x in (np.arange(400) % 4, np.arange(400) // 100))
    assert compare_scores(mixed)["findings"]["use"] == "fixed"
    assert compare_scores(apart)["findings"]["use"] is None


def test_a_flawless_agent_is_not_denied_its_gain():
    trials = with_patients(simulate(against((9,) * 6, (0.25,) * 6), 600), np.arange(600) % 8)
    assert compare_scores(trials)["findings"]["adapting_pays"]


def test_a_large_lead_that_few_patients_cannot_confirm_recommends_nothing():
    trials = with_patients(simulate(against((1.2,) * 6, (0.45,) * 6), 150), np.arange(150) % 3)
    result, sentence = judge(trials)
    assert (result["findings"]["adapting_pays"], result["findings"]["use"]) == (False, None)
    assert sentence.startswith("It is too early to say") and "--folds 5" in sentence


def test_a_baseline_that_wins_is_named():
    result, sentence = judged(against(WEAK, WEAK) | {"low-res": STEADY})
    assert result["findings"]["use"] == "low-res"
    assert "so use low-res" in sentence and "use this fixed design" not in sentence


def test_siding_with_the_common_class_is_no_gain():
    result, sentence = judged(against(WEAK, WEAK), 2000, share=0.05, bias={"adaptive": -4})
    assert result["differences"]["fixed"]["full_budget"]["ci"][0] > 0.05
    assert sentence.startswith("Adapting does worse") and "balanced accuracy" in sentence


def test_in_seconds_a_faster_full_frame_is_recommended():
    rates = against(EAGER, STEADY, full=(2,) * 6)
    _, sentence = judged(rates, seconds={"exposure": 0.01, "stage_move": 0.1})
    assert "in 0.66 s for fixed" in sentence
    assert re.search(r"One full frame is faster, 0.01 s against [\d.]+, so use full", sentence)
    assert "faster" not in judged(rates, seconds={"pixel": 0.001})[1]


def test_the_luck_of_a_seed_cancels_against_its_own_frozen_run():
    def trials(extra):
        runs = [
            simulate({"x": (x + extra,) * 6}, 4000, seed=n) for n, x in enumerate((0.1, 0.2, 0.3))
        ]
        return Trials([run["x"].scored[0] for run in runs])

    gains = compare_scores({"adaptive": trials(0.1), "frozen": trials(0), "fixed": trials(0)})
    assert gains["findings"]["gains"]["frozen"]["clear"]
    assert not gains["findings"]["gains"]["fixed"]["clear"]


def test_a_simpler_baseline_that_does_as_well_as_the_design_is_named():
    assert "fixed does not measurably beat low-res" in judged(against(STEADY, STEADY))[1]


def test_a_budget_that_is_too_small_is_not_blamed_on_the_data():
    _, sentence = judged(against(BLIND, BLIND, full=STEADY), 200)
    assert "reading everything beats" in sentence and "add data" not in sentence


def test_without_a_fixed_design_the_policies_are_only_ranked():
    _, sentence = judged({"adaptive": (0.5,) * 6, "random": (0.1,) * 6, "full": STEADY})
    assert "adaptive's accuracy is above random, and below full" in sentence
