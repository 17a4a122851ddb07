"""`compare` on real training: its verdicts, seeds, folds and worker processes."""

import json
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from support import QUICK, pointer_images

import activeimg
from activeimg.runs.config import Config
from activeimg.runs.split_record import SplitRecord
from activeimg.workflows.workers import train_all

TILES = {**QUICK, "budget": 2, "sensor.patch": 4, "sensor.stride": 4, "agent.encoder": "dense"}
BOTH = "adaptive", "fixed"


def write_tiles(root, count, moving):
    """The class shows in the tile that the first points to or, if not `moving`, in the second."""
    images, labels = pointer_images(count)
    if not moving:
        images[..., 4:8], images[..., 8:] = images[..., 4:].unflatten(3, (4, 4)).sum(3), 0
    noise = np.random.default_rng(0).integers(0, 20, (count, 4, 20))
    for number, pixels in enumerate((200 * images[:, 0].numpy() + noise).astype(np.uint8)):
        (folder := root / str(int(labels[number]))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"p{number % 20}-{number}.png")
    return root


@pytest.fixture(scope="module")
def pointers(tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("pointers"), 400, moving=True)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.setattr("activeimg.reporting.report.write_report", lambda *_: None)

    def call(data, episodes, settings=None, **options):
        overrides = {**TILES, "training.episodes": episodes, **(settings or {})}
        config = activeimg.load_config(Config(), overrides=overrides)
        options = {"policies": BOTH, "out": tmp_path / "out"} | options
        return activeimg.compare(config, data=data, **options)

    return call


def test_a_gain_is_found_where_one_look_points_to_the_next(compare, pointers):
    training = {"batch_size": 128, "learning_rate": 0.01}
    result = compare(pointers, 25_000, {"training": training, "data.group_pattern": "none"})
    gains = result["findings"]["gains"]
    assert min(gains[name]["ci"][0] for name in ("fixed", "frozen")) > 0.1
    assert result["findings"]["use"] == "adaptive"
    assert "low-res was not compared" in result["verdict"]


def test_an_undertrained_baseline_earns_adapting_nothing(compare, tmp_path):
    data = write_tiles(tmp_path / "data", 400, moving=False)
    idle = {"training": {"learning_rate": 1e-9, "matrix_learning_rate": None}}
    settings = {"by_policy": {"fixed": idle, "low-res": idle}}
    result = compare(data, 2000, settings, policies=[*BOTH, "low-res"])
    assert result["findings"]["gains"]["fixed"]["ci"][0] > 0.2
    assert (result["findings"]["adapting_pays"], result["findings"]["use"]) == (False, "frozen")

    frozen = activeimg.load_run(tmp_path / "out" / "frozen")
    assert activeimg.evaluate(frozen) == result["policies"]["frozen"]
    answers = activeimg.predict(frozen, data, early_stop=False)
    assert {tuple(x["actions"]) for x in answers} == {tuple(result["findings"]["frozen_actions"])}


def test_no_gain_is_found_where_the_class_always_shows_in_one_place(compare, tmp_path):
    result = compare(write_tiles(tmp_path / "data", 400, moving=False), 2000)
    assert result["policies"]["fixed"]["accuracy"] == 1
    assert result["verdict"].startswith("Adapting gives no measurable gain")
    assert "use this fixed design (r0c4, " in result["verdict"]


def test_more_seeds_reuse_the_first_and_only_adaptive_changes_learner(compare, pointers, tmp_path):
    one = compare(pointers, 64, learner="ppo")
    weights = tmp_path / "out" / "fixed" / "weights.safetensors"
    written = weights.stat().st_mtime_ns
    two = compare(None, 64, learner="ppo", seeds=2, resume=True)

    assert weights.stat().st_mtime_ns == written and two["policies"] == one["policies"]
    runs = [activeimg.load_run(tmp_path / "out" / "seed-1" / name) for name in BOTH]
    assert [(run.config.seed, run.config.learner) for run in runs] == [(1, "ppo"), (1, "a2c")]
    assert (
        two["over_seeds"]["fixed"]["accuracy_by_seed"][1] == activeimg.evaluate(runs[1])["accuracy"]
    )
    assert "one seed" in one["verdict"] and "one seed" not in two["verdict"]


