"""Decode PNG, JPEG and TIFF at their full depth. The content, not the suffix, picks the reader."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Literal

import numpy as np

from activeimg.data.specimens import PixelType
from activeimg.errors import UserError

if TYPE_CHECKING:
    from PIL.JpegImagePlugin import JpegImageFile
    from tifffile import TiffFile, TiffPageSeries

MAX_PIXELS = 300_000_000
"""Per file. An RGB pixel counts once; every other channel or page counts apart."""

Format = Literal["png", "jpeg", "tiff"]
SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "png": (b"\x89PNG\r\n\x1a\n",),
    "jpeg": (b"\xff\xd8\xff",),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
EXIF_ORIENTATION = 0x0112

# The decoders log remarks that name no file. A real fault is raised below, with the name.
for _decoder in ("imagecodecs", "tifffile"):
    logging.getLogger(_decoder).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Header:
    """The shape and depth that `decode` will return."""

    channels: int
    height: int
    width: int
    dtype: PixelType


def sniff_format(file: IO[bytes]) -> Format | None:
    """The format that the first bytes announce. Rewinds the file."""
    start = file.read(8)
    file.seek(0)
    return next((kind for kind, marks in SIGNATURES.items() if start.startswith(marks)), None)


def read_header(file: IO[bytes], name: str) -> Header:
    """Describe an image. `name` is for messages."""
    with blaming(name):
        readers = {"png": _png_header, "jpeg": _jpeg_header, "tiff": _tiff_header}
        return readers[_require_format(file)](file, name)


def decode(file: IO[bytes], name: str) -> np.ndarray:
    """Return the pixels as (C, H, W) uint8 or uint16. `name` is for messages."""
    with blaming(name):
        readers = {"png": _decode_png, "jpeg": _decode_jpeg, "tiff": _decode_tiff}
        return readers[_require_format(file)](file, name)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report a decoder's failure as a fault of the named file."""
    try:
        yield
    except (UserError, ImportError, MemoryError):
        raise
    except Exception as error:  # on damaged input the decoders raise a dozen unrelated types
        raise UserError(
            f"Cannot read {name}: it is corrupt or truncated ({error}). Replace or remove the file."
        ) from error


def _require_format(file: IO[bytes]) -> Format:
    kind = sniff_format(file)
    if kind is None:
        raise ValueError("it does not start like a PNG, JPEG or TIFF")
    return kind


def check_pixel_limit(name: str, height: int, width: int, planes: int = 1) -> None:
    """Refuse an image that is empty or too large."""
    if height * width * planes > MAX_PIXELS:
        depth = f" in each of {planes} channels" if planes > 1 else ""
        raise UserError(
            f"{name} has {height}×{width} pixels{depth}, past the limit of {MAX_PIXELS:,} "
            "for one file. Crop it or scale it down."
        )
    if height * width * planes == 0:
        raise ValueError("it has no pixels")


def _png_header(file: IO[bytes], name: str) -> Header:
    chunk, width, height, bits, colour_type = struct.unpack(">12x4sIIBB", file.read(26))
    if chunk != b"IHDR":
        raise ValueError("its header is missing")
    check_pixel_limit(name, height, width)
    has_colour = colour_type & 2
    return Header(3 if has_colour else 1, height, width, "uint16" if bits == 16 else "uint8")


def _decode_png(file: IO[bytes], name: str) -> np.ndarray:
    import imagecodecs  # Pillow would cut 16-bit colour to 8 bits

    header = _png_header(file, name)
    file.seek(0)
    pixels = np.atleast_3d(imagecodecs.png_decode(file.read()))
    return pixels.transpose(2, 0, 1)[: header.channels]  # without alpha


def _open_jpeg(file: IO[bytes], name: str) -> "JpegImageFile":
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(file)  # Image.open would apply Pillow's own, lower, pixel limit
    check_pixel_limit(name, image.height, image.width)
    return image


def _jpeg_header(file: IO[bytes], name: str) -> Header:
    image = _open_jpeg(file, name)
    on_its_side = image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
    height, width = image.size if on_its_side else image.size[::-1]
    return Header(1 if image.mode == "L" else 3, height, width, "uint8")


