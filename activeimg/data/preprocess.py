"""Bring images to one shape and depth. No step depends on an image's own brightness."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping

import numpy as np

from activeimg.data.depths import check_one_depth
from activeimg.data.formats import Header
from activeimg.data.specimens import Preprocessing
from activeimg.errors import UserError

SHARE_NOT_SHRUNK = 0.9  # on each axis. A few outsized images should not enlarge all the others.
GREY_OR_RGB = {1, 3}
LEVELS_PER_8_BIT_STEP = 257  # takes 255 to 65535
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601


def choose_preprocessing(
    headers: Mapping[str, Header], size: tuple[int, int] | None
) -> Preprocessing:
    """The channels and depth that lose nothing of these files, keyed by their names."""
    channel_counts = Counter(header.channels for header in headers.values())
    if len(channel_counts) > 1 and set(channel_counts) != GREY_OR_RGB:
        usual = channel_counts.most_common(1)[0][0]
        fitting = GREY_OR_RGB if usual in GREY_OR_RGB else {usual}
        typical = next(name for name, header in headers.items() if header.channels == usual)
        odd = next(name for name, header in headers.items() if header.channels not in fitting)
        raise UserError(
            f"{odd} has shape {_shape(headers[odd])} (channels, height, width), but expected "
            f"{usual} channel(s) as in {typical}, of shape {_shape(headers[typical])}. "
            "Give every image the same channels; only grey and RGB can be mixed."
        )
    check_one_depth({name: header.dtype for name, header in headers.items()})
    height, width = size or _default_size([(h.height, h.width) for h in headers.values()])
    dtype = next(iter(headers.values())).dtype
    return Preprocessing(channels=max(channel_counts), height=height, width=width, dtype=dtype)


def resizing_notes(headers: Mapping[str, Header], chosen: Preprocessing) -> list[str]:
    """A sentence on the images that are not of the chosen size, if there are any."""
    sizes = [(header.height, header.width) for header in headers.values()]
    others = sorted((size for size in sizes if size != chosen.shape[1:]), key=math.prod)
    if not others:
        return []
    span = " to ".join(dict.fromkeys("{}×{}".format(*size) for size in (others[0], others[-1])))
    note = (
        f"{len(others):,} of {len(sizes):,} images, of {span} pixels, are resized to "
        f"{chosen.height}×{chosen.width}."
    )
    if shrunk := sum(height > chosen.height or width > chosen.width for height, width in others):
        note += (
            f" That shrinks {shrunk:,}, which lose their finest detail; data.size sets the size."
        )
    return [note]


def eight_bit(channels: int, size: tuple[int, int]) -> Preprocessing:
    """The preprocessing of a built-in data set."""
    return Preprocessing(channels=channels, height=size[0], width=size[1], dtype="uint8")


def preprocess(image: np.ndarray, preprocessing: Preprocessing, name: str) -> np.ndarray:
    """Convert one (C, H, W) image. `name` is for messages."""
    if image.shape == preprocessing.shape and image.dtype == preprocessing.dtype:
        return image
    if (image.dtype == "float32") != (preprocessing.dtype == "float32"):
        raise UserError(
            f"{name} holds {describe_values(image.dtype.name)}, but the run was trained on "
            f"{describe_values(preprocessing.dtype)}. Prepare it as the training images were."
        )
    if len(image) != preprocessing.channels and {len(image), preprocessing.channels} != GREY_OR_RGB:
        raise UserError(
            f"{name} has shape {image.shape} (channels, height, width), but expected "
            f"{preprocessing.shape}. Any height and width will do, but the channels must match "
            "those of the training images."
        )
    if image.dtype == "uint16" and preprocessing.dtype == "uint8" and image.max() < 2**12:
        warnings.warn(
            "Some 16-bit images use at most 12 bits, and come out nearly black in the 8 bits that "
            "the run was trained on. Save them as the training images were saved.",
            stacklevel=2,
        )
    if len(image) == 3 and image.dtype == preprocessing.dtype == "uint8":
        # One call gives the same pixels as three, in less time.
        planes = _resize(image.transpose(1, 2, 0), preprocessing).transpose(2, 0, 1)
    else:
        planes = np.stack([_resize(_to_depth(p, preprocessing), preprocessing) for p in image])
    if len(planes) > preprocessing.channels:
        luma = np.tensordot(LUMA_WEIGHTS, planes, axes=1)
        planes = (luma if planes.dtype == "float32" else luma.round()).astype(planes.dtype)
    return np.broadcast_to(planes, preprocessing.shape)


def describe_values(dtype: str) -> str:
    """For messages."""
    return "floats on a scale of their own" if dtype == "float32" else "levels from black to white"


def _shape(header: Header) -> tuple[int, int, int]:
    return header.channels, header.height, header.width


def _default_size(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    """Enlarging keeps detail, so nearly every image fits within it. A shared size stays."""
    height, width = np.quantile(sizes, SHARE_NOT_SHRUNK, axis=0, method="inverted_cdf")
    return int(height), int(width)


def _to_depth(plane: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    if plane.dtype == preprocessing.dtype:
        return plane
    if preprocessing.dtype == "uint16":
        return plane.astype(np.uint16) * LEVELS_PER_8_BIT_STEP
    return (plane / np.float32(LEVELS_PER_8_BIT_STEP)).round().astype(np.uint8)


def _resize(pixels: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Resize (H, W) of any depth, or (H, W, 3) of 8 bits."""
    from PIL import Image

    if pixels.shape[:2] == (preprocessing.height, preprocessing.width):
        return pixels
    # Pillow widens this filter to the scale, so it antialiases. It has no negative lobes, so it
    # adds no dark ring round a bright edge and no level outside the camera's range.
    size = (preprocessing.width, preprocessing.height)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
