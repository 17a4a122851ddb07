import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydantic import ValidationError
from support import read_images

from activeimg.data import (
    DataConfig,
    Preprocessing,
    detect_source,
    find_images,
    load_specimens,
)
from activeimg.errors import UserError


def load(folder, preprocessing=None, **settings):
    return load_specimens(DataConfig(path=folder, **settings), preprocessing)


def test_folders_are_classes(folder, capfd):
    (folder / "b/slide").mkdir()
    (folder / "b/p0.png").rename(folder / "b/slide/Zelle ü.PNG")
    (folder / "b/p1.png").rename(folder / "b/no-suffix")
    specimens = load(folder)
    assert detect_source(folder) == "images"
    assert specimens.classes == ("a", "b")
    assert specimens.labels.tolist() == [0] * 8 + [1] * 8
    assert specimens.images.shape == (16, 1, 10, 12)
    assert specimens.names[-1] == "b/slide/Zelle ü.PNG"
    assert np.array_equal(specimens.images[-1, 0], Image.open(folder / specimens.names[-1]))
    assert specimens.groups is None
    assert capfd.readouterr().out == ""


def test_stray_files_are_listed_not_read(folder):
    load(folder)
    strays = [".DS_Store", "a/._p0.png", "a/Thumbs.db", "a/notes.txt", "b/Desktop.ini"]
    for name in [*strays, "__MACOSX/a/p0.png", "a/.thumbnails/p0.png"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"stray")
    specimens = load(folder)
    assert len(specimens) == 16
    assert set(specimens.ignored) == {*strays, "__MACOSX/", "a/.thumbnails/"}


def test_mixed_files_lose_nothing_and_read_images_agrees(folder):
    colours = np.arange(360).astype(np.uint8).reshape(10, 12, 3)
    tifffile.imwrite(folder / "b/y.TIFF", colours)
    Image.new("RGB", (33, 21), "teal").save(folder / "b/z.jpeg")
    specimens = load(folder)
    grey = np.asarray(Image.open(folder / "a/p0.png"))
    assert np.array_equal(specimens.images[0], [grey] * 3)
    assert np.array_equal(specimens.images[-2], colours.transpose(2, 0, 1))
    stored = Preprocessing.model_validate_json(specimens.preprocessing.model_dump_json())
    assert np.array_equal(read_images(find_images([folder]), stored), specimens.images)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(97, 128)] * 3, (97, 128)),
        ([(600, 300)] * 3, (600, 300)),
        ([(20, 2000)] * 3, (20, 2000)),
        ([(30, 40), (40, 30), (20, 20)], (40, 40)),
        ([(20, 40), (30, 60)] * 5 + [(900, 100)], (30, 60)),
    ],
)
def test_default_size(tmp_path, sizes, expected):
    for index, size in enumerate(sizes):
        (tmp_path / str(index)).mkdir()
        Image.new("L", size[::-1]).save(tmp_path / f"{index}/x.png")
    specimens = load(tmp_path)
    assert specimens.images.shape[2:] == expected
    notes, others = " ".join(specimens.notes), len(sizes) - sizes.count(expected)
    assert (f"{others} of {len(sizes)} images" in notes) == bool(others) == ("resized" in notes)
    assert ("shrinks 1," in notes) == ((900, 100) in sizes)


def test_one_class_is_legal_only_with_a_given_preprocessing(folder):
    shutil.rmtree(folder / "b")
    with pytest.raises(UserError, match="only one class folder, 'a'"):
        load(folder)
    given = Preprocessing(channels=3, height=5, width=6, dtype="uint8")
    assert load(folder, given, size=9).images.shape == (8, 3, 5, 6)


def test_patients_come_from_the_path(folder):
    assert load(folder, group_pattern=r"/p(\d)").groups == tuple("01234567" * 2)
    with pytest.raises(UserError, match=r"no patient in 'a/p7\.png'"):
        load(folder, group_pattern="p([0-6])")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "c").mkdir(), "c holds no images"),
        (lambda root: (root / "a/p3.png").write_bytes(b"text"), r"p3\.png: it is corrupt"),
        (lambda root: (root / "a/p3.png").rename(root / "x.png"), r"x\.png is in no class"),
        (lambda root: Image.new("L", (4, 4)).save(root / "a/x.BMP"), r"x\.BMP is in a format"),
        (
            lambda root: tifffile.imwrite(root / "a/x.tif", np.zeros((2, 6, 7), np.uint8)),
            r"x\.tif has shape \(2, 6, 7\).*\(1, 10, 12\)",
        ),
        (
            lambda root: [(root / "a").rename(root / "Train"), (root / "b").rename(root / "test")],
            "look like splits",
        ),
        (lambda root: [shutil.rmtree(root / name) for name in "ab"], "no class folders"),
        (shutil.rmtree, "cells does not exist"),
    ],
)
def test_a_fault_is_named(folder, spoil, message):
    spoil(folder)
    with pytest.raises(UserError, match=message):
        load(folder)


def test_images_need_a_path():
    with pytest.raises(UserError, match="--data"):
        load(None)


def test_find_images(folder, tmp_path):
    assert len(find_images([folder / "a", str(folder / "b/p0.png")])) == 9
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").touch()
    for name in ("empty", "notes.txt", "absent"):
        with pytest.raises(UserError, match=name):
            find_images([folder, tmp_path / name])


@pytest.mark.parametrize(
    "settings",
    [
        {"sise": 3},
        {"size": 0},
        {"val_fraction": 0},
        {"test_fraction": 0.8},
        {"group_pattern": "("},
        {"group_pattern": r"p\d"},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValidationError, match=next(iter(settings))):
        DataConfig(**settings)


def test_importing_loads_nothing_heavy():
    code = "import sys, activeimg.data; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "PIL", "pooch", "rich", "tifffile", "imagecodecs", "h5py", "scipy"} & set(
        loaded
    )
