"""A specimen's raw frames, as one OME-TIFF file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from activeimg.files import atomic_path
from activeimg.hardware.event_log import Event, damaged
from activeimg.hardware.guard import Exposure, Position


def write_frames(
    path: Path, frames: Sequence[Exposure], position: Position | None, pixel_um: float | None
) -> None:
    """One OME image for each frame, since their sizes differ."""
    with atomic_path(path) as partial, tifffile.TiffWriter(partial, ome=True) as tiff:
        for frame in frames:
            plane = {"ExposureTime": [frame.light.exposure_ms], "ExposureTimeUnit": ["ms"]}
            for axis, value in zip("XY", position or (), strict=False):
                plane |= {f"Position{axis}": [value], f"Position{axis}Unit": ["µm"]}
            side_um = pixel_um and pixel_um * frame.region.binning
            write_ome(tiff, frame.counts, "", side_um, {"Plane": plane})


def read_frames(path: Path) -> list[np.ndarray]:
    """Each (C, rows, columns)."""
    try:
        with tifffile.TiffFile(path) as tiff:
            if not tiff.is_ome:  # the description comes last in the file
                raise ValueError("its end is missing")
            pages = [page.asarray() for page in tiff.pages]
        return [np.atleast_3d(page).transpose(2, 0, 1) for page in pages]
    except Exception as error:  # a garbled header can raise almost anything
        raise damaged(path, f"cannot be read ({error})") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_ome(
    tiff: tifffile.TiffWriter, frames: np.ndarray, axes: str, pixel_um: float | None, notes: Event
) -> None:
    """Add (..., C, H, W) frames as one image. `axes` names the leading ones."""
    is_colour = frames.shape[-3] == 3
    sizes = {"PhysicalSizeX": pixel_um, "PhysicalSizeY": pixel_um} if pixel_um else {}
    tiff.write(
        np.moveaxis(frames, -3, -1) if is_colour else frames[..., 0, :, :],
        photometric="rgb" if is_colour else "minisblack",
        metadata={"axes": axes + ("YXS" if is_colour else "YX"), **sizes, **notes},
    )
