"""The error of LED runs on the virtual scope, aligned and not, with no calibration."""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import activeimg
from activeimg.hardware.records import Record

DIM = {"gain": 0.75}
SCOPES = {
    "matched": {},
    "0.5 mm along x": {**DIM, "defocus_um": 6, "led_shift_mm": [0.5, 0]},
    "0.5 mm along -y": {**DIM, "defocus_um": -6, "led_shift_mm": [0, -0.5]},
    "0.5 mm obliquely": {**DIM, "defocus_um": 6, "led_shift_mm": [0.4, 0.3]},
    "0.5 mm the other way": {**DIM, "defocus_um": -6, "led_shift_mm": [-0.4, -0.3]},
    "and uneven LEDs": {**DIM, "defocus_um": 6, "led_shift_mm": [0.4, 0.3], "led_brightness": 0.2},
    "1 mm along x": {"led_shift_mm": [1, 0]},
    "2 mm along x": {"led_shift_mm": [2, 0]},
    "2 mm obliquely": {"led_shift_mm": [1.4, 1.4]},
    "4 mm along x": {"led_shift_mm": [4, 0]},
    "20 µm of defocus": {"defocus_um": 20},
    "50 µm of defocus": {"defocus_um": 50},
    "half the light": {"gain": 0.5},
}


def score(run: str, virtual: dict, specimens: int, split: str) -> dict:
    """As saved, under the run's own stop rule. An unreadable specimen counts as an error."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"scope": {"virtual": virtual}, "limit": specimens, "split": split}
        try:
            totals = activeimg.acquire(run, out=folder, **job)
        except activeimg.UserError as error:
            return {"refused": str(error)}
        visits = Record(folder).finished_visits()
        right = sum(events[0]["label"] == events[-1].get("label") for events in visits)
    return {"n": totals["n"], "error": 1 - right / totals["n"], "unreadable": totals["unreadable"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders whose data is still in place")
    parser.add_argument("--specimens", type=int, default=2000, help="the first of the split")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    logging.getLogger("activeimg").setLevel(logging.ERROR)
    job = options.specimens, options.split
    scores = {
        Path(run).name: {name: score(run, x, *job) for name, x in SCOPES.items()}
        for run in options.runs
    }
    print(json.dumps(scores, indent=2, ensure_ascii=False))


if __name__ == "__main__":
    main()