def test_folds_score_each_patient_once_by_a_run_that_never_saw_them(compare, pointers, tmp_path):
    result = compare(pointers, 64, {"data.group_pattern": r"p(\d+)-"}, folds=2)
    pooled = result["policies"]["fixed"]
    assert (pooled["n"], pooled["groups"], pooled["n_trained_on"]) == (400, 20, 0)

    folders = [tmp_path / "out" / f"fold-{fold}" / "fixed" for fold in range(2)]
    first, second = (SplitRecord.read(x / "split.json").patients["test"] for x in folders)
    assert not set(first) & set(second)
    parts = [activeimg.evaluate(x)["early_stop"]["confusion"] for x in folders]
    assert np.sum(parts, axis=0).tolist() == pooled["early_stop"]["confusion"]


def test_overwriting_removes_the_earlier_figures_alone(compare, pointers, tmp_path):
    compare(pointers, 32)
    (figures := tmp_path / "out" / "figures").mkdir()
    for name in ("accuracy.png", "mine.png"):
        (figures / name).touch()
    compare(pointers, 32, overwrite=True)
    assert [file.name for file in figures.iterdir()] == ["mine.png"]


@pytest.mark.parametrize("option", ["resume", "overwrite"])
@pytest.mark.parametrize("name", ["report.html", "comparison.json", "figures/accuracy.png"])
def test_a_file_of_the_users_own_is_never_replaced(name, option, compare, pointers, tmp_path):
    (mine := tmp_path / "out" / name).parent.mkdir(parents=True)
    mine.write_bytes(b"mine")
    with pytest.raises(activeimg.UserError, match="belongs to no comparison"):
        compare(pointers, 32, **{option: True})
    assert mine.read_bytes() == b"mine"


def test_an_interrupted_overwrite_keeps_the_old_comparison_and_resumes(
    compare, pointers, tmp_path, monkeypatch
):
    def files():
        found = (x for x in (tmp_path / "out").rglob("*.*") if ".replacement" not in x.parts)
        return {x: x.read_bytes() for x in found}

    def interrupt(*_):
        raise KeyboardInterrupt

    compare(pointers, 32)
    old = files()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("activeimg.learners.freezing.freeze", interrupt)
        compare(pointers, 32, seed=5, overwrite=True)
    assert files() == old

    result = compare(pointers, 32, seed=5, resume=True)
    assert json.loads((tmp_path / "out" / "comparison.json").read_bytes())["seeds"] == [5]
    assert {activeimg.load_run(tmp_path / "out" / x).config.seed for x in result["policies"]} == {5}
    assert files().keys() == old.keys() and not (tmp_path / "out" / ".replacement").exists()


@pytest.fixture
def workers(monkeypatch):
    """Pretend to have two threads. Holds the processes that are then started."""
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", record)
    return started


def test_a_worker_trains_the_same_weights_and_passes_a_mistake_on(
    pointers, tmp_path, workers, monkeypatch
):
    monkeypatch.setattr("activeimg.workflows.workers.MAX_WORKERS", 1)
    good = activeimg.load_config("images", data=pointers, overrides=TILES)
    bad = activeimg.load_config(good, budget=50)
    jobs = {tmp_path / "there": good, tmp_path / "bad": bad, tmp_path / "never": good}
    with pytest.raises(activeimg.UserError, match="budget is 50"):
        train_all(jobs, resume=False, overwrite=False)

    assert workers and all(worker.poll() is not None for worker in workers)
    assert not (tmp_path / "never").exists()
    here = activeimg.train(good, out=tmp_path / "here").folder.weights
    assert here.read_bytes() == (tmp_path / "there" / here.name).read_bytes()


def test_an_interruption_leaves_no_worker(pointers, tmp_path, workers, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("activeimg.workflows.workers.as_completed", interrupt)
    config = activeimg.load_config("images", data=pointers)
    with pytest.raises(KeyboardInterrupt):
        train_all({tmp_path / x: config for x in "abc"}, resume=False, overwrite=False)
    assert len(workers) == 2 and all(worker.poll() is not None for worker in workers)