def _decode_jpeg(file: IO[bytes], name: str) -> np.ndarray:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(_open_jpeg(file, name))
    pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def _tiff_header(file: IO[bytes], name: str) -> Header:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(file, name=name) as tiff:
        stacks = _tiff_stacks(tiff, name)
        page = stacks[0].keyframe
        height, width = page.imagelength, page.imagewidth
        channels = sum(stack.size for stack in stacks) // (height * width)
        if page.photometric == PHOTOMETRIC.PALETTE:
            return Header(3 * channels, height, width, "uint8")
        if any(_alpha_count(stack) for stack in stacks):  # only the pixels tell if it is kept
            channels = sum(len(_tiff_planes(stack)) for stack in stacks)
        return Header(channels, height, width, "uint16" if page.bitspersample > 8 else "uint8")


def _decode_tiff(file: IO[bytes], name: str) -> np.ndarray:
    from tifffile import TiffFile

    with TiffFile(file, name=name) as tiff:
        stacks = [_tiff_planes(stack) for stack in _tiff_stacks(tiff, name)]
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)


def _tiff_stacks(tiff: "TiffFile", name: str) -> list["TiffPageSeries"]:
    """The file's series without thumbnails, checked to be whole and to fit together."""
    stacks = [stack for stack in tiff.series if not stack.keyframe.is_reduced] or tiff.series[:1]
    pages = [stack.keyframe for stack in stacks]
    if not pages:
        raise ValueError("it has no pages")
    if len({(page.imagelength, page.imagewidth, page.dtype) for page in pages}) > 1:
        found = ", ".join(f"{stack.shape} {stack.dtype}" for stack in stacks)
        raise UserError(
            f"The pages of {name} differ in size or depth ({found}), so they cannot be the "
            "channels of one image. Save each image in a file of its own."
        )
    if stacks[0].dtype.name not in ("bool", "uint8", "uint16"):
        raise UserError(
            f"{name} holds {stacks[0].dtype.name} pixels. "
            "Save it with unsigned 8- or 16-bit pixels, on one scale for all images. "
            "If it is an LED stack, set data.source to led-stacks."
        )
    height, width = pages[0].imagelength, pages[0].imagewidth
    pixels = sum(s.size // (3 if s.keyframe.samplesperpixel == 3 else 1) for s in stacks)
    check_pixel_limit(name, height, width, pixels // (height * width))
    check_tiff_is_whole(tiff)
    return stacks


def check_tiff_is_whole(tiff: "TiffFile") -> None:
    """tifffile reads what it can of a cut file, which would lose channels or rows unnoticed."""
    for page in tiff.pages:
        strips = zip(page.dataoffsets, page.databytecounts, strict=True)
        if any(start + length > tiff.filehandle.size for start, length in strips):
            raise ValueError("its pixels run past the end of the file")
    link_position = tiff.pages.next_page_offset
    assert link_position is not None
    tiff.filehandle.seek(link_position)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # the last page links to offset zero
        raise ValueError("its last pages are missing")


def _alpha_count(stack: "TiffPageSeries") -> int:
    from tifffile import EXTRASAMPLE

    return sum(sample != EXTRASAMPLE.UNSPECIFIED for sample in stack.keyframe.extrasamples)


def _tiff_planes(stack: "TiffPageSeries") -> np.ndarray:
    """Every page and sample of a series, as (C, H, W)."""
    from tifffile import PHOTOMETRIC

    page = stack.keyframe
    height, width = page.imagelength, page.imagewidth
    # A page is (planar samples, depth, H, W, interleaved samples).
    pixels = stack.asarray().reshape(-1, *page.shaped).transpose(0, 2, 1, 5, 3, 4)
    pixels = pixels.reshape(-1, page.samplesperpixel, height, width)
    white = 2**page.bitspersample - 1

    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = (np.asarray(page.colormap) >> 8).astype(np.uint8)  # (3, levels)
        return np.concatenate([colours.take(plane, axis=1) for plane in pixels[:, 0]])
    # Writers often mark a fourth data channel as alpha, so only a fully opaque one is dropped.
    if _alpha_count(stack) and pixels[:, -1].min() == white:
        pixels = pixels[:, :-1]
    if page.bitspersample < 8:
        pixels, white = pixels.astype(np.uint8) * np.uint8(255 // white), 255
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = white - pixels
    return pixels.reshape(-1, height, width)
