"""How often the verdict recommends a policy, or credits adapting, where chance alone is at work.

The policies are simulated. In `noise` none knows anything. In `equal` all are equally good.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from evaluation.test_verdict import BLIND, WEAK, against, simulate, with_patients

from activeimg.evaluation.comparison import compare_scores

STUDIES = {
    "60 specimens": (60, None),
    "600 specimens": (600, None),
    "600 of 6 patients with both classes": (600, np.arange(600) % 6),
    "600 of 20 patients with one class each": (600, np.arange(600) // 30),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=300)
    repeats = parser.parse_args().repeats
    print("| Scored | Noise is recommended | An equal is said to adapt better |\n|---|---|---|")
    for name, (count, patients) in STUDIES.items():
        rates = []
        for rate, key in ((BLIND, "use"), (WEAK, "adapting_pays")):
            policies = against(rate, rate, random=rate, greedy=rate)
            studies = (simulate(policies, count, seed=seed) for seed in range(repeats))
            if patients is not None:
                studies = (with_patients(trials, patients) for trials in studies)
            rates.append(np.mean([bool(compare_scores(x)["findings"][key]) for x in studies]))
        print(f"| {name} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)


if __name__ == "__main__":
    main()
