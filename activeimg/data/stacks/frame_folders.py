"""A stack saved as a folder of numbered images."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from activeimg.data.formats import decode, sniff_format
from activeimg.data.reading import open_file
from activeimg.data.stacks.stack_file import StackFile
from activeimg.data.stacks.tiffs import plain_pixels_offset, read_tiff_frames
from activeimg.errors import UserError

DIGITS = re.compile(r"[0-9]+")


def open_frame_folder(folder: Path, files: Sequence[str]) -> StackFile:
    """Describe the stack whose frames are these files of the folder."""
    paths = [folder / file for file in _in_numeric_order(folder, files)]
    first = _read_frame(paths[0])
    colours, height, width = first.shape
    shape = len(paths), colours, height, width
    return StackFile(folder, shape, first.dtype, partial(_read_stack, paths))


def are_numbered(files: Sequence[str]) -> bool:
    """Whether these names differ only in their numbers."""
    return len(files) > 1 and len({_pattern(file) for file in files}) == 1


def read_frames(path: Path) -> np.ndarray:
    """An image file as (frames, colours, H, W)."""
    with open_file(path) as file:
        if sniff_format(file) != "tiff":
            return decode(file, str(path))[None]
    return read_tiff_frames(path)


def _pattern(file: str) -> str:
    return DIGITS.sub("#", (file.rpartition(".")[0] or file).lower())


def _in_numeric_order(folder: Path, files: Sequence[str]) -> list[str]:
    usual = Counter(map(_pattern, files)).most_common(1)[0][0]
    for file in files:
        if _pattern(file) != usual or not DIGITS.search(file):
            raise UserError(
                f"{folder / file} is not named like a numbered frame. Name a stack's frames "
                "alike, as in led_0.tif and led_1.tif, and move other images out of the folder."
            )
    numbers = [map(int, DIGITS.findall(file)) for file in files]
    # A name may hold other numbers, such as a date or an exposure time.
    varying = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    orders = [sorted(zip(column, files, strict=True)) for column in varying]
    whole = {
        tuple(file for _, file in order)
        for order in orders
        if all(b == a + 1 for (a, _), (b, _) in pairwise(order))
    }
    if len(whole) == 1:
        return list(whole.pop())
    if len(orders) > 1:
        raise UserError(
            f"Several numbers vary in the names in {folder}, as in {files[0]}, and no single one "
            "counts the frames without a gap or repeat. Number the frames 0, 1, 2 and so on."
        )
    order = orders[0] if orders else [(0, file) for file in files]
    (a, before), (b, after) = next(pair for pair in pairwise(order) if pair[1][0] != pair[0][0] + 1)
    if a == b:
        raise UserError(f"{before} and {after} in {folder} have the same number. Remove one.")
    raise UserError(
        f"{folder} lacks frame {a + 1}, between {before} and {after}. "
        "Restore it, or number the frames without a gap."
    )


def _read_frame(path: Path) -> np.ndarray:
    frames = read_frames(path)
    if len(frames) > 1:
        raise UserError(
            f"{path} holds {len(frames)} frames, among files of one frame each. "
            "Move it out of the folder."
        )
    return frames[0]


def _reader_like(model: Path, frame: np.ndarray) -> Callable[[Path], np.ndarray]:
    """A TIFF that differs from the model only in its pixels needs no parsing, which is slow."""
    start = plain_pixels_offset(model)
    if start is None:
        return _read_frame
    known, end = model.read_bytes(), start + frame.nbytes

    def read(path: Path) -> np.ndarray:
        with open_file(path) as file:
            content = file.read(len(known) + 1)
        if (len(content), content[:start], content[end:]) != (
            len(known),
            known[:start],
            known[end:],
        ):
            return _read_frame(path)
        return np.frombuffer(content, frame.dtype, frame.size, start).reshape(frame.shape)

    return read


def _read_stack(paths: Sequence[Path]) -> Iterator[np.ndarray]:
    frames = [_read_frame(paths[0])]
    read = _reader_like(paths[0], frames[0])
    for path in paths[1:]:
        frames.append(read(path))
        if (frames[-1].shape, frames[-1].dtype) != (frames[0].shape, frames[0].dtype):
            raise UserError(
                f"{path.parent} has frames of mixed size or depth: {path.name} is "
                f"{_describe(frames[-1])}, but {paths[0].name} is {_describe(frames[0])}. "
                "Save every frame of a stack alike."
            )
    yield np.stack(frames)


def _describe(frame: np.ndarray) -> str:
    return f"{frame.shape[1]}×{frame.shape[2]} {'RGB ' if len(frame) == 3 else ''}{frame.dtype}"
