"""`activeimg compare`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.data import Data, Specimens, load_specimens, split_specimens
from activeimg.errors import UserError
from activeimg.files import write_json
from activeimg.reporting.wandb_logging import grouped, log_comparison
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder, remove_figures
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
        policies: By default, all that the sensor has.
        learner: That of `adaptive`. The baselines keep the default, for which they are tuned.
        split: `test`, or `val` while you are still choosing settings.
        figures: Also save the report's figures as PNG, SVG and CSV.

    The other arguments are as in `train` and `evaluate`. Returns the content of `comparison.json`.
    """
    _check_options(seeds, folds, policies, split)
    out = Path(out)
    choices = {"seed": seed, "budget": budget, "policy": "adaptive", "learner": learner}
    changes = {**(overrides or {}), **({} if folds is None else {"data.folds": folds})}
    first = grouped(load_config(config, data=data, overrides=changes, **choices), out)
    _check_comparable(first)
    names = [*dict.fromkeys(policies or first.policies)]
    numbers = range(first.seed, first.seed + seeds)

    def place(policy: str, number: int, fold: int) -> Path:
        seed_folder = f"seed-{number}" if number != first.seed else ""
        return out / seed_folder / (f"fold-{fold}" if folds else "") / policy

    def settings_of(policy: str, number: int, fold: int) -> Config:
        """`by_policy` gives a baseline its own learner and tuning back."""
        chosen = {"data.fold": fold} if folds else {}
        return load_config(first, overrides=chosen, policy=policy, seed=number)

    if resume and first.data.path is None:
        begun = (RunFolder(place(name, first.seed, 0)) for name in names)
        paths = (x.read_config().data.path for x in begun if x.config.exists())
        first = load_config(first, data=next(paths, None))
    # The whole image takes longest, and started last it would keep the other cores waiting.
    order = sorted(names, key=lambda name: name != "full")
    plan = [
        {place(name, number, fold): settings_of(name, number, fold) for name in order}
        for number, fold in product(numbers, range(folds or 1))
    ]
    results = out / "comparison.json", out / "report.html"
    _check_destination(out, results, plan, resume, overwrite)
    specimens = _read_data(plan[: folds or 1], prevalence, positive)

    from activeimg.reporting.report import write_report
    from activeimg.reporting.verdict import verdict

    jobs = {folder: settings for runs in plan for folder, settings in runs.items()}
    for folder, error in train_all(jobs, resume=resume, overwrite=overwrite).items():
        if policies:
            raise error
        if jobs[folder].policy in names:
            log.warning("%s It is left out.", error)
            names.remove(jobs[folder].policy)
    folders = {
        name: [[place(name, number, fold) for fold in range(folds or 1)] for number in numbers]
        for name in names
    }
    evaluations, statistics = _score(folders, specimens, split, prevalence, positive)
    comparison: dict[str, Any] = {
        "policies": {name: evaluation.summary for name, evaluation in evaluations.items()},
        "seeds": list(numbers),
        "folds": folds,
        **statistics,
    }
    comparison["verdict"] = verdict(comparison)
    if overwrite and results[0].exists():
        remove_figures(out / "figures")  # they would pass for this comparison's
    write_json(results[0], comparison)
    write_report(results[1], evaluations, comparison, figures)
    log_comparison(first, out, evaluations, comparison)
    return comparison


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


def _check_destination(
    out: Path,
    results: Sequence[Path],
    plan: Sequence[Mapping[Path, Config]],
    resume: bool,
    overwrite: bool,
) -> None:
    """Refuse now what would otherwise fail after several runs."""
    if out.is_file():
        raise UserError(f"{out} is a file. Give --out a folder.")
    for result in results:
        if result.exists() and not (resume or overwrite):
            raise UserError(
                f"{result} already exists. Choose another --out, reuse its runs with --resume, "
                "or replace them with --overwrite."
            )
    for runs in plan:
        first = next(iter(runs.values()))
        for folder, config in runs.items():
            if config.data != first.data:
                raise UserError(
                    f"by_policy gives {config.policy} and {first.policy} different data, but a "
                    "comparison needs the same data."
                )
            check_options(folder, config, resume, overwrite)
            check_destination(RunFolder(folder), config, resume, overwrite)


def _read_data(
    folds: Sequence[Mapping[Path, Config]], prevalence: float | None, positive: str | None
) -> Specimens:
    """Fill the cache once for every run, and refuse what the data cannot give."""
    configs = [next(iter(runs.values())) for runs in folds]
    specimens = load_specimens(configs[0].data_to_read)
    for config in configs:
        split_specimens(specimens, config.data)

    from activeimg.evaluation.detection import check_detection

    check_detection(specimens.classes, prevalence, positive)
    return specimens


def _score(
    folders: Mapping[str, Sequence[Sequence[Path]]],
    specimens: Specimens,
    split: str,
    prevalence: float | None,
    positive: str | None,
) -> tuple[dict[str, "Evaluation"], dict[str, Any]]:
    """From each policy's runs by seed and fold, its first seed's evaluation; and the statistics."""
    from activeimg.evaluation.comparison import TUNED, compare_scores
    from activeimg.evaluation.held_out import Evaluation, score_run
    from activeimg.runs.run import load_run

    def evaluate(folder: Path) -> Evaluation:
        run = load_run(folder, allow_import=True)  # its settings are the caller's own
        evaluation = score_run(run, None, split, prevalence, positive)
        return replace(evaluation, specimens=specimens)  # one copy of the names serves every run

    grids = {name: [[*map(evaluate, row)] for row in grid] for name, grid in folders.items()}
    others = [name for name in ("val", "calibration") if name != split]
    scored = {name: [[x.scored for x in row] for row in grid] for name, grid in grids.items()}
    tuning = {
        name: [[x.rescored(others) for x in row] for row in grids[name]]
        for name in grids.keys() & set(TUNED)
    }
    pooled = {name: Evaluation.pool(grid[0]) for name, grid in grids.items()}
    return pooled, compare_scores(scored, tuning)
