"""How often each side of each 95% interval misses a known truth, by simulation.

    python experiments/interval_coverage.py [--repeats 1000] [--only WORD]

For each family of cases, it prints the mean and the worst rate at which one end misses.
"""

import argparse
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from activeimg.evaluation import intervals

Random = np.random.Generator


class Case(NamedTuple):
    family: str
    name: str
    truth: float
    interval: Callable[[Random], tuple[float, float]]
    """Draws a study, and gives its interval."""


class Study(NamedTuple):
    """Each specimen's class and, where there are any, its patient."""

    labels: np.ndarray
    patients: np.ndarray | None = None

    def flags(self, random: Random, rates, correlation: float = 0.0) -> np.ndarray:
        """Right or wrong, at one rate or at one for each class. Patients' rates are Beta's."""
        rates = np.broadcast_to(rates, self.labels.max() + 1)
        if self.patients is None or correlation == 0:
            return random.random(len(self.labels)) < rates[self.labels]
        distinct, which = np.unique(rates, return_inverse=True)
        size, shape = max(1 / correlation - 1, 1e-3), (self.patients.max() + 1, len(distinct))
        own = random.beta(distinct * size, (1 - distinct) * size, shape)
        return random.random(len(self.labels)) < own[self.patients, which[self.labels]]

    def noise(self, random: Random, correlation: float) -> np.ndarray:
        """Standard normal values, with a part that a patient's specimens share."""
        own = random.normal(size=len(self.labels))
        if self.patients is None:
            return own
        shared = random.normal(size=self.patients.max() + 1)[self.patients]
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own


def classes(*sizes: int) -> Study:
    return Study(np.arange(len(sizes)).repeat(sizes))


def patients(sizes, class_of_each=None, count: int = 2) -> Study:
    owners = np.arange(len(sizes)).repeat(sizes)
    mixed = np.arange(len(owners)) % count
    return Study(mixed if class_of_each is None else np.array(class_of_each)[owners], owners)


def uneven(count: int, median: int, spread: float) -> np.ndarray:
    """Log-normal sizes."""
    return np.ceil(median * np.exp(spread * ndtri((np.arange(count) + 0.5) / count))).astype(int)


CLASSES = {
    "2 classes of 10": classes(10, 10),
    "classes of 5 and 400": classes(5, 400),
    "classes of 15 and 385": classes(15, 385),
    "classes of 100 and 1,900": classes(100, 1900),
    "10 classes of 10": classes(*[10] * 10),
    "10 classes of 2 to 200": classes(*np.geomspace(2, 200, 10).astype(int)),
    "100 classes of 1": classes(*[1] * 100),
    "100 classes of 1 to 50": classes(*np.geomspace(1, 50, 100).astype(int)),
    "100 classes of 50": classes(*[50] * 100),
}
PATIENTS = {
    "3 patients": patients([50] * 3),
    "5 patients": patients([100] * 5),
    "10 patients": patients([50] * 10),
    "10 uneven patients": patients(uneven(10, 30, 1.2)),
    "one patient with half": patients([300] + [20] * 15),
    "32 patients": patients([70] * 32),
    "32 uneven patients": patients(uneven(32, 55, 0.7)),
    "100 uneven patients": patients(uneven(100, 10, 1)),
    "200 patients of 3": patients([3] * 200),
}
PATIENTS_AND_CLASSES = {
    "6 patients, each of one class": patients([50] * 6, [0, 1] * 3),
    "20 uneven patients, each of one class": patients(uneven(20, 30, 0.8), [0, 1] * 10),
    "1 of 20 patients has the rare class": patients([40] * 20, [0] + [1] * 19),
    "3 of 30 patients have the rare class": patients([40] * 30, [0] * 3 + [1] * 27),
    "8 of 60 patients have the rare class": patients([20] * 60, [0] * 8 + [1] * 52),
    "10 classes of 3 patients": patients([20] * 30, list(range(10)) * 3),
    "12 patients with all 10 classes": patients([50] * 12, count=10),
}
CORRELATIONS = (0.02, 0.1, 0.3, 0.6, 1)


def accuracy(study: Study, rates, correlation: float, balanced: bool, random: Random):
    strata = study.labels if balanced else None
    return intervals.accuracy_interval(
        study.flags(random, rates, correlation), study.patients, strata
    )


