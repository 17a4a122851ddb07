import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from data.stack_files import (
    ARCHIVES,
    DUKE_BLANK,
    WRITERS,
    assert_same,
    duke_cells,
    load,
    noise,
    open_stacks,
    read,
    save_mat73,
    write,
)
from PIL import Image

from activeimg.data import DataConfig, Preprocessing, detect_source, is_labelled_stacks
from activeimg.data import load_specimens as load_any
from activeimg.data.stacks import arrays, loading
from activeimg.errors import UserError

STACKS = noise(6, 5, 8, 8)
NAMES = ["a/p1/c.npy", "a/p2/pngs", "a/p2/v73.mat", "b/p1/pages.tif", "b/p3/tiffs", "b/p3/v5.mat"]


@pytest.fixture
def root(tmp_path):
    """The classes `a` and `b`, each with three stacks of different formats."""
    for name, stack in zip(NAMES, STACKS, strict=True):
        path = tmp_path / "stacks" / name
        write(path.parent, path.name, stack)
    return tmp_path / "stacks"


def test_folders_are_classes(root):
    strays = ["a/log.jsonl", "a/p2/pngs/meta.json", "b/._c.npy", "leds.csv", "b/p1/preview.png"]
    for name in strays:
        (root / name).write_bytes(b"stray")
    specimens = load(root, group_pattern=r"/p(\d)")
    assert is_labelled_stacks(root)
    assert (specimens.classes, specimens.labels.tolist()) == (("a", "b"), [0, 0, 0, 1, 1, 1])
    assert (specimens.names, specimens.groups) == (tuple(NAMES), tuple("122133"))
    assert set(specimens.ignored) == set(strays)
    assert specimens.official_test is None
    assert_same(specimens.images, STACKS)
    assert_same(read(root, specimens.preprocessing), STACKS)


def test_stacks_are_read_once_for_each_version_and_setting(root, monkeypatch):
    first = load(root, dark_offset=5)
    assert_same(load(root, dark_offset=6).images, STACKS - 6)
    with monkeypatch.context() as patch:
        patch.delattr(loading, "stream_intensities")
        assert load(root, dark_offset=5).notes == first.notes != ()
        assert_same(load(root, first.preprocessing).images, STACKS - 5)
    Image.fromarray(STACKS[0, 0]).save(root / "a/p2/pngs/cam2_led1.png")
    assert_same(load(root, dark_offset=5).images[1, 0], STACKS[0, 0] - 5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: write(root / "a", "c.npy", noise(4, 8, 8)), r"c\.npy has 4 frames.* has 5"),
        (lambda root: write(root / "a", "x.ome.tif", noise(5, 8, 8, 3)), "3 colour channel"),
        (lambda root: write(root, "c.npy", STACKS[0]), r"c\.npy has no labels and is in no class"),
        (lambda root: (root / "c").mkdir(), "c holds no stacks"),
        (lambda root: shutil.rmtree(root / "b"), "only one class, 'a'"),
        (lambda root: (root / "a/x.czi").touch(), r"x\.czi is in a format"),
        (
            lambda root: [(root / "a").rename(root / "train"), (root / "b").rename(root / "test")],
            "look like splits",
        ),
    ],
)
def test_a_fault_is_named(root, spoil, message):
    spoil(root)
    with pytest.raises(UserError, match=message):
        load(root)


def test_new_data_must_match_the_run(root, folder):
    trained = load(root).preprocessing
    with pytest.raises(UserError, match=r"c\.npy has 6 frames, but each stack of the run has 5"):
        read(write(root, "c.npy", noise(6, 8, 8)), trained)
    with pytest.raises(UserError, match="trained on LED stacks"):
        load_any(DataConfig(path=folder), trained)
    with pytest.raises(UserError, match="trained on images"):
        read(root, Preprocessing(channels=5, height=8, width=8, dtype="uint8"))


@pytest.mark.parametrize("name", WRITERS)
def test_only_class_folders_of_arrays_are_detected(tmp_path, name):
    for class_name in "ab":
        write(tmp_path / class_name, name, STACKS[0])
    is_array = name.endswith((".mat", ".npy", ".npz"))
    assert detect_source(tmp_path) == ("led-stacks" if is_array else "images")
    assert (is_labelled_stacks(tmp_path), is_labelled_stacks(tmp_path / "a")) == (True, False)
    assert_same(load(tmp_path).images, [STACKS[0]] * 2)


def test_class_folders_of_images_stay_images(folder):
    write(folder, "v5.mat", STACKS[0])
    write(folder / "a", "v5.mat", STACKS[0])
    assert detect_source(folder) == "images"


def test_a_class_folder_may_hold_many_specimens_in_one_array(tmp_path):
    write(tmp_path / "a", "c.npy", STACKS[:2])
    write(tmp_path / "b", "v73.mat", STACKS[2:].transpose(2, 3, 1, 0))
    specimens = load(tmp_path, leds=5)
    assert specimens.names[1:3] == ("a/c.npy#00001", "b/v73.mat#00000")
    assert specimens.labels.tolist() == [0, 0, 1, 1, 1, 1]
    assert_same(specimens.images, STACKS)


@pytest.mark.parametrize(
    "place", ["examples_{}_malaria", "thin_smear/raw_data/examples_{}_malaria", "."]
)
def test_the_duke_layout(tmp_path, place):
    cells = duke_cells(5)
    for kind, part, format_name in (
        ("with", cells[:2], "v5.mat"),
        ("without", cells[2:], "v73.mat"),
    ):
        path = write(tmp_path / place.format(kind), format_name, part.transpose(2, 3, 1, 0))
        path.rename(path.with_name(f"all_{kind}_malaria_combo_328.mat"))
    (tmp_path / "code").mkdir()
    specimens = load(tmp_path)
    assert (detect_source(tmp_path), is_labelled_stacks(tmp_path)) == ("led-stacks", True)
    assert specimens.classes == ("examples_with_malaria", "examples_without_malaria")
    assert specimens.labels.tolist() == [0, 0, 1, 1, 1]
    assert_same(specimens.images, np.delete(cells, DUKE_BLANK, axis=1) - 3)


