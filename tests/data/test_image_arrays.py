from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset

import activeimg
from activeimg.data import DataConfig, data_path, detect_source, load_specimens
from activeimg.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 3, 6, 8), dtype=np.uint8)
LAST = IMAGES.transpose(0, 2, 3, 1)
LABELS = np.arange(24) % 2
FLOATS = torch.from_numpy(IMAGES) / 255


class Cells:
    classes = ("sick", "healthy")

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return Image.fromarray(self.images[index]), index % 2


class Stream(IterableDataset):
    def __iter__(self):
        return ({"image": x, "label": y} for x, y in zip(FLOATS, LABELS, strict=True))


def load(data, preprocessing=None):
    return load_specimens(DataConfig(path=data_path(data)), preprocessing)


@pytest.mark.parametrize(
    "data",
    [
        (IMAGES, LABELS),
        (LAST.astype(np.int64), LABELS.tolist()),
        (list(LAST / 255), np.eye(2)[LABELS]),
        (FLOATS.clone().requires_grad_(), torch.from_numpy(LABELS)[:, None]),
        TensorDataset(FLOATS, torch.from_numpy(LABELS)),
        Stream(),
        Cells(LAST),
    ],
)
def test_every_form_gives_the_same_pixels_and_labels(data):
    specimens = load(data)
    assert specimens.images.dtype == np.uint8
    assert np.array_equal(specimens.images, IMAGES)
    assert np.array_equal(specimens.labels, LABELS)


def test_data_is_stored_once_by_its_content(cache):
    path = data_path((IMAGES, LABELS))
    assert path == data_path((LAST.copy(), LABELS.tolist())) == data_path(Path(path))
    others = [(IMAGES[::-1], LABELS), (IMAGES, 1 - LABELS), (IMAGES, LABELS, np.arange(24))]
    assert len({path, *map(data_path, others)}) == len(list((cache / "arrays").iterdir())) == 4


def test_classes_keep_their_order_and_images_may_differ_in_size():
    specimens = load(Subset(Cells([*LAST[:-1], LAST[0, :3]]), range(2, 24)))
    assert specimens.classes == Cells.classes
    assert specimens.images.shape == (22, 3, 6, 8)
    assert np.array_equal(specimens.images[:-1], IMAGES[2:-1])


def test_inspect_takes_arrays_with_patients():
    found = activeimg.inspect((IMAGES[:, 0], ["a", "b"] * 12, np.arange(24) // 2))
    assert (found["classes"], found["groups"]) == ({"a": 12, "b": 12}, 12)
    assert sum(split["groups"] for split in found["splits"].values()) == 12


def test_floats_lose_nothing_and_two_scales_are_not_mixed():
    fine = FLOATS.numpy() ** 2
    assert np.abs(load((fine, LABELS)).images / 65535 - fine).max() < 1e-5
    normalised = load((FLOATS * 4 - 2, LABELS))
    assert np.array_equal(normalised.images, FLOATS * 4 - 2)
    assert np.array_equal(load((FLOATS, LABELS), normalised.preprocessing).images, FLOATS)
    with pytest.raises(UserError, match="trained on floats on a scale of their own"):
        load((IMAGES, LABELS), normalised.preprocessing)
    with pytest.raises(UserError, match="trained on levels"):
        load((FLOATS * 4 - 2, LABELS), load((IMAGES, LABELS)).preprocessing)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IMAGES, "no image with a label"),
        (7, "is a int"),
        ((IMAGES, LABELS[1:]), r"lengths \[24, 23\]"),
        ((IMAGES[:0], LABELS[:0]), "no images"),
        ((IMAGES.reshape(24, -1), LABELS), r"Image 0 is uint8 of shape \(144,\)"),
        ((IMAGES, LABELS / 3), "not one whole number"),
        ((IMAGES, ["a"] * 23 + [np.nan]), "differ in kind"),
        ((FLOATS / 0, LABELS), "NaN or infinity"),
        (DataLoader(Stream(), batch_size=4), "not its DataLoader"),
    ],
)
def test_a_fault_is_named(data, message, cache):
    with pytest.raises(UserError, match=message):
        load(data)
    assert not list(cache.glob("*/*.partial"))


@pytest.mark.parametrize(("images", "labels"), [("{}_images", "{}_labels"), ("x_{}", "y_{}")])
@pytest.mark.parametrize("pixels", [LAST, IMAGES[:, 0]])
def test_an_npz_keeps_its_splits(tmp_path, images, labels, pixels):
    parts = {"train": slice(16), "val": slice(16, 20), "test": slice(20, 24)}
    arrays = {images.format(name): pixels[part] for name, part in parts.items()}
    arrays |= {labels.format(name): LABELS[part, None] for name, part in parts.items()}
    np.savez_compressed(tmp_path / "blood.npz", **arrays)
    assert detect_source(tmp_path / "blood.npz") == "images"
    for specimens in (load(tmp_path / "blood.npz"), load(tmp_path / "blood.npz")):
        for name, part in parts.items():
            chosen = np.array(specimens.given_splits) == name
            assert np.array_equal(specimens.images[chosen, 0], IMAGES[part, 0])
            assert np.array_equal(specimens.labels[chosen], LABELS[part])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "holds pictures. Name its arrays"),
        ({"images": IMAGES, "labels": LABELS[1:]}, r"labels of shape \(23,\) for 24"),
        ({"images": IMAGES, "labels": np.ones((24, 3))}, "not one whole number"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "pickled"),
        ({"images": IMAGES.astype(object), "labels": LABELS}, "pickled"),
        ({"images": IMAGES, "labels": LABELS + 1, "classes": ["a", "b"]}, "has the label 2"),
    ],
)
def test_a_fault_in_an_npz_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "cells.npz", **arrays)
    with pytest.raises(UserError, match=message):
        load(tmp_path / "cells.npz")
