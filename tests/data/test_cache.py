import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from activeimg.data import DataConfig, load_specimens, reading
from activeimg.errors import UserError

# Each builder waits inside its build until the other has begun too.
RACING_BUILDER = """
import sys, time
import numpy as np
from activeimg.data import DataConfig, data_path, load_specimens
from activeimg.data.cache import Contents, cache_root, cached
from activeimg.data.preprocess import eight_bit

def together(step, items):
    (cache_root() / f"{step}-{sys.argv[1]}").touch()
    while len(list(cache_root().glob(f"{step}-*"))) < 2:
        time.sleep(0.01)
    yield from items

image = np.full((1, 2, 2), 7, np.uint8)
contents = Contents(together("decoding", [image]), [0], ["a"], ["x"], eight_bit(1, (2, 2)))
assert cached(lambda: contents, origin=0, version=0, settings=0).images.sum() == 28
path = data_path(together("storing", [(image, 0), (image + 1, 1)]))
assert load_specimens(DataConfig(path=path)).images.sum() == 60
"""


def load(folder, preprocessing=None, **settings):
    return load_specimens(DataConfig(path=folder, **settings), preprocessing)


def entries(cache):
    return list((cache / "specimens").iterdir())


def test_files_are_decoded_once_and_the_cache_cannot_be_written_through(folder, cache, monkeypatch):
    first = load(folder)
    assert isinstance(first.images, np.memmap)
    original = first.images.copy()
    with pytest.raises(ValueError, match="read-only"):
        first.images[:] = 0
    monkeypatch.delattr(reading, "decode")
    assert np.array_equal(load(folder).images, original)
    assert np.array_equal(load(folder, first.preprocessing).images, original)


@pytest.mark.parametrize(
    "change",
    [
        lambda root: Image.new("L", (12, 10)).save(root / "a/p0.png"),
        lambda root: Image.new("L", (12, 10)).save(root / "a/new.png"),
        lambda root: (root / "a/p0.png").unlink(),
        lambda root: (root / "a/p0.png").rename(root / "b/moved.png"),
    ],
)
def test_a_changed_source_supersedes_its_entry(folder, cache, change):
    before = load(folder).digests
    change(folder)
    assert load(folder).digests != before
    assert len(entries(cache)) == 1


def test_open_specimens_outlive_a_change(folder, cache):
    old = load(folder)
    original = old.images.copy()
    (folder / "a/p0.png").unlink()
    load(folder)
    assert np.array_equal(old.images, original)


def test_each_size_has_its_entry(folder, cache):
    assert load(folder, size=4).images.shape[2:] == (4, 4)
    assert load(folder, size=(5, 6)).images.shape[2:] == (5, 6)
    assert len(entries(cache)) == 2


@pytest.mark.parametrize("name", ["images.npy", "index.json"])
def test_a_damaged_entry_is_rebuilt(folder, cache, name):
    original = np.array(load(folder).images)
    damaged = entries(cache)[0] / name
    damaged.write_bytes(damaged.read_bytes()[:200])
    assert np.array_equal(load(folder).images, original)


def test_a_failed_build_leaves_nothing(folder, cache):
    (folder / "b/p7.png").write_bytes((folder / "b/p7.png").read_bytes()[:60])
    with pytest.raises(UserError, match=r"p7\.png"):
        load(folder)
    assert entries(cache) == []


def test_an_unwritable_cache_names_the_variable(folder, cache):
    cache.touch()
    with pytest.raises(UserError, match="ACTIVEIMG_CACHE"):
        load(folder)


def test_two_processes_build_one_entry_at_once(cache):
    builders = [subprocess.Popen([sys.executable, "-c", RACING_BUILDER, name]) for name in "ab"]
    try:
        assert [builder.wait(timeout=60) for builder in builders] == [0, 0]
    finally:
        for builder in builders:
            builder.kill()
    assert (len(entries(cache)), len(list((cache / "arrays").iterdir()))) == (2, 1)
