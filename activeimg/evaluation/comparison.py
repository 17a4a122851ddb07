"""What a comparison shows: paired differences, whether adapting pays, and which run to use."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from activeimg.evaluation.intervals import accuracy_interval, mean_of
from activeimg.evaluation.scores import Scored, accuracies, paired_difference
from activeimg.evaluation.trials import Trials

DESIGNS = ("fixed", "centre", "bright-field", "dark-field", "dpc", "ring")
"""The policies that are trained to take the same actions for every specimen."""
UNBALANCED = 1.5  # the largest class over the smallest
MORE_DOUBLINGS = 2  # of a control's training, each taken to cut its error as the last one did
LARGE_LEAD = 0.05  # too much accuracy to give up because few specimens cannot confirm it
SHORTEST_TRAINING = 0.5  # of a control that is to count, as a share of adaptive's episodes

Result = dict[str, Any]


def compare_scores(trials: Mapping[str, Trials]) -> Result:
    """The statistics of `comparison.json`, from each policy's episodes on the same specimens."""
    first = next(iter(trials.values())).pooled[0]
    sizes = np.unique(first.labels, return_counts=True)[1]
    balanced = bool(sizes.max() > UNBALANCED * sizes.min())
    has_findings = "adaptive" in trials and trials.keys() & set(DESIGNS)
    return {
        "measure": "balanced_accuracy" if balanced else "accuracy",
        "over_seeds": {name: _over_seeds(x) for name, x in trials.items()},
        "differences": _differences(trials, None),
        "balanced_differences": _differences(trials, first.labels),
        "findings": _Judge(trials, balanced).findings() if has_findings else None,
    }


def main_controls(design: str, policies: Collection[str]) -> list[str]:
    """Those that must have had enough training before adapting is said to pay."""
    return [name for name in dict.fromkeys([design, "fixed", "low-res"]) if name in policies]


def _over_seeds(trials: Trials) -> Result:
    first, correct = trials.pooled[0], trials.correct()
    by_seed = correct.mean(1).tolist()
    return {**accuracies(correct, first.labels, first.groups), "accuracy_by_seed": by_seed}


def _differences(trials: Mapping[str, Trials], strata: np.ndarray | None) -> Result:
    """Adaptive less each baseline, apart for the full budget and for stopping early."""
    if (adaptive := trials.get("adaptive")) is None:
        return {}
    groups = adaptive.pooled[0].groups
    return {
        name: {
            mode: paired_difference(
                adaptive.correct(early),
                other.correct(early),
                groups,
                strata,
                same_runs=name == "frozen",
            )
            for mode, early in (("full_budget", False), ("early_stop", True))
        }
        for name, other in trials.items()
        if name != "adaptive"
    }


