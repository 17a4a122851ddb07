"""What each command prints."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from activeimg.reporting import text

IGNORED_SHOWN = 5


def as_object(command: str, result: Any) -> dict[str, Any]:
    """A function's result as the object that `--json` prints."""
    if command == "train":
        rule = {"stop_confidence": result.stop_rule.confidence, "stop_cost": result.stop_rule.cost}
        return {"run": str(result.folder.path), **rule}
    if command == "predict":
        return {"predictions": result}
    return {"report": str(result)} if command == "report" else result


def show(command: str, result: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """Print that object for a person to read."""
    match command:
        case "inspect":
            _show_data(result)
        case "train":
            print(f"Wrote {result['run']}. Score it with `activeimg evaluate`.")
        case "evaluate":
            _show_scores({result["policy"]: result})
            steps = ", ".join(f"{accuracy:.2%}" for accuracy in result["accuracy_by_step"])
            print(f"Accuracy after each acquisition: {steps}")
            classes = (f"{name} {score:.1%}" for name, score in result["accuracy_by_class"].items())
            print(f"Accuracy by class: {', '.join(classes)}")
        case "predict":
            text.write_predictions(result["predictions"], sys.stdout)
        case "report":
            print(f"Wrote {result['report']}")
        case "acquire" | "collect":
            _show_totals(result)
        case "replay":
            print(
                f"Replayed {result['n']:,} specimens, of which {len(result['different'])} differ."
            )
            print("".join(f"{name}\n" for name in result["different"]), end="")
        case "calibrate":
            _show_calibration(result)
        case "check":
            print("\n".join(f"Passed: {name}" for name in result["passed"]))
        case "export":
            print("\n".join(f"Wrote {file}" for file in result["files"]))
        case "compare" | "demo":
            _show_scores(result["policies"])
            if result["differences"]:
                rows = (text.difference_row(*item) for item in result["differences"].items())
                _show_table(text.DIFFERENCE_HEADER, rows)
                print(result["verdict"])
            print(f"Wrote {Path(options['out'], 'report.html')}")


def _show_data(found: Mapping[str, Any]) -> None:
    channels, height, width = found["shape"]
    print(f"{found['n']:,} specimens ({found['source']})")
    print(f"Read as {height}×{width} pixels, {channels} channel(s), {found['dtype']}")
    if found["leds"] is not None:
        print(f"LEDs: {found['leds']}, of which {len(found['bright_field'])} are bright field")
    for note in found["notes"]:
        print(note)
    if found["classes"]:
        print(f"Patients: {found['groups'] or 'not known, so the split is by image'}")
        _show_table(("Class", "Specimens"), ((k, f"{n:,}") for k, n in found["classes"].items()))
    if ignored := found["ignored"]:
        more = ", …" if len(ignored) > IGNORED_SHOWN else ""
        print(f"Ignored {len(ignored)}: {', '.join(ignored[:IGNORED_SHOWN])}{more}")


def _show_totals(totals: Mapping[str, Any]) -> None:
    count, dose = max(totals["n"], 1), totals["dose"]
    print(f"{totals['n']:,} specimens, of which {totals['unreadable']:,} are unreadable")
    print(
        f"{totals['exposures'] / count:.2f} exposures each. In all, "
        f"{totals['finding_exposures']:,} found specimens and "
        f"{totals['checking_exposures']:,} checked the light"
    )
    sent = f", which sent at most {dose / count:,.2f} photons a pixel" if dose else ""
    print(f"{totals['light_ms'] / count:,.1f} ms of light each{sent}")
    print(f"Wrote {totals['out']}")


def _show_calibration(found: Mapping[str, Any]) -> None:
    rates, (low, high) = found["counts_per_ms"], found["flat_range"]
    print(f"Dark level {found['dark_counts']:.1f} counts; flat field {low:.2f} to {high:.2f}")
    print(
        f"{len(rates)} lights of {min(rates):.4g} to {max(rates):.4g} counts a millisecond, "
        f"{len(found['bright_field'])} of them bright field"
    )
    if found.get("centre_na"):
        print("The array is off centre by NA ({:.3f}, {:.3f})".format(*found["centre_na"]))
    if found.get("across_the_edge"):
        print(f"LEDs {found['across_the_edge']} are across the pupil's edge from the geometry's")
    if "mirror" in found:
        mirrored = "mirrored and " * found["mirror"]
        print(f"The array is {mirrored}turned by {found['rotation_deg']:.0f}°, as the scope says")
    times = (f"{name} {ms:.2f} ms" for name, ms in found["call_ms"].items())
    print(f"Device calls, less the exposure: {', '.join(times)}")
    print(f"Wrote {found['calibration']}")


def _show_scores(scores: Mapping[str, Mapping[str, Any]]) -> None:
    first = next(iter(scores.values()))
    kind = "synthetic specimens" if first["synthetic"] else "specimens"
    patients = f" from {first['groups']} patients" if first["groups"] else ""
    print(f"{first['n']:,} {kind}{patients} (split: {first['split']})")
    _show_table(text.score_header(first), (text.score_row(*item) for item in scores.items()))
    if notice := text.optics_notice(first):
        print(notice)


def _show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=100).print(table)
