"""Say in plain sentences what was done to the stacks, and what looks suspicious."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from activeimg.data.specimens import Preprocessing
from activeimg.data.stack_config import StackConfig
from activeimg.data.stacks.blanks import DUKE_SHAPE, looks_blank
from activeimg.data.stacks.stack_file import StackFile

BLANK_ADVICE = "List them in data.stacks.blank_frames, or set that to [] if they are lit."
MAX_LISTED_FRAMES = 12


class Review:
    """Gathers evidence from stacks as they are read."""

    def __init__(
        self, files: Sequence[StackFile], preprocessing: Preprocessing, options: StackConfig
    ) -> None:
        self._files = files
        self._preprocessing = preprocessing
        self._seen = self._saturated = 0
        self._lowest_offset, self._highest_offset = math.inf, -math.inf
        self._seem_blank = np.zeros(preprocessing.stored_frames, dtype=bool)
        self._blanks_declared = options.blank_frames is not None
        self._seem_blank[list(preprocessing.kept_frames)] = options.blank_frames != ()

    def see(self, stored: np.ndarray, intensity: np.ndarray, offset: float | np.ndarray) -> None:
        """Take in one (frames, colours, H, W) stack, before its offset is subtracted."""
        self._seen += 1
        level = float(offset.mean()) if isinstance(offset, np.ndarray) else offset
        self._lowest_offset = min(self._lowest_offset, level)
        self._highest_offset = max(self._highest_offset, level)
        if stored.dtype.kind == "u":
            power = 2 if self._preprocessing.values == "amplitude" else 1
            ceiling = np.float32(np.iinfo(stored.dtype).max) ** power
            self._saturated += bool(intensity.max() >= ceiling)
        if self._seem_blank.any():
            self._seem_blank = looks_blank(intensity, self._seem_blank)

    def notes(self) -> list[str]:
        """The sentences, once at least one stack has been seen."""
        return [*self._frames(), *self._values(), *self._doubts()]

    def _frames(self) -> Iterable[str]:
        chosen = self._preprocessing
        frames, _, height, width = self._files[0].shape
        if chosen.blank_frames:
            yield f"Blank frames are dropped: {_listed(chosen.blank_frames)}."
        elif (height, width, frames) == DUKE_SHAPE and not self._blanks_declared:
            yield "The frames that are blank in the Duke layout hold light here, and are kept."
        if chosen.dropped_frames:
            yield f"{chosen.leds} of {frames} frames are kept."
        if any(file.shape[2:] != chosen.shape[1:] for file in self._files):
            yield f"Frames are resized to {chosen.height}×{chosen.width} by area averaging."

    def _values(self) -> Iterable[str]:
        chosen = self._preprocessing
        if chosen.values == "amplitude":
            yield "The values are amplitudes, and are squared."
        else:
            yield "The values are taken as intensities. For amplitudes, set data.stacks.values."

        low, high = f"{self._lowest_offset:.4g}", f"{self._highest_offset:.4g}"
        stated = any(file.dark_offset is not None for file in self._files)
        if not chosen.own_dark_offset:
            origin = "as set"
        elif stated:
            origin = "as the files state"
        else:
            origin = "the level of the blank frames" if chosen.blank_frames else "as in training"
        if self._highest_offset > 0:
            amount = low if low == high else f"{low} to {high}"
            yield f"A dark offset of {amount} is subtracted, {origin}."
        elif chosen.own_dark_offset and not stated and not chosen.blank_frames:
            yield "No dark offset is subtracted. To subtract one, set data.stacks.dark_offset."

        timed = any(file.exposure_seconds is not None for file in self._files)
        if timed and chosen.unit_exposure_seconds is not None:
            unit = f"{chosen.unit_exposure_seconds * 1000:g} ms"
            yield f"Each frame is divided by its stated exposure time, in units of {unit}."
        elif chosen.exposures is not None:
            span = f"{min(chosen.exposures):g} to {max(chosen.exposures):g}"
            yield f"Each frame is divided by its relative exposure, from {span}."
        if timed and chosen.unit_exposure_seconds is None:
            yield "The exposure times that the files state are not used."

    def _doubts(self) -> Iterable[str]:
        if self._seem_blank.any():
            where = f" in each of {self._seen} stacks" if self._seen > 1 else ""
            frames = _listed(np.flatnonzero(self._seem_blank).tolist())
            yield f"These frames look blank{where}, yet count as LEDs: {frames}. {BLANK_ADVICE}"
        if self._saturated:
            yield (
                f"{self._saturated} of {self._seen} stack(s) reach the largest value of their "
                "type, so some pixels may be saturated."
            )


def _listed(frames: Sequence[int]) -> str:
    more = len(frames) - MAX_LISTED_FRAMES
    return ", ".join(map(str, frames[:MAX_LISTED_FRAMES])) + (f" and {more} more" * (more > 0))