@pytest.mark.parametrize("given", [".", "kaggle", "kaggle/malaria_norm.npy"])
def test_the_kaggle_layout(tmp_path, given):
    cells = duke_cells(3)
    (tmp_path / "kaggle").mkdir()
    np.save(tmp_path / "kaggle/malaria_norm.npy", cells.transpose(0, 2, 3, 1))
    np.save(tmp_path / "kaggle/malaria_labels.npy", [[1.0], [0.0], [1.0]])
    specimens = load(tmp_path / given, frames="32-63")
    assert is_labelled_stacks(tmp_path / given)
    assert (specimens.classes, specimens.labels.tolist()) == (("0", "1"), [1, 0, 1])
    assert_same(specimens.images, np.delete(cells, DUKE_BLANK, axis=1)[:, 29:58] - 3)


@pytest.mark.parametrize("test_order", [(0, 2, 1), (2, 0, 1)])
def test_the_fourier_mnist_layout(tmp_path, test_order):
    digits = noise(7, 25, 28, 28, dtype="float32")
    flat, one_hot = digits.reshape(7, 25, 784), np.eye(10)[[3, 1, 3, 0, 9, 1, 0]]
    np.save(tmp_path / "test_images_v2_fixed_norm.npy", flat[:3].transpose(test_order))
    np.save(tmp_path / "train_data_norm_v2.npy", flat[3:].transpose(2, 0, 1).copy())
    np.save(tmp_path / "test_labels.npy", one_hot[:3])
    np.save(tmp_path / "train_labels.npy", one_hot[3:])
    specimens = load(tmp_path)
    assert [specimens.classes[label] for label in specimens.labels] == list("3130910")
    assert specimens.official_test.tolist() == [True] * 3 + [False] * 4
    assert_same(specimens.images, digits)
    np.save(tmp_path / "test_labels.npy", one_hot[:2])
    with pytest.raises(UserError, match="not a stack for each of its 2 labels"):
        load(tmp_path)
    (tmp_path / "test_labels.npy").unlink()
    with pytest.raises(UserError, match=r"fixed_norm\.npy has 0 files of labels"):
        load(tmp_path)
    assert_same(
        read(tmp_path / "test_images_v2_fixed_norm.npy", specimens.preprocessing), digits[:3]
    )


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_of_stacks_and_labels(tmp_path, name):
    labels, patients = np.array([10, 2, 2, 10, 2, 2]), np.arange(6) // 2
    ARCHIVES[name](tmp_path / name, x=STACKS.transpose(2, 3, 1, 0), y=labels, patients=patients)
    specimens = load(tmp_path / name)
    assert is_labelled_stacks(tmp_path / name)
    assert (specimens.classes, specimens.labels.tolist()) == (("2", "10"), [1, 0, 0, 1, 0, 0])
    assert specimens.groups == tuple("001122")
    assert_same(specimens.images, STACKS)


@pytest.mark.parametrize(
    ("name", "dtype"), [("plain.npz", "U"), ("plain.npz", "S"), ("v5.mat", "U"), ("v5.mat", "O")]
)
def test_labels_may_be_names_in_a_variable_of_any_name(tmp_path, name, dtype):
    ARCHIVES[name](tmp_path / name, cells=STACKS, kind=np.array(["ring", "healthy"] * 3, dtype))
    with pytest.raises(UserError, match=r"data\.stacks\.label_variable"):
        load(tmp_path / name, leds=5)
    specimens = load(tmp_path / name, label_variable="kind")
    assert (specimens.classes, specimens.labels.tolist()) == (("healthy", "ring"), [1, 0] * 3)


def test_labels_may_be_a_matlab_v73_cell_array(tmp_path):
    save_mat73(tmp_path / "x.mat", cells=STACKS)
    with h5py.File(tmp_path / "x.mat", "r+") as file:
        cells = file.create_dataset("labels", (1, 6), dtype=h5py.ref_dtype)
        for index, name in enumerate(["ring", "healthy"] * 3):
            text = file.create_dataset(f"#refs#/{index}", data=[[ord(c)] for c in name], dtype="u2")
            text.attrs["MATLAB_class"] = np.bytes_("char")
            cells[0, index] = text.ref
    specimens = load(tmp_path / "x.mat")
    assert (specimens.classes, specimens.labels.tolist()) == (("healthy", "ring"), [1, 0] * 3)


@pytest.mark.parametrize(
    "labels", [[0, 1, np.nan] * 2, [0.5, 1] * 3, np.ones((6, 2)), ["a", ""] * 3]
)
def test_labels_that_name_no_class_are_refused(tmp_path, labels):
    np.savez(tmp_path / "x.npz", stacks=STACKS, labels=labels)
    with pytest.raises(UserError, match=r"labels in .*x\.npz"):
        load(tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["c.npy", "plain.npz", "v73.mat"])
def test_a_large_array_is_never_held_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 2**19)
    pixels_first = noise(784, 100, 25, dtype="float32")
    stacks = open_stacks(write(tmp_path, name, pixels_first), specimen_axis=1)
    tracemalloc.start()
    try:
        total = sum(stack.sum(dtype=float) for stack in stacks)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == pixels_first.sum(dtype=float)
    assert peak < pixels_first.nbytes / 2
