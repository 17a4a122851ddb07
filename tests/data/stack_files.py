"""Write LED stacks in every format, and read them back."""

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from activeimg.data import DataConfig, load_specimens, read_stacks

DUKE_BLANK = [0, 10, 19, 32, 42, 51, 64, 74, 83]


def noise(*shape, seed=0, dtype="uint16"):
    return np.random.default_rng(seed).integers(20, 250, shape).astype(dtype)


def duke_cells(count, seed=0):
    """(count, 96, 28, 28) uint8, with a dark level of 3."""
    cells = noise(count, 96, 28, 28, seed=seed, dtype="uint8")
    cells[:, DUKE_BLANK] = 3
    return cells


def save_mat73(path, **arrays):
    """As MATLAB does: HDF5 with reversed axes, behind a text header."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_frames(path, stack, suffix="png"):
    path.mkdir()
    for number, frame in enumerate(stack, 1):
        save = tifffile.imwrite if suffix == "tif" else lambda p, f: Image.fromarray(f).save(p)
        save(path / f"cam2_led{number}.{suffix}", frame)


def save_pages(path, stack):
    first, *others = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=others)


def save_appended(path, stack):
    for frame in stack:
        tifffile.imwrite(path, frame, append=True)


def save_ome(path, stack, **metadata):
    axes, photometric = ("TYX", "minisblack") if stack.ndim == 3 else ("TYXS", "rgb")
    metadata = {"axes": axes, **metadata}
    tifffile.imwrite(path, stack, ome=True, photometric=photometric, metadata=metadata)


ARCHIVES = {
    "plain.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "v5.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
    "v7.mat": lambda path, **arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": save_mat73,
}
ARRAYS = {
    "c.npy": lambda path, array: np.save(path, np.ascontiguousarray(array)),
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    **{name: lambda path, a, save=save: save(path, cube=a) for name, save in ARCHIVES.items()},
}
TIFFS = {
    "shaped.tif": lambda path, stack: tifffile.imwrite(path, stack, byteorder=">"),
    "packed.TIFF": lambda path, stack: tifffile.imwrite(path, stack, compression="zlib"),
    "imagej.tif": lambda path, stack: tifffile.imwrite(path, stack, imagej=True),
    "x.ome.tif": save_ome,
    "pages.tif": save_pages,
    "appended.tif": save_appended,
}
FOLDERS = {"pngs": save_frames, "tiffs": lambda path, stack: save_frames(path, stack, "tif")}
WRITERS = ARRAYS | TIFFS | FOLDERS


def write(folder, name, stack):
    folder.mkdir(parents=True, exist_ok=True)
    WRITERS[name](folder / name, stack)
    return folder / name


def open_stacks(path, trained=None, size=None, **options):
    return read_stacks([path], DataConfig(size=size, stacks=options), trained)


def read(path, trained=None, size=None, **options):
    """(specimens, LEDs × colours, H, W)."""
    return np.array(list(open_stacks(path, trained, size, **options)))


def load(path, trained=None, group_pattern=None, **options):
    config = DataConfig(source="led-stacks", path=path, group_pattern=group_pattern, stacks=options)
    return load_specimens(config, trained)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected, np.float32), strict=True)
