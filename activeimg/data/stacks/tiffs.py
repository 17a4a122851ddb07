"""Stacks in TIFF files, with what their OME metadata says of exposure and dark level."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from activeimg.data.formats import blaming, check_pixel_limit, check_tiff_is_whole, sniff_format
from activeimg.data.reading import open_file
from activeimg.data.stacks.axes import Axes, Expectation, choose_axes
from activeimg.data.stacks.stack_file import StackFile
from activeimg.errors import UserError

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

ANNOTATIONS = ("dark_offset", "clear_level")
SECONDS = {"h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9}


def is_tiff(path: Path) -> bool:
    """Whether the content is a TIFF, whatever the suffix."""
    with open_file(path) as file:
        return sniff_format(file) == "tiff"


def is_tiff_stack(path: Path) -> bool:
    """Whether this is a TIFF of more than one grey or colour frame."""
    if not is_tiff(path):
        return False
    with _open(path) as tiff:
        shape, letters = _layout(_whole_series(tiff, path), path)
    return not _is_one_frame(shape, letters)


def open_tiff(path: Path, expected: Expectation) -> StackFile:
    """Describe a TIFF's stack."""
    with _open(path) as tiff:
        series = _whole_series(tiff, path)
        shape, letters = _layout(series, path)
        axes = _tiff_axes(shape, letters, path, expected)
        dtype = series[0].dtype.newbyteorder(tiff.byteorder)
        is_plain = len(series) == 1 and math.prod(shape) == series[0].size
        offset = series[0].dataoffset if is_plain else None
        dark_offset = exposure_seconds = clear_level = None
        if tiff.ome_metadata:
            ome = ElementTree.fromstring(tiff.ome_metadata)
            dark_offset, clear_level = (_stated(ome, key, path) for key in ANNOTATIONS)
            exposure_seconds = _stated_exposures(ome, letters[axes.led], shape[axes.led])
    read = partial(_read_stacks, path, axes, dtype, offset)
    stated = dark_offset, exposure_seconds, clear_level
    return StackFile(path, axes.stack_shape, dtype, read, axes.specimens, *stated)


