"""The share of a run's test specimens that `predict` calls unreadable, as they are and spoilt."""

import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import activeimg
from activeimg.evaluation.held_out import choose_specimens
from activeimg.runs.run import Run

SPOILT = 300  # specimens of each kind


def spoilt(images: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """From (N, C, H, W) whole numbers."""
    random, top = np.random.default_rng(0), np.iinfo(images.dtype).max
    mean, deviation = images.mean((2, 3), keepdims=True), images.std((2, 3), keepdims=True)
    background = np.median(images, (2, 3), keepdims=True)
    noise = random.normal(size=images.shape)
    brightest = np.quantile(images, 0.9, (2, 3), keepdims=True)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in images.shape[2:]), indexing="ij")
    shading = 1 - 0.1 * (x**2 + y**2)
    kinds = {
        "black": 0 * noise,
        "white": 0 * noise + top,
        "even": 0 * noise + mean,
        "empty slide": background + 0.03 * deviation * noise,
        "shaded slide": brightest * shading + 0.03 * deviation * noise,
        "banding": mean + deviation * noise[..., :1] + 0 * noise,
        "uniform noise": random.uniform(0, top, images.shape),
        "matched noise": mean + deviation * noise,
        "0.3 of the light": 0.3 * images,
        "3 times the light": 3.0 * images,
    }
    for name, values in kinds.items():
        yield name, values.clip(0, top).round().astype(images.dtype)


def refused(run: Run, images: np.ndarray) -> float:
    return float(np.mean([x["label"] == "unreadable" for x in activeimg.predict(run, images)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders whose data is still in place")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    logging.getLogger("activeimg").setLevel(logging.ERROR)
    for path in options.runs:
        run = activeimg.load_run(path)
        specimens, indices = choose_specimens(run, None, options.split)
        images = specimens.images[np.random.default_rng(0).permutation(indices)]
        shares = {"clean": refused(run, images)}
        shares |= {name: refused(run, values) for name, values in spoilt(images[:SPOILT])}
        print(json.dumps({"run": "/".join(Path(path).parts[-2:]), "n": len(images), **shares}))


if __name__ == "__main__":
    main()
