"""The command line's arguments. Each one's name is that of the Python function's parameter."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from activeimg.errors import UserError
from activeimg.tasks.preset_files import check_preset_or_file, preset_names

OVERRIDE_HELP = "Any setting can be given by its dotted key, as in --training.episodes 50000."
POLICY_NAMES = (
    "adaptive, greedy, fixed, random, full; for patches, low-res; for LEDs, centre, bright-field, "
    "dark-field, dpc, ring"
)
LEARNER_NAMES = "a2c (the default), ppo, a3c, dqn, alphazero or offline"
SCOPE_COMMANDS = ("acquire", "calibrate", "check", "collect")
SCOPE_HELP = "Any setting of the scope can be given by its dotted key, as in --virtual.noise false."
TEXT_KEYS = (
    ".path",
    ".group_pattern",
    ".project",
    ".entity",
    ".table",
    ".dark_frame",
    "variable",
    ".config",
    ".port",
    ".function",
    ".logged_by",
    ".labels",
    ".group",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """The command's name, and its function's keyword arguments."""
    parser = _build_parser()
    if not arguments:
        parser.print_help()
        parser.exit()
    texts: dict[str, str] = {}
    if arguments[0] in ("demo", "inspect", "train", "compare", *SCOPE_COMMANDS):
        arguments, texts = _take_overrides(arguments)
    options = vars(parser.parse_args(arguments))
    if options["command"] in ("train", "compare"):
        check_preset_or_file(options["config"])  # before any slow import
    overrides: dict[str, Any] = {key: _value(f"--{key}", text) for key, text in texts.items()}
    if "calibration" in options:
        overrides["calibration"] = options.pop("calibration")
    if options.pop("wandb", False):
        overrides["wandb.enabled"] = True
    return {**options, "overrides": overrides} if overrides else options


def _take_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separate `--section.key value` and `--section.key=value` from the other arguments."""
    others, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        key, has_value, value = argument.partition("=")
        if not (key.startswith("--") and "." in key):
            others.append(argument)
            continue
        if not has_value and (value := next(remaining, "--")).startswith("--"):
            raise UserError(f"{key} needs a value, as in `{key} VALUE`.")
        overrides[key[2:]] = value
    return others, overrides


def _value(key: str, text: str) -> Any:
    """Read a value as YAML, except where it can only be text, which YAML might mangle."""
    from activeimg.runs.resolve import parse_yaml

    is_text = key.endswith(TEXT_KEYS) and text != "null"
    return text if is_text else parse_yaml(text, f"The value of {key}")