def read_tiff_frames(path: Path) -> np.ndarray:
    """Every page as (frames, colours, H, W), of any type of number."""
    with _open(path) as tiff:
        series = _whole_series(tiff, path)
        shape, letters = _layout(series, path)
        height, width = shape[letters.index("Y")], shape[letters.index("X")]
        colours = 3 if ("S", 3) in zip(letters, shape, strict=True) else 1
        check_pixel_limit(str(path), height, width, math.prod(shape) // (colours * height * width))
        pixels = _pixels(series, shape)
    if letters.endswith("S"):
        pixels = np.moveaxis(pixels, -1, -3)
    return pixels.reshape(-1, colours, height, width)


def plain_pixels_offset(path: Path) -> int | None:
    """Where the pixels start, if this is a grey TIFF that holds them just as memory does."""
    if not is_tiff(path):
        return None
    with _open(path) as tiff:
        page = tiff.pages.first
        is_plain = page.axes == "YX" and page.is_final and np.dtype(f"{tiff.byteorder}u2").isnative
        return page.dataoffsets[0] if is_plain else None


@contextmanager
def _open(path: Path) -> Iterator["TiffFile"]:
    from tifffile import TiffFile

    with open_file(path) as file, blaming(str(path)), TiffFile(file, _multifile=False) as tiff:
        yield tiff


def _whole_series(tiff: "TiffFile", path: Path) -> list["TiffPageSeries"]:
    """The file's series without thumbnails. tifffile drops or zeroes the frames it cannot find."""
    series = [part for part in tiff.series if not part.keyframe.is_reduced] or tiff.series[:1]
    if not series:
        raise ValueError("it has no pages")
    page = series[0].keyframe
    check_pixel_limit(str(path), page.imagelength, page.imagewidth)
    check_tiff_is_whole(tiff)
    # OME metadata comes last in the file, and tifffile passes over a tag that was cut off.
    tiff.filehandle.seek(tiff.pages.first.offset)
    (tags,) = struct.unpack(tiff.tiff.tagnoformat, tiff.filehandle.read(tiff.tiff.tagnosize))
    if tags > len(tiff.pages.first.tags.values()):
        raise ValueError("some of its metadata is missing")
    found = sum(part.size // part.keyframe.size for part in series)
    if (announced := (tiff.imagej_metadata or {}).get("images", 0)) > found:
        raise ValueError(f"it has {found} of its {announced} frames")
    for part in series:
        if part.dataoffset is not None:
            if part.dataoffset + part.nbytes > tiff.filehandle.size:
                raise ValueError("its pixels run past the end of the file")
        elif any(page is None for page in part):
            raise ValueError("frames that its metadata lists are missing, or are in other files")
    return series


def _layout(series: list["TiffPageSeries"], path: Path) -> tuple[tuple[int, ...], str]:
    """The shape without alpha or axes of length 1, and tifffile's letter for each axis."""
    kinds = {f"{'×'.join(map(str, part.keyframe.shape))} {part.dtype}": None for part in series}
    if len(kinds) > 1:
        raise UserError(
            f"{path} has frames of mixed size or depth: {', '.join(kinds)}. "
            "Save every frame of a stack alike."
        )
    page = series[0].keyframe
    shape, letters = series[0].shape, series[0].axes
    if len(series) > 1:  # pages that were appended one by one
        if any(part.size != page.size for part in series):
            raise UserError(
                f"{path} holds {len(series)} separate series of frames. "
                "Save each stack in a file of its own."
            )
        shape, letters = (len(series), *page.shape), f"I{page.axes}"
    if letters.endswith("S") and shape[-1] == 4 and page.extrasamples:
        shape = (*shape[:-1], 3)
    axes = [axis for axis, letter in enumerate(letters) if shape[axis] > 1 or letter in "YX"]
    return tuple(shape[axis] for axis in axes), "".join(letters[axis] for axis in axes)


def _is_one_frame(shape: tuple[int, ...], letters: str) -> bool:
    sizes = zip(letters, shape, strict=True)
    return all(letter in "YX" or (letter, size) == ("S", 3) for letter, size in sizes)


def _tiff_axes(shape: tuple[int, ...], letters: str, path: Path, expected: Expectation) -> Axes:
    pixels = letters.index("Y"), letters.index("X")
    others = [axis for axis in range(len(shape)) if axis not in pixels]
    # tifffile saves an array of three frames as the planes of one colour image.
    if _is_one_frame(shape, letters) and letters != "SYX":
        raise UserError(
            f"{path} holds a single frame, not a stack. Give one page for each LED, or pass the "
            "folder of numbered frames."
        )
    if len(others) == 1:
        return Axes(shape, pixels, others[0])
    if len(others) == 2 and expected.config.specimen_axis is None:
        for led, colour in (others, others[::-1]):
            if letters[colour] in "SC" and shape[colour] == 3:
                return Axes(shape, pixels, led, colour=colour)
    return choose_axes(shape, f"{path} (axes {letters})", expected, pixels=pixels)


def _pixels(series: list["TiffPageSeries"], shape: tuple[int, ...]) -> np.ndarray:
    parts = [part.asarray() for part in series]
    pixels = parts[0] if len(parts) == 1 else np.stack(parts)
    return pixels.reshape(*shape[:-1], -1)[..., : shape[-1]]  # without alpha


def _read_stacks(
    path: Path, axes: Axes, dtype: np.dtype, offset: int | None
) -> Iterator[np.ndarray]:
    if offset is None:
        with _open(path) as tiff:
            series = [part for part in tiff.series if not part.keyframe.is_reduced]
            pixels = _pixels(series or tiff.series[:1], axes.shape)
    else:  # plain pixels in one run need no second parse, which would cost more than reading them
        with blaming(str(path)):
            pixels = np.fromfile(path, dtype, math.prod(axes.shape), offset=offset)
            pixels = pixels.reshape(axes.shape)
    return axes.stacks(pixels)


def _stated(ome: ElementTree.Element, key: str, path: Path) -> float | None:
    entry = ome.find(f".//{{*}}MapAnnotation//{{*}}M[@K='{key}']")
    if entry is None:
        return None
    level = _number(entry.text)
    if not 0 <= level < math.inf:
        raise UserError(f"{path} states a {key} of '{entry.text}'. Make it a number of 0 or more.")
    return level


def _stated_exposures(
    ome: ElementTree.Element, letter: str, frames: int
) -> tuple[float, ...] | None:
    """Each frame's time in seconds. A frame with no usable time, or with two, has NaN."""
    planes = ome.findall(".//{*}Plane[@ExposureTime]")
    times: dict[float, set[float]] = {}
    for position, plane in enumerate(planes):
        frame = _number(plane.get(f"The{letter}")) if letter in "TZC" else position
        unit = SECONDS.get(plane.get("ExposureTimeUnit", "s"), math.nan)
        times.setdefault(frame, set()).add(_number(plane.get("ExposureTime")) * unit)
    stated = [times.get(frame, set()) for frame in range(frames)]
    if not any(time > 0 for found in stated for time in found):  # some writers fill in zeros
        return None
    return tuple(min(found) if len(found) == 1 else math.nan for found in stated)


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan
