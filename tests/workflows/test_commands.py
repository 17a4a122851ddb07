"""The command line, as a user drives it."""

import csv
import io
import json
import shutil
import socket
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import MARK_CLASSES, QUICK_FLAGS, write_marked_folder

import activeimg
from activeimg.cli.main import main


@pytest.fixture
def run(capfd):
    """Run a command that must succeed, and return its standard output."""

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        output, errors = capfd.readouterr()
        assert status == 0, errors
        return json.loads(output) if "--json" in arguments else output

    return call


@pytest.fixture
def refused(capfd):
    """Run a command that must be refused, and return its one message."""

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        output, errors = capfd.readouterr()
        assert (status, output, errors.count("\n")) == (2, "", 1), errors
        return errors

    return call


def test_inspect_describes_the_data_and_draws_it(run, marked_folder, tmp_path):
    found = run("inspect", marked_folder, "--json", "--sheet", tmp_path / "sheet.png")
    assert (found["n"], found["shape"], found["groups"]) == (180, [3, 20, 30], None)
    assert found["classes"] == dict.fromkeys(MARK_CLASSES, 60)
    assert Image.open(tmp_path / "sheet.png").width > 500
    assert "60 patients" in run("inspect", marked_folder, "--data.group_pattern", r"([0-9]+)\.")


def test_evaluate_and_predict_tell_the_same_story(run, marked_run, marked_folder):
    path = marked_run.folder.path
    score = run("evaluate", path, "--json")
    assert (score["n"], score["n_trained_on"], len(score["accuracy_by_step"])) == (36, 0, 5)
    assert score["accuracy_ci"][0] <= score["accuracy"] == score["accuracy_by_step"][-1] > 0.9
    assert np.trace(score["confusion"]) == round(36 * score["accuracy"])
    printed = run("evaluate", path)
    assert "36 specimens" in printed and score["early_stop"]["guarantee"]["statement"] in printed

    early = run("evaluate", path, "--split", "all", "--json")["early_stop"]
    rows = list(csv.DictReader(io.StringIO(run("predict", path, marked_folder))))
    assert list(rows[0]) == ["file", "label", "confidence", "acquisitions", "actions"]
    assert np.mean([row["label"] in row["file"] for row in rows]) == early["accuracy"]
    counts = [int(row["acquisitions"]) for row in rows]
    assert counts == [len(row["actions"].split()) for row in rows]
    assert np.mean(counts) == pytest.approx(early["mean_acquisitions"])
    assert early["mean_pixel_fraction"] == pytest.approx((24 + 25 * (np.mean(counts) - 1)) / 600)

    spent = run("predict", path, marked_folder / "red" / "0.png", "--no-early-stop", "--json")
    assert spent["predictions"][0]["acquisitions"] == 5


