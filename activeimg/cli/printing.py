"""What each command prints."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from activeimg.reporting import score_tables, text
from activeimg.terminal import visible

IGNORED_SHOWN = 5
CONFUSED_CLASSES_SHOWN = 12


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
        case "evaluate" if "success_rate" in result:
            _show_titled(score_tables.navigation_table(result))
        case "evaluate":
            _show_evaluation(result)
        case "estimate":
            _show_estimate(result)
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
            _show_scores(result)
            if result["verdict"]:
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
        _show_table(("Class", "Specimens"), ((k, f"{n:,}") for k, n in found["classes"].items()))
    if ignored := found["ignored"]:
        more = ", …" if len(ignored) > IGNORED_SHOWN else ""
        print(f"Ignored {len(ignored)}: {', '.join(ignored[:IGNORED_SHOWN])}{more}")


def _show_totals(totals: Mapping[str, Any]) -> None:
    count, dose = max(totals["n"], 1), totals["dose"]
    print(f"{totals['n']:,} specimens, of which {totals['unreadable']:,} are unreadable")
    if totals["frozen"]:
        print(f"The camera was frozen for {totals['frozen']:,}. Restart it, then use --resume.")
    print(
        f"{totals['exposures'] / count:.2f} exposures each, {totals['exposures']:,} in all: "
        f"{totals['finding_exposures']:,} for the detector and "
        f"{totals['checking_exposures']:,} to check the instrument"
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
    if found.get("shift_range_mm"):
        x, y = ("{:.2f} to {:.2f} mm".format(*axis) for axis in found["shift_range_mm"])
        print(f"The LEDs inside the pupil put the array's centre at x {x}, and y {y}")
    if found.get("across_the_edge"):
        print(f"LEDs {found['across_the_edge']} are across the pupil's edge from the geometry's")
    if "mirror" in found:
        mirrored = "mirrored and " * found["mirror"]
        print(f"The array is {mirrored}turned by {found['rotation_deg']:.0f}°, as the scope says")
    times = (f"{name} {ms:.2f} ms" for name, ms in found["call_ms"].items())
    print(f"Device calls, less the exposure: {', '.join(times)}")
    print(f"Wrote {found['calibration']}")


def _show_estimate(found: Mapping[str, Any]) -> None:
    print(
        f"Estimated accuracy {score_tables.share(found, 'accuracy')}, from {found['n']:,} logged "
        f"specimens that count as {found['effective_n']:,.0f}"
    )
    print(f"The policy that wrote the log scored {found['logged_accuracy']:.2%}")


def _show_evaluation(score: Mapping[str, Any]) -> None:
    _show_scores({"policies": {score["policy"]: score}})
    if len(score["classes"]) <= CONFUSED_CLASSES_SHOWN:
        _show_titled(score_tables.confusion_table(score))
    steps = ", ".join(f"{accuracy:.2%}" for accuracy in score["accuracy_by_step"])
    if score_tables.can_stop(score):
        print(f"Accuracy after each acquisition: {steps}")
    classes = (f"{name} {share:.1%}" for name, share in score["accuracy_by_class"].items())
    print(f"Accuracy by class: {', '.join(classes)}")
    frame, taken = score["full_frame_seconds"], score["early_stop"]["mean_seconds"]
    if frame is not None and frame < taken and score["policy"] != "full":
        print(f"One full frame is faster: {frame:.3g} s against {taken:.3g} s.")


def _show_scores(comparison: Mapping[str, Any]) -> None:
    scores = comparison["policies"]
    first = scores.get("adaptive") or next(iter(scores.values()))
    kind = "synthetic specimens" if first["synthetic"] else "specimens"
    patients = f" from {first['groups']} {first['group_kind']}s" if first["groups"] else ""
    folds = f", pooled over {comparison['folds']} folds" if comparison.get("folds") else ""
    print(f"{first['n']:,} {kind}{patients} (split: {first['split']}{folds})\n")
    for table in text.tables(comparison):
        _show_titled(table)
    for notice in text.notices(first):
        print(notice)
    if guarantee := score_tables.stated_guarantee(first):
        whose = first["policy"] + ", in the first fold" * bool(folds)
        print(f"The stop rule of {whose}: {guarantee}")


def _show_titled(table: score_tables.Table) -> None:
    title, header, rows = table
    print(title)
    _show_table(header, rows)


def _show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(visible, header), box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify, column.overflow = "right", "fold"
    for row in rows:
        table.add_row(*map(visible, row))
    Console(markup=False, highlight=False, emoji=False, width=100).print(table)
