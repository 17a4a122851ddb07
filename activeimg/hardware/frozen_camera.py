"""Noticing a camera that hands over old frames.

A real camera's noise never repeats, so a repeat is suspect. But an instrument without noise rightly
repeats itself on alike specimens. A frame in the dark decides: only there is it perfectly even.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from activeimg.errors import DeviceError
from activeimg.hardware.event_log import Event
from activeimg.hardware.guard import Light
from activeimg.hardware.protocol import Region
from activeimg.tasks.readability import FAULTS

FROZEN = FAULTS["frozen"]
FEWEST_CHANGES = 12  # between neighbouring pixels, for a repeat to be no chance
KEPT_FRAMES, KEPT_HASHES = 32, 4096
PATIENCE = 3  # specimens in a row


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
        self._in_a_row = 0
        self._unproven: list[str] = []
        """The job's first specimens, which had no earlier frames to be compared with."""
        self._is_new = True

    def check_working(self) -> None:
        if self._in_a_row >= PATIENCE:
            raise DeviceError(
                f"The camera has frozen: it repeated old frames for {PATIENCE} specimens in a "
                "row, even with the light off. Restart it, and repeat the command with --resume."
            )

    def judge(
        self, frames: Sequence[Frame], expose: Callable[[Light, Region], np.ndarray]
    ) -> Event | None:
        """For a specimen with an old frame, the `reason`, and any earlier keys it `withdraws`."""
        repeats = [(frame, key) for frame in frames if (key := self._first_seen(frame))]
        verdict: Event | None = None
        if repeats:
            light, region = repeats[0][0][1:3]
            if _has_detail(expose(Light(np.zeros_like(light.levels), light.exposure_ms), region)):
                verdict = {"reason": FROZEN}
        self._in_a_row = 0 if verdict is None else self._in_a_row + 1
        if verdict is None and self._is_new and frames:
            self._unproven.append(frames[0].key)
            if len(self._unproven) > KEPT_FRAMES:
                self._unproven, self._is_new = [], False
        elif verdict and self._unproven and self._unproven[0] in {key for _, key in repeats}:
            verdict["withdraws"], self._unproven = self._unproven, []
        return verdict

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
    """Each specimen's last `answer` or `unreadable` event, less the answers that were withdrawn."""
    results: dict[str, Event] = {}
    for event in events:
        if event["event"] in ("answer", "unreadable"):
            results[event["key"]] = event
            for key in event.get("withdraws", ()):
                results[key] = results[key] | {"event": "unreadable", "reason": FROZEN}
    return results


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
