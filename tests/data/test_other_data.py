import shutil
from types import SimpleNamespace

import pytest
from PIL import Image

from activeimg.data import DataConfig, load_specimens, split_specimens
from activeimg.errors import UserError
from activeimg.runs.other_data import config_for
from activeimg.runs.split_record import SplitRecord


def run_on(folder, table):
    """What `config_for` reads of a run, whose table labels each image by its number."""
    rows = [f"{file},{int(file.stem[1]) % 2}" for file in folder.glob("*/*.png")]
    table.write_text("\n".join(["file,label", *rows]), encoding="utf-8")
    data = DataConfig(path=folder, table=table)
    specimens, record = load_specimens(data), folder.with_name("split.json")
    SplitRecord.of(specimens, split_specimens(specimens, data)).write(record)
    parts = {"config": SimpleNamespace(data=data), "folder": SimpleNamespace(split=record)}
    return SimpleNamespace(**parts, preprocessing=specimens.preprocessing)


def classes(run, path):
    return load_specimens(config_for(run, path), run.preprocessing).classes


@pytest.mark.parametrize("table", ["labels.csv", "cells/labels.csv"])
def test_moved_images_keep_their_table(folder, tmp_path, table):
    run = run_on(folder, tmp_path / table)
    assert classes(run, folder) == ("0", "1")
    assert classes(run, folder.rename(tmp_path / "moved")) == ("0", "1")


def test_new_images_of_the_same_names_do_not_get_the_old_labels(folder, tmp_path):
    run = run_on(folder, tmp_path / "labels.csv")
    new = shutil.copytree(folder, tmp_path / "new")
    for file in new.glob("*/*.png"):
        Image.open(file).rotate(180).save(file)
    assert classes(run, new) == ("a", "b")
    with pytest.raises(UserError, match="add a table"):
        classes(run, new / "a")
    (new / "a/new.csv").write_text("file,label\np0,1\n", encoding="utf-8")
    assert classes(run, new / "a") == classes(run, new / "a/new.csv") == ("1",)
