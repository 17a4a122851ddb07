"""Score one threshold on colour beside a malaria run: `malaria_threshold.py RUN`.

A stained parasite absorbs green light. The rule takes a cell's lowest green/red ratio, divides it
by the cell's median ratio, and calls the cell parasitized below a threshold that is fitted on the
run's training patients. It reads every pixel.
"""

import json
import sys

import numpy as np

import activeimg
from activeimg.evaluation.held_out import score_run
from activeimg.evaluation.intervals import accuracy_interval
from activeimg.evaluation.scores import paired_difference
from activeimg.runs.split_record import SplitRecord

MASK_SHARE = 0.5  # of the cell's brightest red: anything darker is the black mask or its edge


def darkest_stain(image: np.ndarray) -> float:
    """The lowest green/red ratio of a (3, H, W) cell, over its median."""
    red, green = image[:2].astype(float)
    inside = red > MASK_SHARE * red.max()
    ratio = green[inside] / red[inside]
    return ratio.min() / np.median(ratio)


def best_threshold(stain: np.ndarray, infected: np.ndarray) -> float:
    order = np.argsort(stain)
    right_less_wrong = np.where(infected[order], 1, -1).cumsum()
    return float(stain[order][right_less_wrong.argmax()])


def main(run: str, split: str = "test") -> None:
    evaluation = score_run(activeimg.load_run(run), None, split)
    cells, scored = evaluation.specimens, evaluation.scored
    stain = np.array([darkest_stain(image) for image in cells.images])
    infected = cells.labels == cells.classes.index("Parasitized")
    train, _ = SplitRecord.read(evaluation.run.folder.split).locate("train", cells)
    threshold = best_threshold(stain[train], infected[train])
    correct = ((stain <= threshold) == infected)[evaluation.indices]
    result = {
        "threshold": threshold,
        "accuracy": correct.mean(),
        "accuracy_ci": accuracy_interval(correct, scored.groups),
        "run_less_rule": {
            mode: paired_difference(scored.correct(early), correct, scored.groups)
            for mode, early in (("full_budget", False), ("early_stop", True))
        },
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
