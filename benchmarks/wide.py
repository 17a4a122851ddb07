"""Time every command and its function, every learner and both sensors, at two sizes.

The inputs are drawn here, and nothing was tuned on them: 200 images, and 20,000, which is ten times
a usual folder. Training plays as many episodes as there are images. Each job runs in a new process,
first as the command and then, with the libraries loaded and the data cached, as the function.
It needs POSIX.

    python benchmarks/wide.py [--only TEXT] [--sizes 200 20000]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LEARNERS = ("a2c", "ppo", "a3c", "dqn", "alphazero", "offline")
LEDS = "preset: malaria-leds\ndata: {source: images, size: 32}\noptics: {frame: 16}\n"


def jobs(count):
    """Name → command line. OUT stands for a folder of the job's own."""
    train = f"--data cells --out OUT --training.episodes {count}"
    visit = f"--scope virtual --limit {count // 20} --out OUT"
    return {
        "inspect": "inspect cells",
        **{
            f"train-{name}": f"train images {train} --learner {name} --offline.episodes {count}"
            for name in LEARNERS
        },
        "train-leds": f"train leds.yaml {train}",
        "evaluate": "evaluate train-a2c --split all",
        "evaluate-leds": "evaluate train-leds",
        "predict": "predict train-a2c cells",
        "predict-leds": "predict train-leds cells/0",
        "report": "report train-a2c",
        "report-leds": "report train-leds",
        "compare": f"compare images {train} --policies adaptive,fixed",
        "demo": f"demo --out OUT --training.episodes {count // 10} --data.synthetic_count {count}",
        "export": "export train-a2c --out OUT",
        "acquire": f"acquire train-a2c {visit} --no-early-stop",
        "acquire-leds": f"acquire train-leds {visit}",
        "replay": "replay train-a2c acquire",
        "estimate": "estimate train-a2c acquire --logged-by train-a2c",
        "collect": f"collect train-leds --scope virtual --limit {count // 100} --out OUT",
        "calibrate": "calibrate train-leds --scope virtual --out OUT.npz",
        "check": "check --scope virtual --virtual.config train-leds",
    }


def write_cells(folder, count):
    """40×56 colour noise with one spot, whose colour is the class, and a table of patients."""
    import numpy as np
    from PIL import Image

    random, rows = np.random.default_rng(count), ["file,label,patient"]
    for number in range(count):
        pixels, label = random.integers(90, 140, (40, 56, 3), np.uint8), number % 3
        top, left = random.integers(34), random.integers(50)
        pixels[top : top + 6, left : left + 6, label] = 220
        (folder / str(number % 5)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number % 5}/{number}.png", compress_level=1)
        rows.append(f"{number}.png,class-{label},{number // 10}")
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")


def measure(name, line, started):
    """In the job's process. Seconds of the command and the function, and the command's peak MB."""
    import activeimg
    from activeimg.cli.main import main
    from activeimg.cli.parser import parse

    status = main(line.replace("OUT", name).split())
    command = time.time() - started
    usage = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    result = {"command": command, "peak": max(x.ru_maxrss for x in usage) / 1024, "status": status}
    if status == 0:
        options, began = parse(line.replace("OUT", f"{name}-again").split()), time.time()
        getattr(activeimg, options.pop("command"))(**options)
        result["function"] = time.time() - began
    Path("result.json").write_text(json.dumps(result), encoding="utf-8")


def time_all(count, only):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cells(folder / "cells", count)
        (folder / "leds.yaml").write_text(LEDS, encoding="utf-8")
        environment = os.environ | {"ACTIVEIMG_CACHE": str(folder / "cache")}
        chosen = [line for job, line in jobs(count).items() if only in job]
        for job, line in jobs(count).items():
            if only in job or any(f" {job}" in other for other in chosen):
                child = [sys.executable, Path(__file__).absolute(), "--job", job, line, time.time()]
                options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
                done = subprocess.run([*map(str, child)], check=False, **options)
                if done.returncode:
                    sys.exit(done.stderr)
                result = json.loads((folder / "result.json").read_bytes())
                if result.pop("status"):
                    print(f"{count:>7} {job:<16} {done.stderr.splitlines()[-1]}", flush=True)
                else:
                    times = "{command:7.1f} s {function:7.1f} s {peak:6.0f} MB".format(**result)
                    print(f"{count:>7} {job:<16} {times}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the jobs whose names hold this")
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 20_000])
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        measure(*options.job[:2], float(options.job[2]))
    else:
        print(f"{'images':>7} {'job':<16} {'command':>9} {'function':>9} {'peak':>9}")
        for size in options.sizes:
            time_all(size, options.only)
