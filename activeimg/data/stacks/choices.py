"""Settle from the headers how stacks are to be read, and check that all can be read so."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from activeimg.data.config import DataConfig
from activeimg.data.depths import check_one_depth
from activeimg.data.folders import existing_path
from activeimg.data.specimens import Preprocessing
from activeimg.data.stack_config import StackConfig
from activeimg.data.stacks.arrays import is_array_file
from activeimg.data.stacks.blanks import DUKE_BLANK_FRAMES, DUKE_SHAPE, has_duke_blanks
from activeimg.data.stacks.frame_folders import read_frames
from activeimg.data.stacks.intensity import stated_exposures, to_intensity
from activeimg.data.stacks.stack_file import StackFile
from activeimg.errors import UserError


def choose_preprocessing(files: Sequence[StackFile], config: DataConfig) -> Preprocessing:
    """What the settings and the training files call for."""
    options = config.stacks
    shapes = Counter(file.shape for file in files)
    fitting = [file for file in files if file.shape[0] == options.leds] or files
    typical = max(fitting, key=lambda file: shapes[file.shape])
    frames, colours, height, width = typical.shape
    blank = _blank_frames(typical, options)
    kept = _kept_frames(typical, blank, options)
    if options.leds not in (None, frames, len(kept)):
        after = f" ({len(kept)} after dropping frames)" if len(kept) < frames else ""
        raise UserError(
            f"{typical.path} has {frames} frames{after}, but the geometry has {options.leds} LEDs "
            "(data.stacks.leds). Give the geometry of this array, or set data.stacks.blank_frames"
            f"{', data.stacks.led_axis' if is_array_file(typical.path) else ''} "
            "or data.stacks.frames."
        )
    for file in files:
        _check_shape(file, typical.shape, config.size is not None, str(typical.path))
    check_one_depth({str(file.path): file.dtype.name for file in files})
    height, width = config.size or (height, width)
    given_offset = _given_dark_offset(options)
    exposures, unit_seconds = _exposures(files, kept, options)
    clear_levels = {file.clear_level for file in files}
    is_rescaled = exposures is not None or unit_seconds is not None or options.values != "intensity"
    return Preprocessing(
        channels=len(kept) * colours,
        height=height,
        width=width,
        dtype="float32",
        leds=len(kept),
        dropped_frames=tuple(sorted(set(range(frames)) - set(kept))),
        blank_frames=blank,
        resizes=config.size is not None,
        values=options.values,
        dark_offset=_usual_dark_offset(files, blank) if given_offset is None else given_offset,
        own_dark_offset=given_offset is None,
        exposures=exposures,
        unit_exposure_seconds=unit_seconds,
        clear_level=clear_levels.pop() if len(clear_levels) == 1 and not is_rescaled else None,
    )


def check_fit(files: Sequence[StackFile], trained: Preprocessing) -> None:
    """Refuse stacks that cannot be read as a run's were."""
    for file in files:
        _check_shape(file, trained.stored_shape, trained.resizes, "each stack of the run")
        needs_times = trained.unit_exposure_seconds is not None and trained.exposures is None
        if needs_times and file.exposure_seconds is None:
            raise UserError(
                f"{file.path} states no exposure times, and those of the run's stacks varied. "
                "Save it as an OME-TIFF with an ExposureTime for each plane."
            )


def _check_shape(file: StackFile, shape: tuple[int, ...], resizes: bool, other: str) -> None:
    frames, colours, height, width = file.shape
    if frames != shape[0]:
        raise UserError(
            f"{file.path} has {frames} frames, but {other} has {shape[0]}. "
            "Every stack needs one frame for each of the same LEDs: replace or remove it."
        )
    if colours != shape[1]:
        raise UserError(
            f"{file.path} has {colours} colour channel(s), but {other} has {shape[1]}. "
            "Use stacks from one camera."
        )
    if (height, width) != shape[2:] and not resizes:
        raise UserError(
            f"{file.path} has frames of size {height}×{width}, but {other} has "
            f"{shape[2]}×{shape[3]}. Crop all alike, or train with data.size to resize them."
        )


def _blank_frames(file: StackFile, options: StackConfig) -> tuple[int, ...]:
    if options.blank_frames is not None:
        return options.blank_frames
    if file.shape[0] != DUKE_SHAPE[2]:
        return ()
    first = to_intensity(next(file.read()), options.values, file.names(str(file.path))[0])
    return DUKE_BLANK_FRAMES if has_duke_blanks(first) else ()


def _kept_frames(file: StackFile, blank: tuple[int, ...], options: StackConfig) -> list[int]:
    frames = file.shape[0]
    for key, numbers in (("blank_frames", blank), ("frames", options.frames)):
        if numbers and numbers[-1] >= frames:
            raise UserError(
                f"data.stacks.{key} lists frame {numbers[-1]}, but {file.path} has {frames} "
                f"frames. Number them from 0 to {frames - 1}."
            )
    kept = sorted(set(range(frames) if options.frames is None else options.frames) - set(blank))
    if not kept:
        raise UserError(
            f"No frame of {file.path} is left. "
            "Check data.stacks.frames and data.stacks.blank_frames."
        )
    return kept


def _given_dark_offset(options: StackConfig) -> float | None:
    if options.dark_frame is None:
        return options.dark_offset
    path = existing_path(options.dark_frame)
    if is_array_file(path):
        raise UserError(
            f"data.stacks.dark_frame is {path}. Give a TIFF or PNG file, "
            "or give its mean as data.stacks.dark_offset."
        )
    return float(to_intensity(read_frames(path), options.values, str(path)).mean(dtype=np.float64))


def _usual_dark_offset(files: Sequence[StackFile], blank: tuple[int, ...]) -> float:
    """The offset for a later stack that states none."""
    stated = {file.path: file.dark_offset for file in files if file.dark_offset is not None}
    silent = [file.path for file in files if file.dark_offset is None]
    if stated and silent and not blank:
        raise UserError(
            f"{silent[0]} states no dark offset, but {next(iter(stated))} does. "
            "Set data.stacks.dark_offset, which then applies to all."
        )
    return fmean(stated.values()) if stated else 0.0


def _exposures(
    files: Sequence[StackFile], kept: list[int], options: StackConfig
) -> tuple[tuple[float, ...] | None, float | None]:
    """Each kept frame's relative exposure if all files share it, and the time that counts as 1."""
    given, frames = options.exposures, files[0].shape[0]
    if given is not None:
        if len(given) not in (frames, len(kept)):
            raise UserError(
                f"data.stacks.exposures has {len(given)} values, but {files[0].path} has {frames} "
                f"frames, of which {len(kept)} are kept. Give one for each."
            )
        return (given if len(given) == len(kept) else tuple(given[n] for n in kept)), None
    timed = [file for file in files if file.exposure_seconds is not None]
    if not timed:
        return None, None
    if len(timed) < len(files):
        silent = next(file for file in files if file.exposure_seconds is None)
        raise UserError(
            f"{silent.path} states no exposure times, but {timed[0].path} does. "
            "Set data.stacks.exposures, which then applies to all."
        )
    times = np.array([stated_exposures(file, kept) for file in files])
    shortest = float(times.min())
    is_shared = all(map(math.isclose, times.min(axis=0), times.max(axis=0)))
    return (tuple((times[0] / shortest).tolist()) if is_shared else None), shortest
