"""What a program must know to run the graphs and to carry out their actions."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from torch import Tensor

from activeimg.exporting.graphs import Graph, Tensors
from activeimg.exporting.readings import raw_scale
from activeimg.optics.geometry import direction_sines
from activeimg.optics.levels import drive_levels
from activeimg.runs.run import Run
from activeimg.tasks.base import Task
from activeimg.tasks.custom import CustomTask
from activeimg.tasks.led_layout import positions_mm
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask
from activeimg.tasks.readability import REASONS


def describe(run: Run, graphs: Mapping[str, Graph]) -> dict[str, Any]:
    task, rule = run.task, run.stop_rule
    return {
        "activeimg_version": version("activeimg"),
        "weights_sha256": run.identity()["weights_sha256"],
        "sensor": run.config.sensor.kind if run.config.custom.sensor is None else "custom",
        "policy": run.policy,
        "classes": list(run.classes),
        "budget": task.preview_acquisitions + task.looks,
        "stop": {
            "rule": "confidence" if rule.cost is None else "learned",
            "confidence": rule.confidence,
            "cost": rule.cost,
        },
        "stop_guarantee": run.stop_guarantee,
        "reasons": list(REASONS),
        "unit": raw_scale(task).unit,
        "preview": _preview(task, graphs["start"].inputs.get("preview")),
        "graphs": {
            name: {"inputs": _signature(graph.inputs), "outputs": _signature(graph.outputs)}
            for name, graph in graphs.items()
        },
        **_sensor(task),
    }


def _sensor(task: Task) -> dict[str, Any]:
    if isinstance(task, CustomTask):
        count = task.sensor.num_actions if task.looks else 0
        actions = [{"name": task.action_name(index), "index": index} for index in range(count)]
        return {"field": list(task.summary.shape), "actions": actions or None}
    return _leds(task) if isinstance(task, LedTask) else _patches(cast(PatchTask, task))


def _signature(tensors: Tensors) -> dict[str, Any]:
    return {
        name: {"type": str(x.dtype).removeprefix("torch."), "shape": list(x.shape)}
        for name, x in tensors.items()
    }


def _preview(task: Task, example: Tensor | None) -> dict[str, Any] | None:
    if example is None:
        return None
    return {
        "name": "full" if task.config.policy == "full" else "preview",
        "shape": list(example.shape),
        "acquisitions": task.preview_acquisitions,
    }


def _patches(task: PatchTask) -> dict[str, Any]:
    sensor = task.sensor
    actions = [
        {"name": task.action_name(index), "boxes": sensor.boxes(index)}
        for index in range(sensor.num_actions if task.looks else 0)
    ]
    return {
        "field": list(task.summary.shape),
        "patch": sensor.patch if task.looks else None,
        "actions": actions or None,
    }


def _leds(task: LedTask) -> dict[str, Any]:
    settings, camera, actions = task.config.leds, task.sensor.camera, None
    if task.codebook is not None:
        levels = drive_levels(task.codebook, settings.levels).long().tolist()
        actions = [
            {"name": task.action_name(index), "levels": levels[index], "shares": shares}
            for index, shares in enumerate(task.codebook.tolist())
        ]
    return {
        "optics": task.optics,
        "dose": task.dose,
        "levels": settings.levels,
        "na": task.config.optics.na,
        "pixel_um": task.config.optics.pixel_um,
        "wavelengths_nm": list(settings.wavelengths_nm),
        "camera": {
            "frame": list(task.sensor.shape[1:]),
            "bit_depth": camera.bit_depth,
            "offset": camera.offset,
            "electrons_per_count": camera.electrons_per_count,
            "full_well": camera.full_well,
            "read_noise": camera.read_noise,
        },
        "leds": _led_list(task),
        "actions": actions,
    }


def _led_list(task: LedTask) -> list[dict[str, Any]]:
    leds, files = task.leds, task.summary.preprocessing
    unknown: list[Any] = [None] * len(leds)
    places = sines = unknown
    if leds.sines is not None and (positions := positions_mm(task.config.leds)) is not None:
        # Found by direction, as colours share positions and a stack's frames may be dropped.
        directions, sines = direction_sines(positions), leds.sines.tolist()
        nearest = [np.linalg.norm(directions - x, axis=1).argmin() for x in leds.sines]
        places = positions[nearest].tolist()
    columns = {
        "position_mm": places,
        "na": sines,
        "colour": unknown if task.config.camera.colour else leds.colours.tolist(),
        "bright_field": leds.bright_field.tolist(),
        "stack_frame": files.kept_frames if files and files.leds else unknown,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
