import hashlib
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from support import read_images

from activeimg.data import DataConfig, detect_source, load_specimens, malaria
from activeimg.errors import UserError


@pytest.fixture
def cells(tmp_path):
    """The Kaggle layout: the official tree, with Thumbs.db, repeated inside itself."""
    random = np.random.default_rng(0)
    root = tmp_path / "unpacked/cell_images"
    for name in ("Parasitized", "Uninfected"):
        (root / name).mkdir(parents=True)
        (root / name / "Thumbs.db").write_bytes(b"stray")
        for patient in ("C1ThinF", "C33P1thinF", "C37BP2_thinF"):
            pixels = random.integers(0, 256, (70, 90, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / name / f"{patient}_IMG_1_cell_1.png")
    shutil.copytree(root, tmp_path / "copy")
    (tmp_path / "copy").rename(root / "cell_images")
    return root


def pack(cells, folder):
    return Path(shutil.make_archive(str(folder / "cell_images"), "zip", cells.parent))


def load(path):
    return load_specimens(DataConfig(source="malaria", path=path))


def test_every_layout_gives_the_same_cells_once(cells, tmp_path):
    archive = pack(cells, tmp_path / "packed")
    zipped = load(archive)
    assert zipped.images.shape == (6, 3, 64, 64)
    assert zipped.groups == ("C1", "C33", "C37") * 2
    assert zipped.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert len(zipped.ignored) == 4
    for path in (archive, archive.parent, cells.parent, cells, cells / "cell_images"):
        assert detect_source(path) == "malaria"
        assert (load(path).names, load(path).digests) == (zipped.names, zipped.digests)
    files = [cells / name for name in zipped.names]
    assert np.array_equal(read_images(files, zipped.preprocessing), zipped.images)


def test_own_images_in_folders_of_the_same_names_are_not_malaria(folder):
    (folder / "a").rename(folder / "Parasitized")
    (folder / "b").rename(folder / "Uninfected")
    assert detect_source(folder) == "images"
    with pytest.raises(UserError, match=r"p0\.png .* not one of the NLM"):
        load(folder)


def test_faults_are_named(cells, tmp_path):
    (cells / "Uninfected/C9_cell_2.png").write_bytes(b"text")
    archive = pack(cells, tmp_path)
    with pytest.raises(UserError, match=r"C9_cell_2\.png in .*zip: it is corrupt"):
        load(archive)
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"cell_images\.zip as a zip"):
        load(archive)
    shutil.rmtree(cells / "cell_images/Uninfected")
    with pytest.raises(UserError, match="no Uninfected cells"):
        load(cells / "cell_images")


def test_a_download_must_match_its_sum(cells, served, monkeypatch):
    archive = pack(cells, served)
    with pytest.raises(UserError, match=r"cell_images\.zip.*SHA256"):
        load(None)
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    monkeypatch.setattr(malaria, "CHECKSUM", f"sha256:{checksum}")
    assert len(load(None)) == 6


def test_real_cells_keep_the_stain_that_tells_the_classes_apart(real_data, tmp_path):
    with ZipFile(real_data / "malaria/cell_images.zip") as archive:
        archive.extractall(tmp_path, archive.namelist()[::40])
    specimens = load(tmp_path)
    scores = []
    for red, green, _ in specimens.images.astype(float):
        ratio = green[red > 60] / red[red > 60]
        scores.append(ratio.min() / np.median(ratio))
    parasitized = specimens.labels == specimens.classes.index("Parasitized")
    assert max(np.mean((np.array(scores) < cut) == parasitized) for cut in scores) > 0.92
