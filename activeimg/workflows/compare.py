"""`activeimg compare`."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.data import Data, Specimens, load_specimens, split_specimens
from activeimg.errors import UserError
from activeimg.files import locked, write_json
from activeimg.reporting.wandb_logging import grouped, log_comparison
from activeimg.runs.comparison_folder import HALVED, ComparisonFolder
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder, discard_replacement, remove_figures
from activeimg.runs.resolve import load_config
from activeimg.workflows.train import check_destination, check_options
from activeimg.workflows.workers import train_all

if TYPE_CHECKING:
    from activeimg.evaluation.held_out import Evaluation

MAX_SEEDS = 100

log = logging.getLogger(__name__)


def compare(
    config: str | Path | Config,
    *,
    out: str | Path,
    data: Data | None = None,
    seed: int | None = None,
    seeds: int = 1,
    folds: int | None = None,
    budget: int | None = None,
    policies: Sequence[str] | None = None,
    learner: str | None = None,
    split: str = "test",
    prevalence: float | None = None,
    positive: str | None = None,
    figures: bool = False,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train each policy into `out/<policy>`, then write `comparison.json` and `report.html`.

    Args:
        seeds: How many to train, counting up from `seed`. Later ones go in `out/seed-<n>`.
        folds: Score every specimen, by the run of the fold that held its patient out.
        policies: By default, all that the sensor has. `adaptive` always brings `frozen` with it.
        learner: That of `adaptive`. The baselines keep the default, for which they are tuned.
        split: `test`, or `val` while you are still choosing settings.
        figures: Also save the report's figures as PNG, SVG and CSV.

    The other arguments are as in `train` and `evaluate`. Returns the content of `comparison.json`.
    """
    _check_options(seeds, folds, policies, split)
    home = ComparisonFolder(Path(out))
    choices = {"seed": seed, "budget": budget, "policy": "adaptive", "learner": learner}
    changes = {**(overrides or {}), **({} if folds is None else {"data.folds": folds})}
    first = grouped(load_config(config, data=data, overrides=changes, **choices), home.path)
    _check_comparable(first)
    check_options(home.path, first, resume, overwrite)
    with locked(home.path):
        home.check_free(resume or overwrite)
        # The old runs and their verdict stay, side by side, until the new ones are all there.
        work = home.replacement if resume and home.replacement.path.exists() else home
        plan = _Plan(first, policies or first.policies, seeds, folds)
        if resume and first.data.path is None:
            begun = (RunFolder(work.path / place) for place in plan.jobs())
            paths = (x.read_config().data.path for x in begun if x.config.exists())
            plan.first = load_config(first, data=next(paths, None))
        jobs = plan.jobs()
        for place in plan.places():
            RunFolder(home.path / place).check_free(resume or overwrite)
        for place, settings in jobs.items():
            check_destination(RunFolder(work.path / place), settings, resume, overwrite)
        specimens = _read_data(plan, prevalence, positive)
        if overwrite:
            discard_replacement(home.path)
            if home.result.exists() or any(RunFolder(home.path / x).exists for x in jobs):
                work = home.replacement
                work.path.mkdir()

        from activeimg.learners.freezing import freeze
        from activeimg.reporting.report import write_report
        from activeimg.reporting.verdict import verdict

        unlit = train_all(
            {work.path / x: jobs[x] for x in jobs}, resume=resume, overwrite=overwrite
        )
        for folder, error in unlit.items():
            if policies:
                raise error
            if folder.name in plan.names:
                log.warning("%s It is left out.", error)
                plan.names.remove(folder.name)
        for place in (x for x in plan.places() if x.name == "frozen"):
            freeze(work.path / place.with_name("adaptive"), work.path / place)
        scorer = _Scorer(plan, specimens, split, prevalence, positive)
        evaluations, statistics = scorer.judge(work.path)
        comparison: dict[str, Any] = {
            "policies": {name: evaluation.summary for name, evaluation in evaluations.items()},
            "seeds": list(plan.seeds),
            "folds": folds,
            **statistics,
        }
        comparison["verdict"] = verdict(comparison)
        if work.result.exists() and not work.holds(comparison):
            remove_figures(work.figures)  # they would pass for this comparison's
        write_json(work.result, comparison)
        write_report(work.report, evaluations, comparison, figures)
        ids = [x.run.folder.read_manifest()["id"] for x in evaluations.values()]
        if work is not home:
            home.take_over([*plan.places(), *scorer.halved])
    log_comparison(first, home.path, ids, comparison)
    return comparison


