"""A comparison's answer, in one sentence."""

from collections.abc import Iterator, Mapping
from typing import Any

from activeimg.evaluation.comparison import is_gain, is_loss
from activeimg.reporting.score_tables import measure_name, measured_differences, points

MAX_DESIGN_CHARACTERS = 160


def verdict(comparison: Mapping[str, Any]) -> str:
    """Empty where adaptive was compared with nothing."""
    if not comparison["differences"]:
        return ""
    measure, found = measure_name(comparison), comparison["findings"]
    if found is None:
        clauses = [_ranking(comparison)]
    elif not found["beats_guessing"]:
        clauses = [_no_better_than_guessing(found)]
    else:
        is_lit = next(iter(comparison["policies"].values()))["optics"] is not None
        unit = "s" if found["unit"] == "seconds" else "exposures" if is_lit else "looks"
        answer = _gain if found["adapting_pays"] else _no_gain
        clauses = [answer(found, measure, unit), *_rivals(found, measure)]
    if len(comparison["seeds"]) == 1:
        clauses.append("this is from one seed, so confirm it with --seeds 3")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _no_better_than_guessing(found: Mapping[str, Any]) -> str:
    guesses = f"{found['use']} is not measurably better than guessing"
    if found["use"] != "full" and (lead := _lead_of_full(found)):
        return f"nothing can be recommended at this budget: {guesses}, and {lead}, so raise it"
    return f"nothing can be recommended: {guesses}, so add data, folds or training"


def _gain(found: Mapping[str, Any], measure: str, unit: str) -> str:
    clause = _savings(found, measure, unit)
    if is_gain(gain := found["gain_at_full_budget"]):
        over = "the fixed design" if found["design"] == "fixed" else found["design"]
        clause += f"; at the full budget, adapting gains {_lead(gain)} over {over}"
    elif is_loss(gain):
        clause += f"; at the full budget, though, adapting loses: {points(gain)}"
    return clause


def _no_gain(found: Mapping[str, Any], measure: str, unit: str) -> str:
    gain, design, actions = found["gain_at_full_budget"], found["design"], found["actions"]
    result = "does worse" if is_loss(gain) else "gives no measurable gain"
    steps = ", ".join(actions)
    steps = steps if len(steps) <= MAX_DESIGN_CHARACTERS else "in the table of its actions"
    named = steps if design == "fixed" else f"{design}: {steps}"
    advice = f": use this fixed design ({named})" if found["use"] == design else ""
    savings = _savings(found, measure, unit)
    return f"adapting {result} here, at {points(gain)} of {measure}{advice}; {savings}"


def _savings(found: Mapping[str, Any], measure: str, unit: str) -> str:
    """What stopping early saves, what adapting saves beyond that, and at what accuracy."""
    budget, claimed = f"{found['full_budget']['spent']:.3g} {unit}", []
    clause = f"stopping early saves no measurable part of {budget}"
    if is_gain(found["stopping"]["saving"]):
        claimed.append(found["stopping"])
        clause = f"stopping early cuts {budget} to {found['stopping']['spent']:.3g}"
    if found["adapting_saves"]:
        claimed.append(found["adapting"])
        clause += f", and adapting cuts that to {found['adapting']['spent']:.3g}"
    if not claimed:
        return clause
    loss = -100 * min(point["change"]["ci"][0] for point in claimed)
    if all(point["equal_accuracy"] for point in claimed):
        within = f" (to within {loss:.2f} points)" if loss > 0 else ""
        return f"at equal {measure}{within}, {clause}"
    return f"{clause}, but may lose up to {loss:.1f} points of {measure}"


def _rivals(found: Mapping[str, Any], measure: str) -> Iterator[str]:
    """What the other baselines add to the answer."""
    rivals, use, frame = found["rivals"], found["use"], found["faster_full_frame"]
    leader = _leader(found)
    if use not in (leader, "full"):
        yield f"{use} beats {leader} by {_lead(rivals[use])}, so use {use}"
    elif use == leader:
        simpler = (name for name in rivals if name not in ("greedy", "full"))
        if level := [name for name in simpler if not is_loss(rivals[name])]:
            yield f"at the full budget, {leader} does not measurably beat {_listed(level)}"
    if frame:
        times = f"{frame['seconds']:.3g} s against {frame['against']:.3g}"
        yield f"one full frame is faster, {times}" + ", so use full" * (use == "full")
    elif lead := _lead_of_full(found):
        yield lead


def _leader(found: Mapping[str, Any]) -> str:
    """The policy that the rivals were measured against."""
    return "adaptive" if found["adapting_pays"] else found["design"]


def _lead_of_full(found: Mapping[str, Any]) -> str:
    if (full := found["rivals"].get("full")) is None or not is_gain(full):
        return ""
    return f"reading everything beats {_leader(found)} by {_lead(full)}"


def _ranking(comparison: Mapping[str, Any]) -> str:
    """Without a fixed design, say only where adaptive wins, loses or cannot be told apart."""
    outcomes: dict[str, list[str]] = {}
    for name, paired in measured_differences(comparison).items():
        result = paired["full_budget"]
        relation = "above" if is_gain(result) else "below"
        relation = relation if result["clear"] else "not measurably different from"
        outcomes.setdefault(relation, []).append(name)
    clauses = ", and ".join(f"{relation} {_listed(names)}" for relation, names in outcomes.items())
    return f"at the full budget, adaptive's {measure_name(comparison)} is {clauses}"


def _lead(gain: Mapping[str, Any]) -> str:
    return points(gain).replace("+", "")


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
