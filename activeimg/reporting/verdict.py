"""A comparison's answer, in a few sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from activeimg.evaluation.comparison import is_gain, is_loss
from activeimg.reporting.score_tables import measure_name, measured_differences, points

MAX_DESIGN_CHARACTERS = 160
DOUBTS = {
    "missing": "{policy} was not compared. Add it to --policies, and repeat with --resume",
    "shorter": "{policy} trained for under half as many episodes as adaptive. Give it as many",
    "unchecked": "it is not known whether {policy} had stopped improving",
    "improving": "{policy} was still improving when its training ended, and might catch up. "
    "Raise training.episodes",
}
MORE_DATA = "Add data, or score all of it with --folds 5"

Result = Mapping[str, Any]


def verdict(comparison: Result) -> str:
    """Empty where adaptive was compared with nothing."""
    if not comparison["differences"]:
        return ""
    if (found := comparison["findings"]) is None:
        sentences = [_ranking(comparison)]
    elif not found["beats_guessing"]:
        sentences = [_no_better_than_guessing(found)]
    elif found["use"] is None:
        sentences = [_too_few(found), _as_saved(comparison), MORE_DATA]
    else:
        sentences = [*_answer(found), _as_saved(comparison), *_advice(found)]
    if len(comparison["seeds"]) == 1:
        sentences.append("This is from one seed, so confirm it with --seeds 3")
    return " ".join(f"{sentence}." for sentence in sentences)


def _no_better_than_guessing(found: Result) -> str:
    guesses = f"{found['best']} is not measurably better than guessing"
    if found["best"] != "full" and (lead := _lead_of_full(found)):
        return f"Nothing can be recommended at this budget: {guesses}, and {lead}, so raise it"
    return f"Nothing can be recommended: {guesses}, so add data, folds or training"


def _too_few(found: Result) -> str:
    lead = f"{_lead(found['gains'][found['leader']])} over {found['leader']}"
    return (
        "It is too early to say whether adapting pays: too few specimens or patients were scored "
        f"to confirm its lead of {lead}"
    )


def _answer(found: Result) -> Iterator[str]:
    gains, leader = found["gains"], found["leader"]
    if leader != "adaptive":
        result = "does worse" if is_loss(gains[leader]) else "gives no measurable gain"
        yield f"Adapting {result} here"
        beaten = [x for x in (found["design"], "frozen") if x in gains and is_gain(gains[x])]
        though = f", though it beats {_listed(beaten)}" if beaten else ""
        named = leader + ", the same agent replaying one sequence," * (leader == "frozen")
        difference = f"adaptive differs from {named} by {points(gains[leader])}"
        # It cannot stop early, so it reads all that the budget holds.
        basis = "With the same budget" if leader == "low-res" else "At the same cost"
        yield f"{basis}, {difference}{though}"
        return
    shown = (name for name in (found["design"], "low-res", "frozen") if name in gains)
    leads = _listed([f"{_lead(gains[name])} over {name}" for name in shown])
    if doubt := found["withheld"]:
        reason = DOUBTS[doubt["reason"]].format(**doubt)
        yield f"It is too early to say whether adapting pays: {reason}"
        yield f"So far, at the same cost or less, adaptive leads by {leads}"
    else:
        yield "Adapting pays here"
        yield f"At the same cost or less, adapting gains {leads}"


def _as_saved(comparison: Result) -> str:
    """What each run that the verdict names spends, beside its accuracy."""
    found = comparison["findings"]
    is_lit = next(iter(comparison["policies"].values()))["optics"] is not None
    unit = "s" if found["unit"] == "seconds" else "exposures" if is_lit else "looks"

    def point(at: Result, name: str) -> str:
        reads_once = len(comparison["policies"][name]["accuracy_by_step"]) == 1
        spent = "" if reads_once and unit == "looks" else f" in {at['spent']:.3g} {unit}"
        return f"{at['accuracy']:.2%}{spent}"

    names = dict.fromkeys(["adaptive", found["design"], found["leader"], found["best"]])

    def saved(name: str) -> str:
        """Looks say nothing of what a policy costs that reads the whole field at once."""
        share = comparison["policies"][name]["early_stop"]["mean_pixel_fraction"]
        is_needed = unit == "looks" and names.keys() & {"low-res", "full"}
        read = f" ({share:.0%} of the pixels)" if is_needed else ""
        return f"{point(found['as_saved'][name], name)} for {name}{read}"

    scores = _listed([*map(saved, names)])
    sentence = f"As saved, the {measure_name(comparison)} is {scores}"
    if found["stopping"]["spent"] < found["full_budget"]["spent"]:
        whole = point(found["full_budget"], found["design"])
        sentence += f". Without stopping early, it is {whole} for {found['design']}"
    return sentence


def _advice(found: Result) -> Iterator[str]:
    """Which run to use, and what the other baselines add."""
    rivals, use, leader = found["rivals"], found["use"], found["leader"]
    if frame := found["faster_full_frame"]:
        times = f"{frame['seconds']:.3g} s against {frame['against']:.3g}"
        yield f"One full frame is faster, {times}" + ", so use full" * (use == "full")
    if use not in (leader, "full"):
        yield f"As saved, {use} beats {leader} by {_lead(rivals[use])}, so {_use(found)}"
    elif use == leader:
        yield f"Of these runs, {_use(found)}"
        simpler = (name for name in ("low-res", "random") if name in rivals)
        if level := [name for name in simpler if not is_loss(rivals[name])]:
            yield f"As saved, {leader} does not measurably beat {_listed(level)}"
    if not frame and (lead := _lead_of_full(found)):
        yield lead.capitalize()


def _use(found: Result) -> str:
    use = found["use"]
    if use not in (found["design"], "frozen"):
        return f"use {use}"
    steps = ", ".join(found["frozen_actions" if use == "frozen" else "actions"])
    steps = steps if len(steps) <= MAX_DESIGN_CHARACTERS else "in the table of its actions"
    return f"use this fixed design ({steps if use == 'fixed' else f'{use}: {steps}'})"


def _lead_of_full(found: Result) -> str:
    if (full := found["rivals"].get("full")) is None or not is_gain(full):
        return ""
    return f"reading everything beats {found['leader']} by {_lead(full)}"


def _ranking(comparison: Result) -> str:
    """Without a fixed design, say only where adaptive wins, loses or cannot be told apart."""
    outcomes: dict[str, list[str]] = {}
    for name, paired in measured_differences(comparison).items():
        result = paired["early_stop"]
        relation = "above" if is_gain(result) else "below"
        relation = relation if result["clear"] else "not measurably different from"
        outcomes.setdefault(relation, []).append(name)
    clauses = ", and ".join(f"{relation} {_listed(names)}" for relation, names in outcomes.items())
    return f"As saved, adaptive's {measure_name(comparison)} is {clauses}"


def _lead(gain: Result) -> str:
    return points(gain).replace("+", "")


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
