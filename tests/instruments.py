"""Instruments for the tests of acquisition."""

import csv
import json
from dataclasses import replace

import numpy as np

from activeimg import Site
from activeimg.hardware.scope import VirtualConfig, load_scope
from activeimg.hardware.virtual import SPACING_UM, VirtualScope
from activeimg.runs.inputs import open_inputs


class Spy:
    """Forwards to an instrument, notes each call, and lets `fault` act before and after it."""

    def __init__(self, instrument, fault=lambda name, number, when: None, **described):
        self.instrument, self.fault, self.described = instrument, fault, described
        self.calls, self.frames = [], []

    @property
    def is_lit(self):
        return bool(self.instrument.levels.any())

    def __getattr__(self, name):
        method = getattr(self.instrument, name)

        def call(*arguments):
            number = len(self.calls)
            self.calls.append(name)
            self.fault(name, number, "before")
            result = method(*arguments)
            self.fault(name, number, "after")
            if name == "snap":
                self.frames.append(result)
            return replace(result, **self.described) if name == "describe" else result

        return call


def bench_for(run, images, scope=None, **virtual):
    """A virtual scope as a user's own instrument, and the arguments of `acquire` that suit it."""
    inputs = images if hasattr(images, "names") else open_inputs(run, images)
    instrument = VirtualScope(run.task, inputs.images, VirtualConfig(**{"noise": False, **virtual}))
    sites = [Site(name, (SPACING_UM * n, 0.0)) for n, name in enumerate(inputs.names, start=1)]
    return instrument, {
        "scope": instrument.with_defaults(load_scope(scope or {})),
        "positions": sites,
    }


def results(out):
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def events(out, kind):
    lines = (out / "log.jsonl").read_text(encoding="utf-8").splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def decisions(rows):
    """What `predict` and results.csv must agree on."""
    return [
        (
            row["label"],
            int(row["acquisitions"]),
            actions if isinstance(actions, list) else actions.split(),
        )
        for row in rows
        for actions in [row["actions"]]
    ]


def marked_images(folder, count):
    return sorted(folder.glob("*/*.png"), key=lambda path: path.name)[:count]


def paste(images, frame, corners):
    """A (C, *frame) field that holds (C, h, w) images at these tops and lefts."""
    field = np.zeros((len(images[0]), *frame), images[0].dtype)
    for image, (top, left) in zip(images, corners, strict=True):
        field[:, top : top + image.shape[1], left : left + image.shape[2]] = image
    return field
