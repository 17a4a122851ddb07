"""`activeimg compare`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from activeimg.errors import UnlitPatternError, UserError
from activeimg.files import write_json
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.runs.resolve import load_config
from activeimg.workflows.train import check_destination, train

if TYPE_CHECKING:
    from activeimg.evaluation.scores import Scored

log = logging.getLogger(__name__)


def compare(
    config: str | Path | Config,
    *,
    out: str | Path,
    data: str | Path | None = None,
    seed: int | None = None,
    budget: int | None = None,
    policies: Sequence[str] | None = None,
    split: str = "test",
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train each policy into `out/<policy>`, then write `comparison.json` and `report.html`.

    Args:
        policies: By default, all that the sensor has.
        split: `test`, or `val` while you are still choosing settings.

    The other arguments are as in `train`. Returns the content of `comparison.json`.
    """
    if split not in ("test", "val"):
        raise UserError(f"--split is '{split}'. Use test or val.")

    def settings_of(policy: str | None) -> Config:
        choices = {"seed": seed, "budget": budget, "policy": policy}
        return load_config(config, data=data, overrides=overrides, **choices)

    if policies is not None and not policies:
        raise UserError("--policies is empty. Name some, or leave it out for all.")
    out = Path(out)
    configs = {name: settings_of(name) for name in policies or settings_of("adaptive").policies}
    results = out / "comparison.json", out / "report.html"
    _check_destination(out, results, configs, resume, overwrite)

    from activeimg.evaluation.held_out import score_run
    from activeimg.reporting.report import write_report
    from activeimg.reporting.text import verdict

    evaluations = {}
    for name, settings in configs.items():
        try:
            run = train(settings, out=out / name, resume=resume, overwrite=overwrite)
        except UnlitPatternError as error:
            if policies:
                raise
            log.warning("%s It is left out.", error)
            continue
        evaluations[name] = score_run(run, None, split)
    scored = {name: evaluation.scored for name, evaluation in evaluations.items()}
    differences = _differences(scored) if "adaptive" in scored else {}
    comparison = {
        "policies": {name: evaluation.summary for name, evaluation in evaluations.items()},
        "differences": differences,
        "verdict": verdict(differences),
    }
    write_json(results[0], comparison)
    write_report(results[1], evaluations, differences)
    return comparison


def _check_destination(
    out: Path, results: Sequence[Path], configs: Mapping[str, Config], resume: bool, overwrite: bool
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
    for name, config in configs.items():
        if config.data != next(iter(configs.values())).data:
            raise UserError(f"by_policy.{name} changes data, but a comparison needs the same data.")
        check_destination(RunFolder(out / name), config, resume, overwrite)


def _differences(scored: Mapping[str, "Scored"]) -> dict[str, Any]:
    """Adaptive less each baseline, apart for the full budget and for stopping early."""
    from activeimg.evaluation.scores import paired_difference

    adaptive = scored["adaptive"]
    return {
        name: {
            mode: paired_difference(adaptive.correct(early), other.correct(early), adaptive.groups)
            for mode, early in (("full_budget", False), ("early_stop", True))
        }
        for name, other in scored.items()
        if name != "adaptive"
    }
