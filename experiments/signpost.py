"""Every learner on signpost, with three seeds: python experiments/signpost.py OUT."""

import json
import sys
from pathlib import Path

import activeimg
from activeimg.runs.learner_settings import LEARNERS
from activeimg.tasks.signpost import solve_signpost


def accuracy(learner, seed):
    out = Path(sys.argv[1], f"{learner}-{seed}")
    run = activeimg.train("signpost", learner=learner, seed=seed, out=out, resume=True)
    return activeimg.evaluate(run)["accuracy"]


if __name__ == "__main__":
    learned = {learner: [accuracy(learner, seed) for seed in range(3)] for learner in LEARNERS}
    print(json.dumps({"exact": solve_signpost(), "learned": learned}, indent=2))
