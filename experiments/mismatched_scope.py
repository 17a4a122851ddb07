"""The error of LED runs on the virtual scope, aligned and not, with no calibration."""

import argparse
import json
import tempfile
from pathlib import Path

import activeimg
from activeimg.hardware.records import Record

LIGHT = {"gain": 0.75, "led_brightness": 0.2}
SCOPES = {
    "matched": {},
    "dim, uneven and defocused": {**LIGHT, "defocus_um": 6},
    "and shifted one way": {**LIGHT, "defocus_um": 6, "led_shift_mm": [0.4, 0.3]},
    "and shifted the other": {**LIGHT, "defocus_um": -6, "led_shift_mm": [-0.4, -0.3]},
}


def score(run: str, virtual: dict, specimens: int) -> dict:
    """An unreadable specimen counts as an error."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"scope": {"virtual": virtual}, "limit": specimens, "early_stop": False}
        totals = activeimg.acquire(run, out=folder, **job)
        labels, right = {}, 0
        for event in Record(folder).events():
            if event["event"] == "visit":
                labels[event["key"]] = event["label"]
            right += event["event"] == "answer" and event["label"] == labels[event["key"]]
    return {"n": totals["n"], "error": 1 - right / totals["n"], "unreadable": totals["unreadable"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders whose data is still in place")
    parser.add_argument("--specimens", type=int, default=2000, help="the first of the test split")
    options = parser.parse_args()
    scores = {
        Path(run).name: {name: score(run, x, options.specimens) for name, x in SCOPES.items()}
        for run in options.runs
    }
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
