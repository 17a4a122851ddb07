"""A finished run, given data in other forms than it was trained on."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support import QUICK, write_marked_folder
from torch.utils.data import DataLoader, TensorDataset

import activeimg
from activeimg.cli.main import main
from activeimg.evaluation.held_out import choose_specimens, score_run


def test_images_in_a_list_are_read_as_their_files_are(marked_run, marked_folder, tmp_path):
    images = [Image.open(x).resize((45, 31)) for x in sorted(marked_folder.glob("*/1.png"))]
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
    wanted = [x["confidence"] for x in activeimg.predict(marked_run, tmp_path)]
    for given in (images, [np.array(x) / 255 for x in images]):
        assert [x["confidence"] for x in activeimg.predict(marked_run, given)] == wanted
    with pytest.raises(activeimg.UserError, match="as a list"):
        activeimg.predict(marked_run, np.stack(images))


def test_a_resized_dataset_of_normalised_tensors_is_predicted_as_it_is_scored(tmp_path):
    images = torch.randn(40, 1, 24, 24, generator=torch.Generator().manual_seed(0))
    data = TensorDataset(images, torch.arange(40) % 2)
    overrides = {**QUICK, "training.episodes": 32, "data.size": 16}
    run = activeimg.train("images", data=data, out=tmp_path, overrides=overrides)
    answers = activeimg.predict(run, data, early_stop=False)
    scored = score_run(run, data, "all").scored
    assert [x["confidence"] for x in answers] == pytest.approx(scored.confidences())
    with pytest.raises(activeimg.UserError, match="not its DataLoader"):
        activeimg.predict(run, DataLoader(data, batch_size=4))


def test_the_report_says_that_new_images_beside_the_test_split_are_left_out(
    marked_run, marked_folder, tmp_path
):
    data = write_marked_folder(tmp_path / "data", per_class=2, seed=1)
    specimens, indices = choose_specimens(marked_run, None, "test")
    for name in (specimens.names[index] for index in indices):
        shutil.copy(marked_folder / name, data / name.replace("/", "/old-"))
    page = activeimg.report(shutil.copytree(marked_run.folder.path, tmp_path / "run"), data=data)
    assert "6 images were added after training" in page.read_text(encoding="utf-8")


def test_an_unknown_split_is_named(marked_run):
    with pytest.raises(activeimg.UserError, match="--split is 'tests'"):
        choose_specimens(marked_run, None, "tests")


def test_nothing_is_said_of_stopping_where_the_whole_image_is_read(marked_folder, tmp_path, capsys):
    settings = [f"--{key}={value}" for key, value in {**QUICK, "training.episodes": 32}.items()]
    main(
        [
            "train",
            "images",
            f"--data={marked_folder}",
            f"--out={tmp_path}",
            "--policy=full",
            *settings,
        ]
    )
    assert "too small" not in capsys.readouterr().err
    assert main(["evaluate", str(tmp_path)]) == 0
    assert "stop rule" not in capsys.readouterr().out
