"""Data of mixed depth is refused, since the depth alone could give the class away."""

import zipfile
from itertools import product

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from activeimg.data import DataConfig, data_path, load_specimens
from activeimg.errors import UserError

RANDOM = np.random.default_rng(0)


def noise(white, dtype=np.uint16, shape=(24, 24)):
    return (RANDOM.normal(0.3, 0.05, shape).clip(0, 1) * white).astype(dtype)


def write(root, draw, folders=("a", "b")):
    for folder, number in product(folders, range(4)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(root / folder / f"{number}.tif", draw(folder, number))
    return root


def load(path, **settings):
    return load_specimens(DataConfig(path=path, **settings))


@pytest.mark.parametrize("settings", [{}, {"size": 8}, {"source": "led-stacks"}])
def test_one_file_of_another_depth_is_named_beside_a_usual_one(settings, tmp_path):
    shape = (5, 8, 8) if "source" in settings else (24, 24)

    def draw(*place):
        return noise(255, np.uint8, shape) if place == ("b", 2) else noise(4095, shape=shape)

    with pytest.raises(UserError, match=r"b.2\.tif has 8 bits, and .*a.0\.tif has 16 bits"):
        load(write(tmp_path, draw), **settings)


def test_a_table_a_zip_and_arrays_are_refused_too(tmp_path):
    write(tmp_path / "cells", lambda x, _: noise(4095) if x == "a" else noise(255, np.uint8))
    (tmp_path / "cells/labels.csv").write_text("file,label\na/0.tif,x\nb/0.tif,y")
    with zipfile.ZipFile(tmp_path / "cells.zip", "w") as archive:
        archive.write(tmp_path / "cells/a/0.tif", "Parasitized/C1_1.tif")
        archive.write(tmp_path / "cells/b/0.tif", "Uninfected/C1_2.tif")
    arrays = {"x_train": noise(255, np.uint8, (2, 8, 8)), "x_test": noise(4095, shape=(2, 8, 8))}
    np.savez(tmp_path / "cells.npz", y_train=[0, 1], y_test=[0, 1], **arrays)
    for name in ("cells/labels.csv", "cells.zip", "cells.npz"):
        with pytest.raises(UserError, match=r"mixed depth: .* has 8 bits, and .* has 16 bits"):
            load(tmp_path / name, source="malaria" if name.endswith("zip") else "images")
    with pytest.raises(UserError, match="image 0 is uint16, and image 1 is uint8"):
        data_path(([noise(4095), Image.new("L", (8, 8))], [0, 1]))


@pytest.mark.parametrize(
    ("dim", "bright"),
    [
        (lambda *x: noise(4095, *x), lambda *x: noise(65535, *x)),
        (lambda *x: noise(255, *x), lambda *x: noise(4095, *x)),
        (lambda *x: noise(4095, *x), lambda *x: noise(4095, *x) * 16),
        (lambda *x: noise(255, *x) * 257, lambda *x: noise(65535, *x)),
    ],
)
@pytest.mark.parametrize("source", ["images", "led-stacks"])
def test_two_depths_in_16_bit_files_are_refused(dim, bright, source, tmp_path):
    shape = (5, 16, 16) if source == "led-stacks" else (24, 24)
    write(tmp_path, lambda folder, _: (dim if folder == "a" else bright)(np.uint16, shape))
    for _ in range(2):  # the second time, from the cache
        with pytest.raises(UserError, match=r"mixed depth(?=.*a/\d\.tif)(?=.*b/\d\.tif)"):
            load(tmp_path, source=source)


def test_a_test_split_on_another_scale_is_refused(tmp_path):
    folders = "train/a", "train/b", "test/a", "test/b"
    write(tmp_path, lambda folder, _: noise(65535 if "test" in folder else 4095), folders)
    with pytest.raises(UserError, match=r"in train fit in 12 bits.* in test are 1\d times"):
        load(tmp_path)


@given(st.integers(5, 250), st.integers(300, 60_000), st.integers(1, 20))
def test_a_bright_stain_in_one_class_is_no_other_depth(background, stain, side):
    images = np.random.default_rng(0).poisson(background, (8, 24, 24)).astype(np.uint16)
    images[4:, :side, :side] += stain
    assert len(load(data_path((images, [0] * 4 + [1] * 4)))) == 8


def test_real_fluorescence_is_read(real_data):
    assert len(load(real_data / "jurkat/cells.npz")) == 3417


def test_scaled_up_levels_may_be_resized_but_not_mixed_with_raw_ones(tmp_path):
    write(tmp_path, lambda _, number: 16 * noise(4095, shape=(24 - number % 2, 24)))
    assert len(load(tmp_path)) == 8
    write(tmp_path, lambda _, number: noise(4095) * (1, 16)[number % 2])
    with pytest.raises(UserError, match="lie 16 apart"):
        load(tmp_path)


@pytest.mark.parametrize("whites", [(255, 4095), (1, 255)])
def test_floats_on_two_scales_are_refused(whites):
    images = [noise(whites[n % 2], np.float32) for n in range(8)]
    with pytest.raises(UserError, match="mixed depth"):
        load(data_path((np.stack(images), [0, 1] * 4)))


def test_a_class_that_is_partly_of_another_depth_is_refused_unless_that_is_real(tmp_path):
    write(tmp_path, lambda folder, number: noise(255 if folder == "a" and number < 2 else 4095))
    with pytest.raises(UserError, match=r"mixed depth.*data\.check_scale"):
        load(tmp_path)
    assert len(load(tmp_path, check_scale=False)) == 8


def test_dim_and_bright_cells_behind_a_mask_are_no_other_depth(tmp_path):
    mask = np.hypot(*np.mgrid[-12:12, -12:12]) < 8
    write(tmp_path, lambda folder, _: mask * noise(1300 if folder == "a" else 20_000))
    assert len(load(tmp_path)) == 8
