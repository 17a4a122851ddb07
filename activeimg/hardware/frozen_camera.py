"""Noticing a camera that hands over old frames.

A real camera's noise never repeats, so a repeat is suspect. But an instrument without noise rightly
repeats itself on alike specimens. A frame in the dark decides: only there is it perfectly even.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from activeimg.hardware.event_log import Event
from activeimg.hardware.guard import Light
from activeimg.hardware.live_sensors import Expose, Purpose
from activeimg.hardware.protocol import Region
from activeimg.tasks.readability import FAULTS

FROZEN = FAULTS["frozen"]
FEWEST_CHANGES = 12  # between neighbouring pixels, for a repeat to be no chance
KEPT_FRAMES, KEPT_HASHES = 32, 4096


class Frame(NamedTuple):
    key: str
    """Its specimen's."""
    light: Light
    region: Region
    counts: np.ndarray


class CameraWatch:
    """Compares each specimen's frames with those before them."""

    def __init__(self) -> None:
        self._frames: deque[Frame] = deque(maxlen=KEPT_FRAMES)
        self._hashes: dict[int, tuple[str, bytes, Region]] = {}
        self._dark: tuple[Light, Region] | None = None
        """The exposure that showed the camera frozen, until it is seen to work again."""
        self._unproven: list[str] = []
        """The job's first specimens, which had no earlier frames to be compared with."""
        self._is_new, self._is_proven = True, False

    def watch(self, key: str, expose: Expose, work: Callable[[Expose], Event]) -> Event:
        """The result of one specimen's `work`, unless the camera gives it an old frame.

        It is then `unreadable`, and names any earlier keys whose answers it `withdraws`.
        """
        frozen: Event = {"event": "unreadable", "reason": FROZEN}
        if self._dark is not None:  # spare the specimen its light
            first, second = (expose(*self._dark, "check") for _ in range(2))
            if np.array_equal(first, second) and _has_detail(first):
                return frozen
            self._dark = None
        frames: list[Frame] = []

        def keeping(light: Light, region: Region, purpose: Purpose) -> np.ndarray:
            frames.append(Frame(key, light, region, expose(light, region, purpose)))
            return frames[-1].counts

        result = work(keeping)
        repeats = [(frame, old) for frame in frames if (old := self._first_seen(frame))]
        suspects = [frame for frame, _ in repeats]
        if not (suspects or self._is_proven):  # a job's first frames have none to repeat
            suspects = [frame for frame in frames[::-1] if _has_detail(frame.counts)]
        if suspects:
            _, light, region, counts = suspects[0]
            dark = Light(np.zeros_like(light.levels), light.exposure_ms), region
            unlit, self._is_proven = expose(*dark, "check"), True
            if _has_detail(unlit) if repeats else np.array_equal(unlit, counts):
                self._dark = dark
                if self._unproven and self._unproven[0] in {old for _, old in repeats}:
                    frozen["withdraws"], self._unproven = self._unproven, []
                return frozen
        if self._is_new:
            self._unproven.append(key)
            if len(self._unproven) > KEPT_FRAMES:
                self._unproven, self._is_new = [], False
        return result

    def _first_seen(self, frame: Frame) -> str | None:
        """Remember a frame. Returns the specimen in whose other exposure it came before."""
        if not _has_detail(frame.counts):
            return None
        request = frame.key, frame.light.levels.tobytes(), frame.region
        first = self._hashes.setdefault(hash(frame.counts.tobytes()), request)
        if len(self._hashes) > KEPT_HASHES:
            del self._hashes[next(iter(self._hashes))]
        cropped = (x.key for x in self._frames if x.key != frame.key and _share_pixels(x, frame))
        key = next(cropped, None) if first == request else first[0]
        self._frames.append(frame)
        return key


def final_results(events: Iterable[Event]) -> dict[str, Event]:
    """Each specimen's last result. An answer that was withdrawn is `unreadable`."""
    results: dict[str, Event] = {}
    for event in events:
        if event["event"] in ("answer", "unreadable", "stack"):
            results[event["key"]] = event
            for key in results.keys() & event.get("withdraws", ()):
                results[key] = withdrawn(results[key])
    return results


def withdrawn(result: Event) -> Event:
    """What a result becomes once its frames prove to be old."""
    return result | {"event": "unreadable", "reason": FROZEN}


def _share_pixels(one: Frame, other: Frame) -> bool:
    """Whether two regions overlap, and hold the same detail there."""
    a, b = one.region, other.region
    top, bottom = max(a.top, b.top), min(a.top + a.height, b.top + b.height)
    left, right = max(a.left, b.left), min(a.left + a.width, b.left + b.width)
    if top >= bottom or left >= right or a.binning != b.binning or a == b:
        return False

    def overlap(frame: Frame) -> np.ndarray:
        y, x, _, _, n = frame.region
        return frame.counts[
            :, (top - y) // n : (bottom - y) // n, (left - x) // n : (right - x) // n
        ]

    ours, theirs = overlap(one), overlap(other)
    is_same = np.array_equal(ours[0, 0], theirs[0, 0]) and np.array_equal(ours, theirs)
    return is_same and _has_detail(ours)


def _has_detail(counts: np.ndarray) -> bool:
    pixels = counts.reshape(len(counts), -1)
    return int(np.count_nonzero(pixels[:, 1:] != pixels[:, :-1])) >= FEWEST_CHANGES
