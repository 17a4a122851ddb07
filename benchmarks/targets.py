"""The speed and memory targets of the commands, one line each. Run it on a quiet POSIX machine.

python benchmarks/targets.py --mnist DIR --malaria ZIP [--only NAME ...]
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import activeimg
from activeimg.data import DataConfig, load_specimens
from activeimg.evaluation.held_out import score_run
from activeimg.learners.fitting import fit
from activeimg.learners.optimiser import MuonAdamW
from activeimg.runs.folder import RunFolder

MEMORY_CAP = 3 * 2**29  # importing the libraries alone reserves over 1 GiB


def seconds(work, repeats=1):
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def start(options, folder):
    for line in ("--help", "trian", "train mnist-pathces --out x"):
        taken = seconds(lambda line=line: python("-m", "activeimg", *line.split()), 5)
        print(f"activeimg {line}: {taken:.2f} s (target 0.3)")


def scoring(options, folder):
    short = {"training.episodes": 20_000}
    run = activeimg.train("mnist-patches", data=options.mnist, out=folder / "run", overrides=short)
    Image.fromarray(load_specimens(run.config.data).images[0, 0]).save(folder / "digit.png")
    command = ["-m", "activeimg", "predict", run.folder.path, folder / "digit.png"]
    extra = [
        seconds(lambda: python(*command)) - seconds(lambda: python("-c", "import torch"))
        for _ in range(5)
    ]
    print(f"predict on one image: {statistics.median(extra):.2f} s more than torch (target 1)")
    taken = seconds(lambda: score_run(run, None, "test").summary, 3)
    print(f"evaluate on 10,000 digits: {taken:.2f} s, opening the cache included (target 1)")


def decoding(options, folder):
    config = DataConfig(source="malaria", path=options.malaria, size=64)
    first, again = (seconds(lambda: load_specimens(config)) for _ in range(2))
    rate = len(load_specimens(config)) / first
    print(f"malaria: {rate:,.0f} cells a second (target 1,500); cached in {again:.2f} s (target 1)")


def capped(options, folder):
    """The cap is on allocated memory. The system drops mapped pages of the cache as it needs to."""
    side = 512
    for number in range(3 * MEMORY_CAP // side**2):
        pixels = np.full((side, side), 60 + 100 * (number % 2), np.uint8)
        pixels[number // side, number % side] = 0
        (folder / f"big/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"big/{number % 2}/{number}.png", compress_level=1)
    done = python(
        *("-m", "activeimg", "train", "images", "--data", folder / "big", "--out", folder / "c"),
        *("--data.size", side, "--sensor.preview", "null", "--training.episodes", 8000),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    outcome = done.stderr.splitlines()[-1] if done.returncode else "trains"
    print(f"4.5 GiB of images under a cap of 1.5 GiB: {outcome}")


def fit_seconds(config, folder):
    """Of each step after the tenth: all of it less any validation, and its bare work alone."""
    data = activeimg.SpecimenDataModule(config)
    learner, marks, spent = activeimg.ActorCritic(config, data.summary), [], np.zeros(2)

    def timed(owner, name, column):
        def wrapper(*arguments):
            began = time.perf_counter()
            result = work(*arguments)
            spent[column] += time.perf_counter() - began
            return result

        work = getattr(owner, name)
        return patch.object(owner, name, wrapper)

    learner.on_train_batch_start = lambda *_: marks.append([time.perf_counter(), *spent])
    place = RunFolder(folder / "timed")
    place.create(config)
    with (
        timed(data, "_take", 0),
        timed(learner, "update", 0),
        timed(learner, "backward", 0),
        timed(MuonAdamW, "_muon", 0),
        timed(MuonAdamW, "_adamw", 0),
        timed(learner, "score", 1),
    ):
        fit(learner, data, place, None, resume=False)
    whole, bare, validating = np.diff(marks[10:], axis=0).T
    return whole - validating, bare


def fields(options, folder):
    for side in (96, 512):
        images = np.random.default_rng(0).integers(0, 256, (400, 3, side, side), np.uint8)
        sensor = {"preview": None, "patch": 8, "stride": -(-(side - 8) // 11)}
        overrides = {"data.size": side, "sensor": sensor, "training.episodes": 128 * 60}
        config = activeimg.load_config(
            "images", data=(images, np.arange(400) % 2), overrides=overrides
        )
        taken = np.median(fit_seconds(config, folder)[0])
        print(f"five 8×8 looks among 144 at {side}×{side}, augmented: {1000 * taken:.1f} ms a step")


def overhead(options, folder):
    overrides = {"training.episodes": 512 * 250, "training.precision": "32-true"}
    config = activeimg.load_config("mnist-patches", data=options.mnist, overrides=overrides)
    whole, bare = 1000 * np.mean(fit_seconds(config, folder), axis=1)
    print(f"a step: {bare:.1f} ms bare, {whole / bare - 1:+.1%} in `train` (target +10%)")


if __name__ == "__main__":
    checks = {x.__name__: x for x in (start, scoring, decoding, capped, fields, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist")
    parser.add_argument("--malaria")
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ACTIVEIMG_CACHE"] = f"{scratch}/cache"
        for name in arguments.only:
            checks[name](arguments, Path(scratch))
