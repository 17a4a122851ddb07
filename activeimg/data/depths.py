"""Refuse training data of mixed depth, where the depth alone could give the class away."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from activeimg.data.specimens import Specimens
from activeimg.errors import UserError

SPECIMENS_SAMPLED = 256
VALUES_SAMPLED = 4096
LEVELS_FOR_A_STEP = 16  # fewer distinct values can share a divisor by chance
STEPS = (257, 256, 64, 16, 4, 1)  # between the levels of 8, 10, 12, 14 and 16 bits in 16
WHITES = {1: "floats up to 1", 255: "8 bits", 1023: "10 bits", 4095: "12 bits"}
LEAST_SHARE = 0.25  # of a class or split. Fewer dim files may just be empty
DEPTH_RATIO = 10  # four more bits make it 16
FIX = (
    "A network can tell them apart by that alone, which would flatter its scores. "
    "Save all at one depth and on one scale."
)
UNLESS_REAL = "If the specimens really differ so much, pass --data.check_scale false."


def check_one_depth(dtypes: Mapping[str, str]) -> None:
    """Refuse 8-bit files among deeper ones. `dtypes` has the type of each by its name."""
    example = {dtype == "uint8": name for name, dtype in reversed(list(dtypes.items()))}
    if len(example) > 1:
        deep = dtypes[example[False]]
        held = "16 bits" if deep == "uint16" else f"{deep} values"
        raise UserError(
            f"The data is of mixed depth: {example[True]} has 8 bits, and {example[False]} has "
            f"{held}. {FIX}"
        )


class _Levels(NamedTuple):
    name: str
    background: float
    """The level that a tenth of the lit pixels lie under. Zero for normalised values."""
    is_masked: bool
    peak: float
    step: int
    """What divides the gaps between its levels. Zero where that is not known."""


def check_one_scale(specimens: Specimens) -> None:
    """Refuse files of one type whose values show two depths, such as 12 and 16 bits in 16."""
    if specimens.preprocessing.dtype == "uint8":
        return
    sets = defaultdict(list)
    for index, label in enumerate(specimens.labels):
        split = f" in {specimens.given_splits[index]}" if specimens.given_splits else ""
        sets[f"'{specimens.classes[label]}'{split}"].append(index)
    each = max(2, SPECIMENS_SAMPLED // len(sets))
    levels = {
        name: [_levels(specimens, index) for index in members[:: 1 + len(members) // each]]
        for name, members in sets.items()
    }
    _check_steps(levels)
    _check_backgrounds(levels)


def _check_steps(levels: Mapping[str, list[_Levels]]) -> None:
    """Resizing fills in the steps of some images, so they count only with further evidence."""
    known = [x for sample in levels.values() for x in sample if x.step]
    if len({x.step for x in known}) < 2:
        return
    coarse = max(known, key=lambda x: (x.step, x.peak))
    fine = min(known, key=lambda x: (x.step, -x.peak))
    follow_sets = all(len({x.step for x in sample if x.step}) < 2 for sample in levels.values())
    if follow_sets or fine.peak * coarse.step < 2**16 <= coarse.peak * coarse.step / 4:
        raise UserError(
            f"The data is of mixed depth: the levels of {coarse.name} lie {coarse.step} apart, as "
            f"when fewer bits are scaled up, and those of {fine.name} lie {fine.step} apart. "
            f"{FIX} {UNLESS_REAL}"
        )


def _check_backgrounds(levels: Mapping[str, list[_Levels]]) -> None:
    """A stain brightens a specimen, but only another scale brightens its background as much."""
    for white, depth in WHITES.items():
        dim, bright = (_typical(levels, white, fits) for fits in (True, False))
        if dim is None or bright is None:
            continue
        # Behind a mask only the specimen shows, so it must fill the range of a usual depth.
        if dim[1].is_masked and (white == 1023 or dim[1].peak < white / 4):
            continue
        if 0 < DEPTH_RATIO * dim[1].background <= bright[1].background:
            ratio = bright[1].background / dim[1].background
            raise UserError(
                f"The data is of mixed depth: values of {dim[0]} fit in {depth}, as in "
                f"{dim[1].name}, and values of {bright[0]} are {ratio:.0f} times as large even in "
                f"the background, as in {bright[1].name}. {FIX} {UNLESS_REAL}"
            )


def _typical(
    levels: Mapping[str, list[_Levels]], white: float, fits: bool
) -> tuple[str, _Levels] | None:
    """The set with most files that fit under `white`, or most that do not, and a typical one."""
    chosen = {name: [x for x in y if (x.peak <= white) == fits] for name, y in levels.items()}
    name = max(chosen, key=lambda name: len(chosen[name]) / len(levels[name]))
    if len(files := chosen[name]) < LEAST_SHARE * len(levels[name]):
        return None
    return name, sorted(files, key=lambda x: x.background)[len(files) // 2]


def _levels(specimens: Specimens, index: int) -> _Levels:
    image = specimens.images[index].reshape(-1)
    values = np.array(image[:: (image.size // VALUES_SAMPLED) | 1], dtype=np.float64)
    lit, distinct = values[values > 0], np.unique(values)
    gaps, step = np.diff(distinct[:-1]), 0  # the top level may be clipped
    if len(distinct) > LEVELS_FOR_A_STEP:
        step = next((step for step in STEPS if not (gaps % step).any()), 0)
    background = float(np.quantile(lit, 0.1)) if len(lit) and distinct[0] >= 0 else 0.0
    is_masked = len(lit) < 0.9 * len(values)
    return _Levels(specimens.names[index], background, is_masked, float(distinct[-1]), step)