def accuracy_cases() -> Iterator[Case]:
    """Sensitivity, specificity and the endoscope's success rate are plain accuracies too."""
    for count, rate in product((5, 20, 100, 1000), (0.002, 0.1, 0.5, 0.83, 0.965, 0.997)):
        draw = partial(accuracy, classes(count), rate, 0, False)
        yield Case("accuracy", f"{count} specimens at {rate}", rate, draw)
    for (name, study), rate, rho in product(PATIENTS.items(), (0.5, 0.8, 0.95, 0.99), CORRELATIONS):
        draw = partial(accuracy, study, rate, rho, False)
        yield Case("accuracy, patients", f"{name} at {rate}, correlation {rho}", rate, draw)
    spans = ((0.5, 0.5), (0.6, 0.98), (0.98, 0.6), (0.97, 0.03), (0.9, 0.9), (0.99, 0.99))
    for family, studies, rhos in (
        ("balanced accuracy", CLASSES, (0,)),
        ("balanced accuracy, patients", PATIENTS_AND_CLASSES, (0.05, 0.3, 1)),
    ):
        for (name, study), span, rho in product(studies.items(), spans, rhos):
            rates = np.linspace(*span, study.labels.max() + 1)
            draw = partial(accuracy, study, rates, rho, True)
            yield Case(family, f"{name} at {span}, correlation {rho}", rates.mean(), draw)


def guess(study: Study, favourite: float, by_patient: bool, random: Random):
    """Answers the first class with the chance `favourite`, and otherwise any."""
    count = len(study.labels)
    answers = random.integers(study.labels.max() + 1, size=count)
    answers[random.random(count) < favourite] = 0
    correct = (answers[study.patients] if by_patient else answers) == study.labels
    return intervals.accuracy_interval(correct, study.patients, study.labels)


def guessing_cases() -> Iterator[Case]:
    for (name, study), favourite in product((CLASSES | PATIENTS_AND_CLASSES).items(), (0, 0.9, 1)):
        for by_patient in (False,) if study.patients is None else (False, True):
            label = f"{name}, favourite {favourite}" + ", one guess a patient" * by_patient
            draw = partial(guess, study, favourite, by_patient)
            yield Case("guessing", label, 1 / (study.labels.max() + 1), draw)


def difference(study: Study, kind: str, rates, correlation: float, balanced: bool, random: Random):
    first, second = (study.flags(random, rate, correlation) for rate in rates)
    if kind == "nested":  # the second errs wherever the first does, as an early stop mostly will
        second &= first
    elif kind == "one clustered":
        second = study.flags(random, rates[1])
    elif kind == "shares":  # a mixture of two thresholds
        second = 0.3 * second + 0.7 * study.flags(random, rates[1], correlation)
    return intervals.difference_interval(
        first, second, study.patients, study.labels if balanced else None
    )


def spending(study: Study, rates, correlation: float, random: Random):
    """Shares of a budget of 6 looks. Each further look is taken at a policy's own rate."""
    hardness = study.noise(random, correlation)
    first, second = (
        1 + (ndtr(0.8 * hardness + 0.6 * study.noise(random, correlation))[:, None] < going).sum(1)
        for going in np.power.outer(rates, range(1, 6))
    )
    return intervals.difference_interval(first / 6, second / 6, study.patients)


def difference_cases() -> Iterator[Case]:
    alone = {f"{count} specimens": classes(count) for count in (10, 50, 300, 2000)}
    some = {name: PATIENTS[name] for name in [*list(PATIENTS)[1::2], "32 uneven patients"]}
    pairs = [("apart", x) for x in ((0.5, 0.5), (0.95, 0.95), (0.98, 0.8))]
    pairs += [("nested", (0.9, 0.99)), ("nested", (0.9, 0.93)), ("shares", (0.9, 0.9))]
    for family, studies, rhos in (
        ("difference", alone, (0,)),
        ("balanced difference", CLASSES, (0,)),
        ("difference, patients", some, (0.05, 0.3, 1)),
        ("balanced difference, patients", PATIENTS_AND_CLASSES, (0.05, 0.5)),
    ):
        kinds = pairs + [("one clustered", (0.9, 0.9))] * any(rhos)
        for (name, study), (kind, rates), rho in product(studies.items(), kinds, rhos):
            truth = rates[0] - (np.prod(rates) if kind == "nested" else rates[1])
            draw = partial(difference, study, kind, rates, rho, "balanced" in family)
            yield Case(family, f"{name}, {kind} at {rates}, correlation {rho}", truth, draw)
    for family, studies, rhos in (
        ("spending", alone, (0,)),
        ("spending, patients", some, (0.1, 0.7)),
    ):
        stops = ((1, 0.05), (1, 0.6), (0.4, 0.4), (0.1, 0.02))
        for (name, study), rates, rho in product(studies.items(), stops, rhos):
            truth = -np.diff(np.power.outer(rates, range(1, 6)).sum(1))[0] / 6
            draw = partial(spending, study, rates, rho)
            yield Case(family, f"{name} at {rates}, correlation {rho}", truth, draw)


def auc(study: Study, area: float, spread: float, correlation: float, random: Random):
    """Normal scores. Those of the first class are higher, and `spread` times as wide."""
    positive, scores = study.labels == 0, study.noise(random, correlation)
    scores[positive] = scores[positive] * spread + ndtri(area) * np.hypot(1, spread)
    return intervals.auc_and_interval(scores, positive, study.patients)[1]


