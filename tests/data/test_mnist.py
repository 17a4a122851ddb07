import gzip
import shutil
import struct

import numpy as np
import pytest

from activeimg.data import DataConfig, detect_source, load_specimens, split_specimens
from activeimg.errors import UserError


def write_mnist(folder, suffix=""):
    """Sixty training and twenty test digits. Digit i is a square of level i + 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for part, numbers in (("train", np.arange(60)), ("t10k", np.arange(60, 80))):
        arrays = {
            "images-idx3": np.tile(numbers[:, None, None] + 1, (1, 28, 28)),
            "labels-idx1": numbers % 10,
        }
        for kind, array in arrays.items():
            content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            content += array.astype(np.uint8).tobytes()
            path = folder / f"{part}-{kind}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)


@pytest.mark.parametrize(("subfolder", "suffix"), [("", ""), ("", ".gz"), ("MNIST/raw", "")])
def test_layouts(tmp_path, subfolder, suffix):
    write_mnist(tmp_path / subfolder, suffix)
    specimens = load_specimens(DataConfig(source=detect_source(tmp_path), path=tmp_path))
    assert specimens.images[:, 0, 0, 0].tolist() == list(range(1, 81))
    assert specimens.labels.tolist() == list(range(10)) * 8
    assert specimens.official_test.tolist() == [False] * 60 + [True] * 20


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_truncated_or_missing_file_is_named(tmp_path, suffix):
    write_mnist(tmp_path, suffix)
    file = tmp_path / f"t10k-images-idx3-ubyte{suffix}"
    for spoil in (lambda: file.write_bytes(file.read_bytes()[:-20]), file.unlink):
        spoil()
        with pytest.raises(UserError, match="t10k-images"):
            load_specimens(DataConfig(source="mnist", path=tmp_path))


def test_clutter_is_fixed_and_never_crosses_the_test_boundary(tmp_path):
    write_mnist(tmp_path / "one")
    write_mnist(tmp_path / "two")
    one, two = (
        load_specimens(DataConfig(source="mnist-cluttered", path=tmp_path / name))
        for name in ("one", "two")
    )
    assert one.images.shape == (80, 1, 60, 60)
    assert one.digests == two.digests
    assert one.images[:60].max() == 60
    assert set(np.unique(one.images[60:])) == {0, *range(61, 81)}
    inked = np.count_nonzero(one.images, axis=(1, 2, 3))
    assert inked.min() >= 28 * 28
    assert inked.max() == 28 * 28 + 4 * 8 * 8
    # The brightest digit lies over its fragments, so it is seen whole and seen once.
    assert np.count_nonzero(one.images[59] == 60) == 28 * 28


def test_a_failed_download_is_named_and_not_kept(served, cache):
    with pytest.raises(UserError, match=r"train-images.*404.*--data"):
        load_specimens(DataConfig(source="mnist"))
    write_mnist(served, ".gz")
    with pytest.raises(UserError, match=r"train-images.*MD5"):
        load_specimens(DataConfig(source="mnist"))
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_the_official_files_download_once_and_split(real_data, served, capfd):
    for file in (real_data / "mnist").glob("*.gz"):
        shutil.copyfile(file, served / file.name)
    config = DataConfig(source="mnist", val_fraction=0.05, calibration_fraction=0.02)
    load_specimens(config)
    for file in served.iterdir():
        file.unlink()
    specimens = load_specimens(config)
    splits = split_specimens(specimens, config)
    assert specimens.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert splits["test"].tolist() == list(range(60_000, 70_000))
    sizes = [len(indices) for indices in splits.values()]
    assert sizes == pytest.approx([55_800, 3000, 1200, 10_000], abs=10)
    assert capfd.readouterr().out == ""