def test_a_moved_run_works_without_its_data_or_the_network(run, refused, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    data = write_marked_folder(tmp_path / "data", per_class=10, mode="L")
    run("train", "images", "--data", data, "--out", tmp_path / "run", *QUICK_FLAGS, "--json")
    before = run("evaluate", tmp_path / "run", "--json")

    moved, data = (tmp_path / "run").rename(tmp_path / "moved"), data.rename(tmp_path / "elsewhere")

    assert len(run("predict", moved, data / "red").splitlines()) == 11
    assert "--data" in refused("evaluate", moved)
    assert run("evaluate", moved, "--data", data, "--json") == before


def test_twelve_bit_five_channel_tiffs_of_many_sizes_are_learned(run, refused, tmp_path):
    random = np.random.default_rng(0)
    for label, name in enumerate(("Dim", "Bright")):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(30):
            stack = random.integers(100, 120, (5, *random.integers(16, 30, 2)), dtype=np.uint16)
            stack[4] += 40 * label
            tifffile.imwrite(tmp_path / "data" / name / f"{number}.TIF", stack)
    out = tmp_path / "run"
    flags = *QUICK_FLAGS, "--budget=2", "--training.episodes=1600"
    run("train", "images", "--data", tmp_path / "data", "--out", out, *flags)
    assert run("evaluate", out, "--json")["accuracy_by_class"] == {"Bright": 1, "Dim": 1}

    tifffile.imwrite(tmp_path / "export.tif", stack.astype(np.uint8))
    assert "export.tif has 8 bits" in refused("predict", out, tmp_path / "export.tif")


def test_patients_are_kept_apart_and_noticed_in_new_data(run, tmp_path, caplog):
    def write(root, seed):
        write_marked_folder(root, per_class=20, seed=seed)
        shutil.rmtree(root / "blue")
        for old, new in (("red", "Parasitized"), ("green", "Uninfected")):
            for file in list((root / old).rename(root / new).iterdir()):
                file.rename(file.with_name(f"C{int(file.stem) % 10}P1thinF_cell_{file.name}"))
        return root

    out = tmp_path / "run"
    run("train", "images", "--data", write(tmp_path / "data", 0), "--out", out, *QUICK_FLAGS)
    score = run("evaluate", out, "--json", "--prevalence", 0.02)
    assert (score["groups"], score["positive"]) == (2, "Parasitized")
    assert score["at_prevalence"]["prevalence"] == 0.02
    assert "Detecting Uninfected" in run("evaluate", out, "--positive", "uninfected")
    assert "training patients" not in caplog.text

    assert run("evaluate", out, "--data", write(tmp_path / "new", 1), "--json")["groups"] == 10
    assert "6 of these patients have the same names as training patients" in caplog.text


def test_new_data_is_scored_whole_by_class_name(run, refused, marked_run, tmp_path):
    data = write_marked_folder(tmp_path / "new", per_class=10, seed=1)
    shutil.rmtree(data / "blue")
    (data / "red").rename(data / "RED")
    score = run("evaluate", marked_run.folder.path, "--data", data, "--json")
    assert (score["n"], score["split"]) == (20, "all")
    assert score["accuracy"] > 0.85

    (data / "green").rename(data / "pink")
    assert "'pink'" in refused("evaluate", marked_run.folder.path, "--data", data)


def test_training_images_never_drift_into_the_test_split(
    run, refused, marked_run, marked_folder, tmp_path
):
    data = shutil.copytree(marked_folder, tmp_path / "grown")
    write_marked_folder(tmp_path / "new", per_class=5, seed=1)
    shutil.copytree(tmp_path / "new" / "red", data / "red" / "more")
    (data / "green").rename(data / "Green")
    path = marked_run.folder.path
    assert run("evaluate", path, "--data", data, "--json") == run("evaluate", path, "--json")

    shutil.rmtree(data / "blue")
    assert "training images" in refused("evaluate", path, "--data", data)


def test_the_seed_changes_the_weights_but_not_the_split(run, marked_folder, tmp_path):
    def train(name, seed):
        out = tmp_path / name
        run("train", "images", "--data", marked_folder, "--out", out, "--seed", seed, *QUICK_FLAGS)
        return (out / "weights.safetensors").read_bytes(), (out / "split.json").read_bytes()

    first, again, other = train("a", 0), train("b", 0), train("c", 1)
    assert first == again
    assert first[0] != other[0] and first[1] == other[1]


def test_a_run_is_replaced_only_when_asked(run, refused, marked_folder, tmp_path):
    command = "train", "images", "--data", marked_folder, "--out", tmp_path, *QUICK_FLAGS
    (tmp_path / "config.yaml").write_text("mine", encoding="utf-8")
    assert "belongs to no run" in refused(*command, "--overwrite")
    (tmp_path / "config.yaml").rename(tmp_path / "notes.txt")
    run(*command)
    weights = (tmp_path / "weights.safetensors").read_bytes()

    assert "--overwrite" in refused(*command, "--seed", 1)
    assert "seed = 0, not 1" in refused(*command, "--seed", 1, "--resume")
    assert "sensor.patch" in refused(*command, "--overwrite", "--sensor.patch", 99)
    run(*command, "--resume")
    (tmp_path / "split.json").unlink()
    run(*command, "--resume")
    assert "seed = 0, not 1" in refused(*command, "--seed", 1, "--resume")
    assert "Put it outside" in refused(*command, "--out", marked_folder / "run")
    assert (tmp_path / "weights.safetensors").read_bytes() == weights

    (tmp_path / "report.html").touch()
    run(*command, "--seed", 1, "--overwrite")
    assert not (tmp_path / "report.html").exists()
    assert (tmp_path / "weights.safetensors").read_bytes() != weights
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "mine"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--budget", "0"], "budget is 0"),
        (["--budget", "200"], "budget is 200"),
        (["--sensor.patch", "21"], "sensor.patch is 21"),
        (["--sensor.pach=4"], "sensor.pach"),
        (["--sensor.patch"], "--sensor.patch needs a value"),
        (["--buget", "3"], "--buget"),
        (["--policy", "best"], "policy is 'best'"),
        (["--learner", "sarsa"], "'a2c'"),
        (["--data", "no-such-folder"], "no-such-folder"),
        (["--reward.error_costs.red.pink", "3"], "'pink'"),
    ],
)
def test_a_mistake_in_train_is_named_and_writes_nothing(
    flags, named, refused, marked_folder, tmp_path
):
    out = tmp_path / "run"
    assert named in refused("train", "images", "--data", marked_folder, "--out", out, *flags)
    assert not out.exists()


