"""What a comparison shows: paired differences, and what stopping early and adapting each save."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from activeimg.evaluation.intervals import accuracy_interval, mean_of
from activeimg.evaluation.scores import accuracies, paired_difference
from activeimg.evaluation.trials import EQUAL_WITHIN, THRESHOLDS, Grid, Trials

DESIGNS = ("fixed", "centre", "bright-field", "dark-field", "dpc", "ring")
"""The policies that take the same actions for every specimen, and can stop early."""
TUNED = ("adaptive", *DESIGNS)
UNBALANCED = 1.5  # the largest class over the smallest


def compare_scores(scored: Mapping[str, Grid], tuning: Mapping[str, Grid]) -> dict[str, Any]:
    """The statistics of `comparison.json`.

    Args:
        scored: Each policy's episodes, all on the same specimens.
        tuning: For the policies in `TUNED`, episodes on other held-out specimens.
    """
    labels = np.concatenate([fold.labels for fold in next(iter(scored.values()))[0]])
    sizes = np.unique(labels, return_counts=True)[1]
    balanced = bool(sizes.max() > UNBALANCED * sizes.min())
    trials = {name: Trials(grid, tuning.get(name, ()), balanced) for name, grid in scored.items()}
    designs = [name for name in DESIGNS if name in trials and "adaptive" in trials]
    design = max(designs, key=lambda name: trials[name].tuning_accuracy(), default=None)
    return {
        "measure": "balanced_accuracy" if balanced else "accuracy",
        "over_seeds": {name: _over_seeds(x) for name, x in trials.items()},
        "differences": _differences(trials, None),
        "balanced_differences": _differences(trials, labels),
        "findings": design and _findings(trials, design),
    }


def _over_seeds(trials: Trials) -> dict[str, Any]:
    first, correct = trials.pooled[0], trials.correct()
    by_seed = correct.mean(1).tolist()
    return {**accuracies(correct, first.labels, first.groups), "accuracy_by_seed": by_seed}


def _differences(trials: Mapping[str, Trials], strata: np.ndarray | None) -> dict[str, Any]:
    """Adaptive less each baseline, apart for the full budget and for stopping early."""
    if (adaptive := trials.get("adaptive")) is None:
        return {}
    groups = adaptive.pooled[0].groups
    return {
        name: {
            mode: paired_difference(adaptive.correct(early), other.correct(early), groups, strata)
            for mode, early in (("full_budget", False), ("early_stop", True))
        }
        for name, other in trials.items()
        if name != "adaptive"
    }


def _findings(trials: Mapping[str, Trials], design: str) -> dict[str, Any]:
    """Take the design from its full budget to stopping early, and from there to adapting."""
    fixed, adaptive = trials[design], trials["adaptive"]
    first = fixed.pooled[0]
    groups, strata = first.groups, first.labels if fixed.balanced else None

    def gain(of: np.ndarray, over: np.ndarray) -> dict[str, Any]:
        return paired_difference(of, over, groups, strata)

    def point(policy: Trials, choices: np.ndarray, before: np.ndarray) -> dict[str, Any]:
        correct, spent = policy.at(choices)
        change = paired_difference(
            correct, fixed.correct(), groups, strata, same_runs=policy is fixed
        )
        return {
            "accuracy": mean_of(correct, strata),
            "spent": float(spent.mean()),
            "confidence": THRESHOLDS[choices].tolist(),
            "change": change,
            "equal_accuracy": change["ci"][0] >= -EQUAL_WITHIN,
            "saving": paired_difference(before, spent, groups, scale=float(budget.max())),
        }

    budget = np.array([scored.spent() for scored in fixed.pooled])
    stops, _ = fixed.cheapest_matching(fixed)
    adapts, spending = adaptive.cheapest_matching(fixed)
    stopping, adapting = point(fixed, stops, budget), point(adaptive, adapts, fixed.at(stops)[1])
    # A bolder threshold alone would save too. Adapting must beat the design at the same spending.
    like_for_like = gain(adaptive.at(adapts)[0], fixed.correct_when_spending(spending))
    at_full_budget = gain(adaptive.correct(), fixed.correct())
    looks_again = bool(adapts.any())  # a policy that answers at once has adapted to nothing
    saves = looks_again and is_gain(adapting["saving"]) and is_gain(like_for_like)
    pays = saves or is_gain(at_full_budget)

    leader = "adaptive" if pays else design
    rivals = {
        name: gain(other.correct(), trials[leader].correct())
        for name, other in trials.items()
        if name not in ("adaptive", design)
    }
    winners = [name for name, result in rivals.items() if name != "full" and is_gain(result)]
    use = max(winners, key=lambda name: rivals[name]["difference"], default=leader)
    frame = first.task.full_frame_seconds if first.task.config.seconds.given else None
    if use == leader:
        taken = (adapting if pays else stopping)["spent"]
    else:
        taken = float(np.mean([scored.spent(True) for scored in trials[use].pooled]))
    is_faster = frame is not None and frame < taken
    if is_faster and "full" in rivals and not is_loss(rivals["full"]):
        use = "full"
    lowest, _ = accuracy_interval(trials[use].correct(), groups, first.labels)
    return {
        "design": design,
        "actions": first.outcomes.answer(0, first.task)["actions"],
        "unit": "seconds" if first.task.config.seconds.given else "acquisitions",
        "full_budget": {
            "accuracy": mean_of(fixed.correct(), strata),
            "spent": budget.mean().item(),
        },
        "stopping": stopping,
        "adapting": adapting,
        "gain_at_full_budget": at_full_budget,
        "gain_at_equal_spending": like_for_like,
        "adapting_saves": saves,
        "adapting_pays": pays,
        "rivals": rivals,
        "faster_full_frame": {"seconds": frame, "against": taken} if is_faster else None,
        "use": use,
        "beats_guessing": lowest > 1 / len(np.unique(first.labels)),
    }


def is_gain(result: Mapping[str, Any]) -> bool:
    return bool(result["ci"][0] > 0)


def is_loss(result: Mapping[str, Any]) -> bool:
    return bool(result["ci"][1] < 0)
