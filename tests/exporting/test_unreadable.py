"""`predict`, `acquire` and the export refuse the same nonsense, and hardly a clean specimen."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exporting.numpy_instruments import answers, documented_agent
from instruments import results
from support import QUICK, bar_images, led_config

import activeimg
from activeimg.cli.main import main
from activeimg.data import load_specimens

ROOT = Path(__file__).parents[2]
spoilt = runpy.run_path(str(ROOT / "experiments" / "unreadable.py"))["spoilt"]


def labels(rows):
    return [row["label"] for row in rows]


def refused(run, images):
    return np.mean(np.array(labels(activeimg.predict(run, images))) == "unreadable")


def spots(count, seed):
    """12-bit noise, of which every other image has a bright spot. One class is noise alone."""
    random, marked = np.random.default_rng(seed), np.arange(count) % 2
    images = random.normal(0.25, 0.05, (count, 1, 32, 32))
    for image, (top, left) in zip(images[1::2], random.integers(4, 22, (count, 2)), strict=False):
        image[0, top : top + 6, left : left + 6] += 0.6
    return (images.clip(0, 1) * 4095).astype(np.uint16), marked


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    overrides = {**QUICK, "training.episodes": 2000, "data.synthetic_count": 600}
    run = activeimg.train("demo", out=tmp_path_factory.mktemp("cells"), overrides=overrides)
    return run, np.array(load_specimens(run.config.data).images)


def test_all_three_refuse_the_same_specimens(cells, tmp_path):
    run, clean = cells
    images = np.concatenate([clean[:6], *(x for _, x in spoilt(clean[:2]))])
    predicted = activeimg.predict(run, images)
    assert [x["label"] == "unreadable" for x in predicted] == [n >= 6 for n in range(len(images))]
    assert {x["confidence"] for x in predicted[6:]} == {0} and all(
        x["reason"] for x in predicted[6:]
    )

    activeimg.acquire(run, scope={"virtual": {"noise": False}}, data=images, out=tmp_path / "out")
    activeimg.export(run, out=tmp_path / "export")
    exported = answers(documented_agent(tmp_path / "export"), images)
    assert labels(results(tmp_path / "out")) == labels(exported) == labels(predicted)


def test_clean_specimens_pass_and_scores_count_those_that_do_not(cells, tmp_path, capsys):
    run, clean = cells
    assert refused(run, clean) <= 0.01
    assert activeimg.evaluate(run)["early_stop"]["unreadable"] <= 1
    np.savez(tmp_path / "dim.npz", images=clean[:40] // 4, labels=np.array(run.classes * 20))
    assert main(["evaluate", str(run.folder.path), "--data", str(tmp_path / "dim.npz")]) == 0
    assert "would call 40 of these 40 specimens unreadable" in capsys.readouterr().out


@pytest.mark.parametrize("count", [24, 400])
@pytest.mark.parametrize("preview", ["auto", None])
def test_a_class_of_plain_noise_is_readable_but_another_bit_depth_is_not(count, preview, tmp_path):
    overrides = {**QUICK, "sensor.preview": preview}
    run = activeimg.train("images", data=spots(count, 0), out=tmp_path, overrides=overrides)
    new = spots(600, 1)[0]
    assert refused(run, new) <= 0.01
    for wrong in (16 * new, new // 16, 0 * new, 0 * new + 1000):
        assert refused(run, wrong) == 1


def test_a_run_of_an_earlier_release_goes_by_the_summary_of_its_data(cells):
    run, clean = replace(cells[0], limits=None), cells[1]
    assert refused(run, clean) == 0
    for name, images in spoilt(clean[:20]):
        assert refused(run, images) >= (0.2 if name == "banding" else 1), name


def test_leds_refuse_an_empty_field(bar_folder, tmp_path):
    config = led_config(policy="dark-field", light__dose=200)
    run = activeimg.train(config, data=bar_folder, out=tmp_path)
    assert refused(run, bar_images(400, seed=2)[0]) <= 0.01
    assert refused(run, 0 * bar_images(100)[0]) == 1