def auc_cases() -> Iterator[Case]:
    for family, studies, rhos in (
        ("AUC", CLASSES, (0,)),
        ("AUC, patients", PATIENTS_AND_CLASSES | dict(list(PATIENTS.items())[1::5]), (0.2, 0.9)),
    ):
        two = {name: study for name, study in studies.items() if study.labels.max() == 1}
        for (name, study), area, spread, rho in product(
            two.items(), (0.5, 0.85, 0.98), (1, 3), rhos
        ):
            label = f"{name} at {area}, spread {spread}, correlation {rho}"
            yield Case(family, label, area, partial(auc, study, area, spread, rho))


def seeded(study: Study, seeds: int, rate: float, spreads, shared: float, random: Random):
    """One policy for each spread of its seeds' luck, in probits. All find the same ones hard."""
    hardness, luck = study.noise(random, 0.2), random.normal(size=(seeds, 1))
    policies = []
    for spread in spreads:
        own = shared * luck + (1 - shared**2) ** 0.5 * random.normal(size=luck.shape)
        margins = 0.8 * hardness + 0.6 * random.normal(size=(seeds, len(hardness))) + spread * own
        policies.append(margins < ndtri(rate) * np.hypot(1, spread))
    if len(policies) == 1:
        return intervals.accuracy_interval(policies[0], study.patients)
    return intervals.difference_interval(*policies, study.patients, same_runs=shared > 0)


def seed_cases() -> Iterator[Case]:
    studies = {"1,000 specimens": classes(1000), "10 patients": PATIENTS["10 patients"]}
    kinds = (((0,), 0), ((0.1,), 0), ((0.3,), 0), ((0.2, 0), 0), ((0.1, 0.1), 0), ((0.2, 0.1), 0.9))
    for (name, study), seeds, rate, (spreads, shared) in product(
        studies.items(), (2, 3, 5), (0.6, 0.97), kinds
    ):
        label = f"{name}, {seeds} seeds at {rate}, luck {spreads}, shared {shared}"
        draw = partial(seeded, study, seeds, rate, spreads, shared)
        family, truth = ("accuracy", rate) if len(spreads) == 1 else ("difference", 0)
        yield Case(f"{family}, seeds", label, truth, draw)


def logged(study: Study, chances, rates, correlation: float, random: Random):
    """Each kind of specimen has a rate, and a chance that the log took the policy's looks."""
    kinds = Study(random.integers(len(chances), size=len(study.labels)), study.patients)
    chance = np.array(chances)[kinds.labels]
    kept = random.random(len(chance)) < chance
    weights = 1 / chance[kept]
    return intervals.weighted_interval(
        kinds.flags(random, rates, correlation)[kept],
        weights / weights.sum(),
        None if study.patients is None else study.patients[kept],
    )


def off_policy_cases() -> Iterator[Case]:
    """The effective sizes are from about 100, below which `estimate` refuses."""
    studies = {"2,000 episodes": (classes(2000), 0), "20 patients": (patients([100] * 20), 0.2)}
    for (name, (study, rho)), chances, rates in product(
        studies.items(),
        ((0.06, 0.06, 0.06), (0.9, 0.3, 0.02)),
        ((0.5, 0.5, 0.5), (0.99, 0.99, 0.9), (0.6, 0.9, 0.98), (0.98, 0.98, 0.98)),
    ):
        draw = partial(logged, study, chances, rates, rho)
        yield Case("off-policy", f"{name} at {rates}, logged by {chances}", np.mean(rates), draw)


def cases() -> Iterator[Case]:
    for family in (
        accuracy_cases,
        guessing_cases,
        difference_cases,
        auc_cases,
        seed_cases,
        off_policy_cases,
    ):
        yield from family()


def measure(case: Case, repeats: int) -> tuple[float, float, float]:
    """How often the lower end is too high, how often the upper is too low, and the mean width."""
    random = np.random.default_rng(zlib.crc32(f"{case.family} {case.name} {repeats}".encode()))
    low, high = np.transpose([case.interval(random) for _ in range(repeats)])
    return np.mean(low > case.truth + 1e-9), np.mean(high < case.truth - 1e-9), np.mean(high - low)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", default="", help="the families with this in their name")
    arguments = parser.parse_args()
    families: dict[str, list[Case]] = {}
    for case in cases():
        if arguments.only in case.family:
            families.setdefault(case.family, []).append(case)
    print("| Interval | Cases | Mean miss | Worst miss | Worst case |\n|---|---|---|---|---|")
    for family, members in families.items():
        misses = np.array([measure(case, arguments.repeats)[:2] for case in members])
        # The worst of many is partly bad luck, so the suspects are measured again on new draws.
        suspects = [members[x] for x in misses.max(1).argsort()[-4:]]
        worst, name = max((max(measure(x, 5 * arguments.repeats)[:2]), x.name) for x in suspects)
        print(
            f"| {family} | {len(members)} | {misses.mean():.1%} | {worst:.1%} | {name} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