def test_other_mistakes_are_named(refused, marked_run, tmp_path):
    assert "Did you mean 'mnist-patches'" in refused("train", "mnist-patch", "--out", tmp_path)
    assert "not a run folder" in refused("evaluate", tmp_path)
    assert "two classes" in refused("evaluate", marked_run.folder.path, "--prevalence", 0.1)
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n")
    assert "cut.png" in refused("predict", marked_run.folder.path, tmp_path / "cut.png")

    copy = shutil.copytree(marked_run.folder.path, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"lost")
    assert "weights.safetensors is damaged" in refused("evaluate", copy)
    (copy / "run.json").write_text('{"format_version": 99}', encoding="utf-8")
    assert "Upgrade" in refused("evaluate", copy)


def test_the_demo_compares_every_policy_and_says_that_it_is_synthetic(run, refused, tmp_path):
    command = "demo", "--out", tmp_path, "--data.synthetic_count", 400, *QUICK_FLAGS
    comparison = run(*command, "--json")

    assert comparison == json.loads((tmp_path / "comparison.json").read_bytes())
    assert tuple(comparison["policies"]) == (
        "adaptive",
        "frozen",
        "greedy",
        "fixed",
        "random",
        "low-res",
        "full",
    )
    assert comparison["policies"]["fixed"] == activeimg.evaluate(tmp_path / "fixed")
    adaptive, full = (comparison["policies"][name]["accuracy"] for name in ("adaptive", "full"))
    difference = comparison["differences"]["full"]["full_budget"]["difference"]
    assert difference == pytest.approx(adaptive - full)
    assert comparison["verdict"].endswith("from one seed, so confirm it with --seeds 3.")
    assert "These cells are synthetic" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "already exists" in refused(*command)
    assert "synthetic specimens" in run(*command, "--resume")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["demo", "--seeds", "0"], "--seeds is 0"),
        (["demo", "--folds", "1"], "folds is 1"),
        (["demo", "--folds", "3", "--split", "val"], "--split val"),
        (["demo", "--prevalence", "5"], "from 0 to 1"),
        (["demo", "--positive", "sick"], "infected"),
        (["endoscope"], "`activeimg evaluate`"),
    ],
)
def test_a_mistake_in_compare_is_named_before_any_training(flags, named, refused, tmp_path):
    out = tmp_path / "out"
    assert named in refused("compare", *flags, "--out", out, "--data.synthetic_count", 400)
    assert not out.exists()


def test_real_digits_are_learned(run, real_data, tmp_path):
    flags = "--training.episodes=30000", "--training.batch_size=128", "--agent.width=128"
    run("train", "mnist-patches", "--data", real_data / "mnist", "--out", tmp_path, *flags)
    score = run("evaluate", tmp_path, "--split", "val", "--json")
    assert score["accuracy"] > 0.88
    assert score["pixel_fraction_by_step"][-1] == pytest.approx(6 * 64 / 784)
