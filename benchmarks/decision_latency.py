"""The time from a frame to the next action on an instrument, and memory over many specimens.

It runs `acquire` on the virtual scope with one thread, and reads the record's own timings.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import activeimg
from activeimg.hardware.records import Record

WARM_UP_STEPS = 50


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders whose data is still in place")
    parser.add_argument("--specimens", type=int, default=1000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for run in options.runs:
        with tempfile.TemporaryDirectory() as folder:
            job = {"scope": "virtual", "out": Path(folder, "record"), "early_stop": False}
            activeimg.acquire(run, **job, limit=options.specimens // 10)
            early, started = peak_megabytes(), time.perf_counter()
            totals = activeimg.acquire(run, **job, limit=options.specimens, resume=True)
            seconds, late = time.perf_counter() - started, peak_megabytes()
            events = Record(job["out"]).events()
            times = [x["decision_ms"] for x in events if x.get("decision_ms")][WARM_UP_STEPS:]
        median, worst = np.percentile(times, [50, 99])
        print(
            f"{run}: median {median:.2f} ms, 99th percentile {worst:.2f} ms, {len(times)} steps; "
            f"{totals['unreadable']} of {totals['n']} unreadable, "
            f"{totals['checking_exposures']} checks; "
            f"{0.9 * totals['n'] / seconds:.0f} specimens/s; "
            f"peak memory {early:.0f} MB after a tenth, {late:.0f} MB after all"
        )


if __name__ == "__main__":
    main()
