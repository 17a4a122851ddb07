"""Pick the stacks and their labels out of a NumPy or MATLAB file."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from activeimg.data.array_labels import read_labels
from activeimg.data.formats import blaming
from activeimg.data.stacks import arrays
from activeimg.data.stacks.arrays import Variable, list_variables
from activeimg.data.stacks.axes import FLAT_PIXELS, Axes, Expectation, choose_axes
from activeimg.data.stacks.blanks import DUKE_SHAPE
from activeimg.data.stacks.stack_file import StackFile
from activeimg.errors import UserError

LABEL_NAMES = re.compile(r"(?i)labels?|targets?")
PATIENT_NAMES = re.compile(r"(?i)patients?|groups?")


@dataclass(frozen=True)
class Labelling:
    """What a file says of each of its specimens."""

    classes: list[str] | None = None
    patients: list[str] | None = None


def open_array(
    path: Path, label_file: Path | None, expected: Expectation
) -> tuple[StackFile, Labelling]:
    """Describe a file's stacks. Labels come from `label_file`, or else from the file itself."""
    variables = list_variables(path)
    name = _stack_variable(path, variables, expected)
    stacks = variables[name]
    classes = patients = None
    if label_file is not None:
        classes = read_labels(next(iter(list_variables(label_file).values())), label_file)
    elif label_name := _label_variable(path, variables, name, expected):
        classes = read_labels(variables[label_name], path)
    axes = choose_axes(stacks.shape, str(path), expected, len(classes) if classes else None)
    patient_name = next(filter(PATIENT_NAMES.fullmatch, variables), None)
    if classes and patient_name:
        patients = read_labels(variables[patient_name], path)
        if len(patients) != len(classes):
            raise UserError(
                f"{path} has {len(patients)} {patient_name} for {len(classes)} specimens. "
                "Give one for each."
            )
    read = partial(_read_stacks, path, stacks, axes)
    file = StackFile(path, axes.stack_shape, stacks.dtype, read, axes.specimens)
    return file, Labelling(classes, patients)


def holds_labels(path: Path, expected: Expectation) -> bool:
    """Whether the file has an array of labels beside one of stacks."""
    variables = list_variables(path)
    return any(
        _label_variable(path, variables, name, expected) for name in _could_be_stacks(variables)
    )


def _could_be_stacks(variables: Mapping[str, Variable]) -> list[str]:
    return [name for name, v in variables.items() if sum(side > 1 for side in v.shape) >= 3]


def _contents(variables: Mapping[str, Variable]) -> str:
    found = (f"{name} ({'×'.join(map(str, v.shape))})" for name, v in variables.items())
    return ", ".join(found) or "no array"


def _stack_variable(path: Path, variables: Mapping[str, Variable], expected: Expectation) -> str:
    chosen = expected.config.variable
    if chosen in variables or "" in variables:
        return chosen if chosen in variables and chosen else ""
    if chosen is not None and expected.trained is None:
        raise UserError(
            f"{path} has no variable '{chosen}'. It holds {_contents(variables)}. "
            "Set data.stacks.variable to one of them."
        )
    names = _could_be_stacks(variables)
    names = [name for name in names if variables[name].shape[:-1] == DUKE_SHAPE] or names
    if not names:
        raise UserError(
            f"{path} has no array of three or more axes. It holds {_contents(variables)}. "
            "Save the stack as one plain array, outside any struct or cell, or remove the file."
        )
    if len(names) > 1:
        raise UserError(
            f"{path} holds several arrays that could be stacks: "
            f"{_contents({name: variables[name] for name in names})}. Set data.stacks.variable."
        )
    return names[0]


def _label_variable(
    path: Path, variables: Mapping[str, Variable], stack_name: str, expected: Expectation
) -> str | None:
    chosen = expected.config.label_variable
    if chosen in variables:
        return chosen
    shape = variables[stack_name].shape
    if len(shape) == 3 and FLAT_PIXELS not in shape and expected.config.specimen_axis is None:
        return None  # one stack, whose labels would be those of its frames
    if chosen is not None and expected.trained is None:
        raise UserError(
            f"{path} has no variable '{chosen}'. It holds {_contents(variables)}. "
            "Set data.stacks.label_variable to one of them."
        )
    # On its own, y could be the LEDs' coordinate.
    partner = f"y{stack_name[1:]}".lower() if re.match(r"(?i)x(_|$)", stack_name) else None
    names = [name for name in variables if LABEL_NAMES.fullmatch(name) or name.lower() == partner]
    if len(names) > 1:
        raise UserError(
            f"{path} holds several arrays that could be labels: {', '.join(names)}. "
            "Set data.stacks.label_variable."
        )
    return names[0] if names else None


def _read_stacks(path: Path, variable: Variable, axes: Axes) -> Iterator[np.ndarray]:
    """Read many specimens at once: the values of one may be spread over the whole file."""
    step = max(1, arrays.BLOCK_BYTES // (math.prod(axes.stack_shape) * variable.dtype.itemsize))
    with blaming(str(path)), variable.open() as array:
        for start in range(0, axes.specimens or 1, step):
            index = tuple(
                slice(start, start + step) if axis == axes.specimen else slice(None)
                for axis in range(len(axes.shape))
            )
            block = array[index]
            yield from axes.stacks(np.array(block) if isinstance(block, np.memmap) else block)