def _build_parser() -> _Parser:
    parser = _Parser(prog="activeimg", description="Learn what a microscope should measure next.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, epilog: str | None = None) -> _Parser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # the Python functions hold the defaults
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    demo = command("demo", "Compare every policy on built-in synthetic cells", OVERRIDE_HELP)
    demo.add_argument("--out", metavar="DIR", default="activeimg-demo", help="default: %(default)s")
    _add_reuse(demo)

    inspect = command("inspect", "Show what is read from a data set", OVERRIDE_HELP)
    inspect.add_argument(
        "path", help="class folders, a table of labels, an .npz file or LED stacks"
    )
    inspect.add_argument("--config", metavar="CONFIG", help="read as this preset or file does")
    inspect.add_argument("--sheet", metavar="PNG", help="draw a contact sheet in this file")

    train = command("train", "Train an agent and write a run folder", OVERRIDE_HELP)
    _add_training(train, "RUN")
    train.add_argument("--policy", metavar="NAME", help=POLICY_NAMES)

    _add_scoring(command("evaluate", "Score a run, one episode per specimen"))

    predict = command("predict", "Classify image files, and print CSV")
    _add_run(predict)
    predict.add_argument("images", nargs="+", metavar="path", help="images, stacks or folders")
    _add_early_stop(predict)
    predict.add_argument(
        "--no-noise", dest="noise", action="store_false", help="add no camera noise to LED frames"
    )

    compare = command("compare", "Train and score the agent and its baselines", OVERRIDE_HELP)
    _add_training(compare, "DIR")
    compare.add_argument(
        "--policies",
        metavar="A,B",
        type=lambda names: names.replace(",", " ").split(),
        help=f"default: all that the sensor has, of {POLICY_NAMES}",
    )
    compare.add_argument("--split", metavar="NAME", help="test (the default) or val")
    compare.add_argument("--seeds", type=int, metavar="N", help="train each policy N times")
    compare.add_argument("--folds", type=int, metavar="K", help="score every patient, in K folds")
    _add_prevalence(compare)
    _add_figures(compare)

    report = command("report", "Write report.html in a run folder")
    _add_scoring(report)
    _add_figures(report)

    acquire = command("acquire", "Run a trained policy on a microscope", SCOPE_HELP)
    _add_run(acquire)
    _add_survey(acquire)
    _add_early_stop(acquire)
    acquire.add_argument("--explore", action="store_true", help="sample actions, to learn from")
    acquire.add_argument("--split", metavar="NAME", help="of the run's data, on the virtual scope")
    acquire.add_argument("--live", action="store_true", help="show frames, patterns and beliefs")

    replay = command("replay", "Check that a record's frames give its decisions again")
    _add_run(replay)
    replay.add_argument("record", help="the --out of `activeimg acquire`")

    estimate = command("estimate", "Estimate a run's accuracy from another policy's records")
    _add_run(estimate)
    estimate.add_argument("records", nargs="+", metavar="record", help="what `acquire` wrote")
    estimate.add_argument("--logged-by", metavar="RUN", required=True, help="the run behind them")
    estimate.add_argument("--labels", metavar="TABLE", help="default: the records' own labels")

    collect = command("collect", "Record single-LED stacks to train on", SCOPE_HELP)
    collect.add_argument("config", help="a preset, YAML file or run folder that gives the LEDs")
    _add_allow_import(collect)
    _add_survey(collect)
    collect.add_argument("--label", metavar="CLASS", help="for specimens that have none")
    collect.add_argument("--dose", type=float, metavar="N", help="photons a pixel for each frame")

    calibrate = command(
        "calibrate", "Measure and time a microscope, and check its LEDs", SCOPE_HELP
    )
    calibrate.add_argument("config", help="a run folder, preset or YAML file that gives the LEDs")
    _add_allow_import(calibrate)
    _add_scope(calibrate)
    calibrate.add_argument(
        "--slide", metavar="NAME", help="field (the default), diffuser or target"
    )
    calibrate.add_argument("--out", metavar="NPZ", help="default: the scope file's calibration")
    calibrate.add_argument("--time-stage", action="store_true", help="also move and time the stage")

    check = command("check", "Check that an instrument behaves as acquire needs", SCOPE_HELP)
    check.add_argument("--scope", metavar="FILE", required=True, help="a scope file")

    export = command("export", "Write a run as ONNX, for a program without PyTorch")
    _add_run(export)
    export.add_argument("--out", metavar="DIR", help="default: RUN/export")
    return parser


def _add_run(parser: _Parser) -> None:
    parser.add_argument("run", help="a run folder")
    _add_allow_import(parser)


def _add_allow_import(parser: _Parser) -> None:
    parser.add_argument(
        "--allow-import", action="store_true", help="import the classes of yours that it names"
    )


def _add_scope(parser: _Parser) -> None:
    parser.add_argument("--scope", metavar="FILE", required=True, help="a scope file, or virtual")
    parser.add_argument("--data", metavar="PATH", help="the virtual scope's specimens")


def _add_survey(parser: _Parser) -> None:
    _add_scope(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    parser.add_argument("--calibration", metavar="NPZ", help="default: the scope file's")
    parser.add_argument("--positions", metavar="CSV", help="a table of stage positions or boxes")
    parser.add_argument("--detector", metavar="FILE.py:NAME", help="finds specimens in a frame")
    parser.add_argument("--limit", type=int, metavar="N", help="visit only the first N positions")
    parser.add_argument("--resume", action="store_true", help="continue what is in --out")


def _add_early_stop(parser: _Parser) -> None:
    parser.add_argument(
        "--no-early-stop", dest="early_stop", action="store_false", help="spend the whole budget"
    )


def _add_training(parser: _Parser, out_name: str) -> None:
    parser.add_argument("config", help=f"a YAML file or a preset: {', '.join(preset_names())}")
    parser.add_argument("--data", metavar="PATH", help="a folder, table or .npz; default: download")
    parser.add_argument("--out", metavar=out_name, required=True, help="the folder to write")
    parser.add_argument("--seed", type=int, metavar="N", help="does not change the split")
    parser.add_argument("--budget", type=int, metavar="K", help="acquisitions, preview included")
    parser.add_argument("--learner", metavar="NAME", help=LEARNER_NAMES)
    parser.add_argument("--wandb", action="store_true", help="also log to Weights & Biases")
    _add_reuse(parser)


def _add_reuse(parser: _Parser) -> None:
    parser.add_argument("--resume", action="store_true", help="continue what is in --out")
    parser.add_argument("--overwrite", action="store_true", help="replace what is in --out")


def _add_scoring(parser: _Parser) -> None:
    _add_run(parser)
    parser.add_argument("--data", metavar="PATH", help="the run's data if it moved, or new data")
    parser.add_argument(
        "--split", metavar="NAME", help="test (the default), val, calibration, train or all"
    )
    _add_prevalence(parser)


def _add_prevalence(parser: _Parser) -> None:
    parser.add_argument(
        "--prevalence", type=float, metavar="P", help="the positive class's share in practice"
    )
    parser.add_argument("--positive", metavar="CLASS", help="of two classes, the one to detect")


def _add_figures(parser: _Parser) -> None:
    parser.add_argument(
        "--figures", action="store_true", help="also save each figure as PNG, SVG and CSV"
    )
