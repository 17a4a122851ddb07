"""What the axes and the values of an array of images mean."""

from collections.abc import Callable, Iterable

import numpy as np

from activeimg.data.specimens import PixelType
from activeimg.errors import UserError

MAX_COLOUR_CHANNELS = 4
ROUNDING = 1e-3  # a float32 resize can pass 0 and 1 by a little

Convert = Callable[[np.ndarray], np.ndarray]


def channel_axis(shape: tuple[int, ...]) -> int:
    """0 or 2, for the three axes of one image. Channels come first unless the shape says not."""
    first, middle, last = shape
    if min(first, last) <= MAX_COLOUR_CHANNELS:
        return 0 if first <= MAX_COLOUR_CHANNELS else 2
    return 2 if first == middle > last else 0


def channels_first(image: np.ndarray) -> np.ndarray:
    """(H, W), (H, W, C) or (C, H, W) as (C, H, W)."""
    return image[None] if image.ndim == 2 else np.moveaxis(image, channel_axis(image.shape), 0)


def choose_depth(
    blocks: Iterable[np.ndarray], stored: np.dtype, trained: PixelType | None, name: str
) -> tuple[PixelType, Convert]:
    """The depth that keeps these values, and how to bring them to it.

    The scale is fixed by the kind of values, never by their own extremes, so that new data is
    read as the training data was. `trained` is the depth of a run that will read them.
    """
    if stored.name in ("uint8", "uint16"):
        depth: PixelType = "uint8" if stored.name == "uint8" else "uint16"
        return depth, lambda image: image.astype(depth)
    lowest, highest, are_whole, are_8_bit = 0.0, 0.0, True, True
    for block in blocks:
        values = block.astype(np.float32)
        if not np.isfinite(values).all():
            raise UserError(f"The images in {name} hold NaN or infinity. Replace those values.")
        lowest, highest = min(lowest, values.min()), max(highest, values.max())
        are_whole = are_whole and np.array_equal(values, values.round())
        are_8_bit = are_8_bit and np.abs(values * 255 - (values * 255).round()).max() < ROUNDING
    is_unit = lowest >= -ROUNDING and highest <= 1 + ROUNDING
    is_levels = are_whole and lowest >= 0 and highest < 2**16
    if trained == "float32" or not (is_unit or is_levels):
        return "float32", lambda image: image.astype(np.float32)
    fits_8_bits = (are_8_bit if is_unit else highest < 2**8) and trained != "uint16"
    depth = "uint8" if fits_8_bits else "uint16"
    white = np.iinfo(depth).max
    scale = np.float32(white if is_unit else 1)
    return depth, lambda image: (image * scale).round().clip(0, white).astype(depth)