class _Plan:
    """The runs of a comparison, and where each lies within its folder."""

    def __init__(self, first: Config, names: Sequence[str], seeds: int, folds: int | None) -> None:
        self.first, self.folds = first, folds
        self.seeds = range(first.seed, first.seed + seeds)
        paired = (("adaptive", "frozen") if x in ("adaptive", "frozen") else (x,) for x in names)
        self.names = [*dict.fromkeys(chain.from_iterable(paired))]

    def place(self, policy: str, seed: int, fold: int) -> Path:
        seed_folder = f"seed-{seed}" if seed != self.first.seed else ""
        return Path(seed_folder, f"fold-{fold}" if self.folds else "", policy)

    def grid(self, policy: str) -> list[list[Path]]:
        """By seed, then by fold."""
        return [[self.place(policy, x, y) for y in range(self.folds or 1)] for x in self.seeds]

    def places(self) -> list[Path]:
        return [place for name in self.names for row in self.grid(name) for place in row]

    def settings(self, policy: str, seed: int, fold: int) -> Config:
        """`by_policy` gives a baseline its own learner and tuning back."""
        chosen = {"data.fold": fold} if self.folds else {}
        return load_config(self.first, overrides=chosen, policy=policy, seed=seed)

    def jobs(self) -> dict[Path, Config]:
        """Those to train."""
        # The whole image takes longest, and started last it would keep the other cores waiting.
        order = sorted((x for x in self.names if x != "frozen"), key=lambda name: name != "full")
        jobs: dict[Path, Config] = {}
        for seed, fold in product(self.seeds, range(self.folds or 1)):
            runs = {self.place(name, seed, fold): self.settings(name, seed, fold) for name in order}
            first, *others = runs.values()
            for other in (x for x in others if x.data != first.data):
                raise UserError(
                    f"by_policy gives {other.policy} and {first.policy} different data, but a "
                    "comparison needs the same data."
                )
            jobs |= runs
        return jobs


def _check_options(
    seeds: int, folds: int | None, policies: Sequence[str] | None, split: str
) -> None:
    if split not in ("test", "val"):
        raise UserError(f"--split is '{split}'. Use test or val.")
    if policies is not None and not policies:
        raise UserError("--policies is empty. Name some, or leave it out for all.")
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"--seeds is {seeds}. Give a number from 1 to {MAX_SEEDS}.")
    if folds is not None and split != "test":
        raise UserError("--folds scores every specimen as a test. Leave it out with --split val.")


def _check_comparable(config: Config) -> None:
    if config.sensor.kind == "endoscope":
        raise UserError(
            "compare scores classifiers, and the endoscope has none. Use `activeimg train`, then "
            "`activeimg evaluate`, which scores its baselines too."
        )
    if config.training.devices > 1:
        raise UserError("compare trains each run on one device. Leave out training.devices.")
    if config.offline.records:
        raise UserError(
            "compare trains every policy on the same images, not on offline.records. Use "
            "`activeimg train`, then `activeimg estimate`."
        )


def _read_data(plan: _Plan, prevalence: float | None, positive: str | None) -> Specimens:
    """Fill the cache once for every run, and refuse what the data cannot give."""
    configs = [plan.settings(plan.names[0], plan.first.seed, x) for x in range(plan.folds or 1)]
    specimens = load_specimens(configs[0].data_to_read)
    for config in configs:
        split_specimens(specimens, config.data)

    from activeimg.evaluation.detection import check_detection

    check_detection(specimens.classes, prevalence, positive)
    return specimens


@dataclass
class _Scorer:
    """Scores a comparison's runs, and trains any shorter ones that its verdict needs."""

    plan: _Plan
    specimens: Specimens
    split: str
    prevalence: float | None
    positive: str | None
    halved: list[Path] = field(default_factory=list)
    """The places of those shorter runs."""

    def judge(self, folder: Path) -> tuple[dict[str, "Evaluation"], dict[str, Any]]:
        """Each policy's evaluation for the first seed, and the statistics over all seeds."""
        from activeimg.evaluation.comparison import DESIGNS, compare_scores, main_controls
        from activeimg.evaluation.held_out import Evaluation
        from activeimg.evaluation.trials import Trials

        grids = {name: self._evaluate(folder, name) for name in self.plan.names}
        designs = grids.keys() & set(DESIGNS)
        tuning = [x for x in ("val", "calibration") if x != self.split and len(designs) > 1]
        trials = {x: Trials.of(grids[x], tuning if x in designs else ()) for x in grids}
        statistics = compare_scores(trials)
        found = statistics["findings"]
        if found and found["withheld"] and found["withheld"]["reason"] == "unchecked":
            controls = main_controls(found["design"], trials)
            self._train_halves(folder, [x for name in controls for x in chain(*grids[name])])
            for name in controls:
                halved = Trials.of(self._evaluate(folder / HALVED, name))
                trials[name] = replace(trials[name], halved=halved)
            statistics = compare_scores(trials)
        return {name: Evaluation.pool(grid[0]) for name, grid in grids.items()}, statistics

    def _evaluate(self, folder: Path, policy: str) -> list[list["Evaluation"]]:
        from activeimg.evaluation.held_out import score_run
        from activeimg.runs.run import load_run

        def evaluate(place: Path) -> "Evaluation":
            run = load_run(folder / place, allow_import=True)  # its settings are the caller's own
            evaluation = score_run(run, None, self.split, self.prevalence, self.positive)
            return replace(evaluation, specimens=self.specimens)  # one copy of the names serves all

        return [[*map(evaluate, row)] for row in self.plan.grid(policy)]

    def _train_halves(self, folder: Path, controls: Sequence["Evaluation"]) -> None:
        log.info("Adaptive leads. Shorter runs will show if its controls were still improving.")
        jobs = {}
        for run in (evaluation.run for evaluation in controls):
            self.halved.append(HALVED / run.folder.path.relative_to(folder))
            lengths = run.config.training.model_dump(include={"episodes", "max_epochs"})
            halves = {key: length and math.ceil(length / 2) for key, length in lengths.items()}
            settings = run.config.changed(training=halves, wandb={"enabled": False})
            jobs[folder / self.halved[-1]] = settings
        train_all(jobs, resume=True, overwrite=False)
