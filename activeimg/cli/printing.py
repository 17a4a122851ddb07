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
        return {"run": str(result.folder.path), "stop_confidence": result.stop_rule.confidence}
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
    print(f"Patients: {found['groups'] or 'not known, so the split is by image'}")
    _show_table(("Class", "Specimens"), ((k, f"{n:,}") for k, n in found["classes"].items()))
    if ignored := found["ignored"]:
        more = ", …" if len(ignored) > IGNORED_SHOWN else ""
        print(f"Ignored {len(ignored)}: {', '.join(ignored[:IGNORED_SHOWN])}{more}")


def _show_scores(scores: Mapping[str, Mapping[str, Any]]) -> None:
    first = next(iter(scores.values()))
    kind = "synthetic specimens" if first["synthetic"] else "specimens"
    patients = f" from {first['groups']} patients" if first["groups"] else ""
    print(f"{first['n']:,} {kind}{patients} (split: {first['split']})")
    _show_table(text.SCORE_HEADER, (text.score_row(*item) for item in scores.items()))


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
