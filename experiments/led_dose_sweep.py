"""Error against dose on `mnist-leds`, from short runs: where adapting pays, and where it does not.

Runs are kept under --out and reused, so the sweep can be stopped and continued.
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

import activeimg
from activeimg.reporting.figures import COLOURS, as_png

DOSES = (0.1, 1, 10, 100)
POLICIES = ("adaptive", "fixed", "ring")


def score(dose: float, options: argparse.Namespace) -> dict:
    overrides = {"light.dose": dose, "training.episodes": options.episodes}
    overrides |= {
        "light.ring": [0.15, 0.21],
        "data.val_fraction": 0.005,
        "data.calibration_fraction": 0.005,
    }
    comparison = activeimg.compare(
        "mnist-leds",
        data=options.data,
        out=options.out / f"dose-{dose:g}",
        policies=POLICIES,
        overrides=overrides,
        resume=True,
    )
    errors = {
        name: {"error": 1 - x["accuracy"], "ci": [1 - end for end in x["accuracy_ci"][::-1]]}
        for name, x in comparison["policies"].items()
    }
    gains = {name: x["full_budget"] for name, x in comparison["differences"].items()}
    return {"dose": dose, "policies": errors, "adaptive_less": gains}


def draw(rows: list[dict]) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    errors, gains = figure.subplots(1, 2, sharex=True)
    doses = [row["dose"] for row in rows]
    for name in (*POLICIES, "frozen"):
        percent = [100 * row["policies"][name]["error"] for row in rows]
        errors.plot(doses, percent, "o-", color=COLOURS[name], markersize=4, label=name)
    for name in ("fixed", "frozen", "ring"):
        paired = [row["adaptive_less"][name] for row in rows]
        low, high = ([100 * x["ci"][end] for x in paired] for end in (0, 1))
        gains.plot(
            doses,
            [100 * x["difference"] for x in paired],
            "o-",
            color=COLOURS[name],
            markersize=4,
            label=f"over {name}",
        )
        gains.fill_between(doses, low, high, color=COLOURS[name], alpha=0.2, linewidth=0)
    gains.axhline(0, color="black", linewidth=0.8)
    errors.set(yscale="log", ylabel="Test error (%)")
    errors.yaxis.set_major_formatter("{x:g}")
    errors.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "235" else "")
    gains.set(ylabel="Gain from adapting (points, 95% interval)")
    for axes in (errors, gains):
        axes.set(xscale="log", xlabel="Photons a pixel in each of four exposures")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", help="the MNIST files; default: download them")
    parser.add_argument("--episodes", type=int, default=60_000)
    parser.add_argument("--doses", type=float, nargs="+", default=DOSES)
    options = parser.parse_args()
    rows = [score(dose, options) for dose in options.doses]
    (options.out / "dose.json").write_text(json.dumps(rows, indent=2), encoding="utf-8")
    (options.out / "dose.png").write_bytes(as_png(draw(rows)))


if __name__ == "__main__":
    main()