class _Judge:
    """Weighs the runs as they were saved, each under its own stop rule."""

    def __init__(self, trials: Mapping[str, Trials], balanced: bool) -> None:
        self.trials, self.adaptive = trials, trials["adaptive"]
        self.first = self.adaptive.pooled[0]
        self.strata = self.first.labels if balanced else None
        designs = (name for name in DESIGNS if name in trials)
        self.designs = sorted(designs, key=lambda name: -trials[name].tuning_accuracy)
        # The scores pick one policy out of several, so each gets a part of the 5% to be wrong in.
        self.shared_level = 1 - 0.05 / len(trials)

    def findings(self) -> Result:
        trials, design, settings = self.trials, self.designs[0], self.first.task.config
        controls = [*self.designs, *{"low-res"}.intersection(settings.policies), "frozen"]
        # Every one must be beaten, so each may be tested at the whole level.
        gains = {name: self._gain_at_equal_cost(name) for name in controls if name in trials}
        leader = next((name for name, gain in gains.items() if not is_gain(gain)), "adaptive")
        withheld = self._doubt(controls, gains) if leader == "adaptive" else None
        leads = [gain["difference"] for gain in gains.values() if not is_gain(gain)]
        if is_open := min(leads, default=0) >= LARGE_LEAD:
            withheld = {"policy": leader, "reason": "few"}

        rivals = {name: self._lead(name, leader) for name in trials if name != leader}
        winners = [x for x in rivals if x not in ("adaptive", "full") and is_gain(rivals[x])]
        best = max(winners, key=lambda name: rivals[name]["difference"], default=leader)
        taken = float(trials[best].spent(True).mean())
        frame = self.first.task.full_frame_seconds if settings.seconds.given else None
        is_faster = frame is not None and frame < taken
        if is_faster and "full" in trials and not is_loss(self._lead("full", best)):
            best = "full"
        beats_guessing = self._beats_guessing("adaptive" if is_open else best)
        return {
            "design": design,
            "actions": self._actions(design),
            "frozen_actions": self._actions("frozen") if "frozen" in trials else None,
            "unit": "seconds" if settings.seconds.given else "acquisitions",
            "full_budget": self._point(design, early=False),
            "stopping": self._point(design),
            "adapting": self._point("adaptive"),
            "as_saved": {name: self._point(name) for name in trials},
            "gains": gains,
            "adapting_pays": leader == "adaptive" and not withheld and beats_guessing,
            "withheld": withheld,
            "leader": leader,
            "rivals": rivals,
            "faster_full_frame": {"seconds": frame, "against": taken} if is_faster else None,
            "best": best,
            "beats_guessing": beats_guessing,
            "use": best if beats_guessing and not is_open else None,
        }

    def _gain_at_equal_cost(self, name: str) -> Result:
        """A bolder stop rule alone saves too, so a control is held to adaptive's spending."""
        theirs = self.trials[name].correct_at_cost_of(self.adaptive)
        ours, groups = self.adaptive.correct(True), self.first.groups
        gain = paired_difference(ours, theirs, groups, self.strata, same_runs=name == "frozen")
        return gain | {"accuracy": mean_of(theirs, self.strata)}

    def _doubt(self, controls: list[str], gains: Mapping[str, Result]) -> Result | None:
        """A control that is missing, or that might catch up with more training."""
        if missing := [name for name in controls if name not in gains]:
            return {"policy": missing[0], "reason": "missing"}
        rivals = {name: self.trials[name] for name in main_controls(self.designs[0], self.trials)}
        for name, trials in rivals.items():
            if trials.episodes < SHORTEST_TRAINING * self.adaptive.episodes:
                return {"policy": name, "reason": "shorter"}
        for name, trials in rivals.items():
            if trials.halved is None:
                return {"policy": name, "reason": "unchecked"}
            # Validation curves cannot tell: they flatten whenever the learning rate falls.
            whole, half = (mean_of(x.correct(), self.strata) for x in (trials, trials.halved))
            kept = (1 - whole) / max(1 - half, 1e-9)  # the share of its error
            if (1 - whole) * (1 - kept**MORE_DOUBLINGS) >= gains[name]["ci"][0]:
                return {"policy": name, "reason": "improving", "rise": whole - half}
        return None

    def _lead(self, name: str, over: str) -> Result:
        ours, theirs = self.trials[name].correct(True), self.trials[over].correct(True)
        level = self.shared_level
        return paired_difference(ours, theirs, self.first.groups, self.strata, level=level)

    def _beats_guessing(self, name: str) -> bool:
        """Over patients or, since a few cannot show that, within them. Each has half the level."""
        trials, labels, groups = self.trials[name], self.first.labels, self.first.groups
        correct, chance = trials.correct(True), 1 / len(np.unique(labels))
        level = (1 + self.shared_level) / 2 if groups else self.shared_level
        if accuracy_interval(correct, groups, labels, level)[0] > chance:
            return True
        if not groups or mean_of(correct, labels) <= chance:
            return False
        shuffled = np.array([_correct_if_shuffled(scored) for scored in trials.pooled])
        return is_gain(paired_difference(correct, shuffled, None, labels, True, level))

    def _point(self, name: str, early: bool = True) -> Result:
        trials = self.trials[name]
        return {
            "accuracy": mean_of(trials.correct(early), self.strata),
            "spent": float(trials.spent(early).mean()),
        }

    def _actions(self, name: str) -> list[str]:
        first = self.trials[name].pooled[0]
        return first.outcomes.answer(0, first.task)["actions"]


def _correct_if_shuffled(scored: Scored) -> np.ndarray:
    """(N,) chances of a right answer, were each patient's answers shuffled."""
    owners = np.unique(scored.groups or [], return_inverse=True)[1]
    counts = np.zeros((owners.max() + 1, len(scored.task.summary.classes)))
    np.add.at(counts, (owners, scored.answers(early=True)), 1)
    return counts[owners, scored.labels] / counts.sum(1)[owners]


def is_gain(result: Mapping[str, Any]) -> bool:
    return bool(result["ci"][0] > 0)


def is_loss(result: Mapping[str, Any]) -> bool:
    return bool(result["ci"][1] < 0)
