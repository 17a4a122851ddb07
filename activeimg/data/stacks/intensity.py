"""Turn stored values into linear intensities, which add when LEDs are lit together."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from activeimg.data.specimens import Preprocessing
from activeimg.data.stack_config import Values
from activeimg.data.stacks.blanks import clearly_lit
from activeimg.data.stacks.review import Review
from activeimg.data.stacks.stack_file import StackFile, check_real
from activeimg.errors import UserError


def stream_intensities(
    files: Sequence[StackFile], preprocessing: Preprocessing, review: Review | None = None
) -> Iterator[np.ndarray]:
    """Yield each specimen's (LEDs × colours, H, W) float32 stack, showing it to `review`."""
    kept, blank = list(preprocessing.kept_frames), list(preprocessing.blank_frames)
    for file in files:
        exposures = _relative_exposures(file, preprocessing, kept)
        for name, stored in zip(file.names(str(file.path)), file.read(), strict=True):
            stack = to_intensity(stored, preprocessing.values, name)
            offset: float | np.ndarray = preprocessing.dark_offset
            if preprocessing.own_dark_offset and file.dark_offset is not None:
                offset = file.dark_offset
            elif preprocessing.own_dark_offset and blank:
                offset = _blank_level(stack, blank, name)
            if review is not None:
                review.see(stored, stack, offset)
            if preprocessing.dropped_frames:
                stack = stack[kept]
            stack -= offset  # not clipped at zero, which would bias sums of dim frames upwards
            if exposures is not None:
                stack /= exposures
            yield _resize(stack, preprocessing).reshape(preprocessing.shape)


def to_intensity(stored: np.ndarray, values: Values, name: str) -> np.ndarray:
    """A checked float32 copy of (frames, colours, H, W). `name` is for messages."""
    check_real(stored.dtype, name)
    with np.errstate(over="ignore"):
        stack = stored.astype(np.float32, order="C")
        lowest = 0 if stored.dtype.kind in "bu" else stack.min()
        if values == "amplitude":
            np.square(stack, out=stack)
    if stored.dtype.kind == "f" and not math.isfinite(lowest + stack.max()):
        frame = np.isfinite(stack).all(axis=(1, 2, 3)).argmin()
        raise UserError(
            f"{name} holds NaN or infinite values, first in frame {frame}. "
            "Repair or remove the stack."
        )
    if lowest < 0:
        frame = (stored < 0).any(axis=(1, 2, 3)).argmax()
        raise UserError(
            f"{name} holds negative values, down to {lowest:g} and first in frame {frame}. Save "
            "the frames as the camera gave them, and set data.stacks.dark_offset to subtract it."
        )
    return stack


def stated_exposures(file: StackFile, kept: Sequence[int]) -> np.ndarray:
    """The kept frames' times in seconds, from a file that states times."""
    times = np.array(file.exposure_seconds)[list(kept)]
    usable = np.isfinite(times) & (times > 0)
    if not usable.all():
        raise UserError(
            f"{file.path} states exposure times, but no single positive one for frame "
            f"{kept[usable.argmin()]}. Repair its metadata, or train with data.stacks.exposures."
        )
    return times


def _relative_exposures(
    file: StackFile, preprocessing: Preprocessing, kept: Sequence[int]
) -> np.ndarray | None:
    """(LEDs, 1, 1, 1) float32, or None where frames are not divided."""
    if preprocessing.unit_exposure_seconds is not None and file.exposure_seconds is not None:
        exposures = stated_exposures(file, kept) / preprocessing.unit_exposure_seconds
    elif preprocessing.exposures is not None:
        exposures = np.array(preprocessing.exposures)
    else:
        return None
    return exposures.astype(np.float32).reshape(-1, 1, 1, 1)


def _blank_level(stack: np.ndarray, blank: list[int], name: str) -> np.ndarray:
    """The blank frames' mean, as (colours, 1, 1)."""
    lit = clearly_lit(stack)[blank]
    if lit.any():
        raise UserError(
            f"Frame {blank[lit.argmax()]} of {name} should be blank but holds light, so it gives "
            "no dark offset. Check data.stacks.blank_frames, which counts from 0."
        )
    return stack[blank].mean(axis=(0, 2, 3), dtype=np.float64).astype(np.float32)[:, None, None]


def _resize(stack: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    if stack.shape[2:] == preprocessing.shape[1:]:
        return stack
    rows = _area_weights(stack.shape[2], preprocessing.height)
    columns = _area_weights(stack.shape[3], preprocessing.width)
    return rows @ (stack @ columns.T)


@lru_cache(maxsize=8)
def _area_weights(old: int, new: int) -> np.ndarray:
    """(new, old): the share of each new pixel that each old one covers."""
    edges = np.linspace(0, old, new + 1)[:, None]
    covered = (edges - np.arange(old)).clip(0, 1)
    return (np.diff(covered, axis=0) * new / old).astype(np.float32)
