"""One writer for each folder, old results that stay until replaced, and damage that is refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import QUICK

import activeimg
from activeimg import UserError
from activeimg.files import locked
from activeimg.learners.base import Learner

HOLD = """
import sys
from pathlib import Path
from activeimg.files import locked
with locked(Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def contents(folder):
    return {x.name: x.read_bytes() for x in folder.iterdir() if x.is_file()}


@pytest.fixture
def train(marked_folder, tmp_path):
    def call(out=tmp_path / "run", **options):
        settings = {**QUICK, "training.checkpoint_seconds": 0}
        return activeimg.train("images", data=marked_folder, out=out, overrides=settings, **options)

    return call


@pytest.fixture
def interrupted(monkeypatch):
    """Calls a function, and presses Ctrl-C in its sixth training step."""

    def call(function, **options):
        step = Learner.training_step

        def press(learner, *arguments):
            if learner.global_step == 5:
                raise KeyboardInterrupt
            return step(learner, *arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Learner, "training_step", press)
            function(**options)

    return call


def test_a_second_writer_is_refused_until_the_first_is_killed(train, marked_run, tmp_path):
    out = tmp_path / "run"
    writers = [
        lambda: train(overwrite=True),
        lambda: activeimg.acquire(marked_run, scope="virtual", out=out, resume=True),
        lambda: activeimg.collect("mnist-leds", scope="virtual", out=out),
        lambda: activeimg.compare("demo", out=out, resume=True),
        lambda: activeimg.export(marked_run, out=out),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, out], **pipes) as first:
        first.stdout.readline()
        for writer in writers:
            with pytest.raises(UserError, match="Another job is writing"):
                writer()
        first.kill()
    assert train().folder.is_finished


def test_a_lock_leaves_nothing_behind(tmp_path):
    with locked(tmp_path / "new" / "folder"):
        assert (tmp_path / "new" / "folder").is_dir()
    assert not any(tmp_path.iterdir())


def test_an_overwritten_run_stays_until_its_replacement_is_complete(train, interrupted, tmp_path):
    old = contents(train().folder.path)
    interrupted(train, seed=5, overwrite=True)
    assert contents(tmp_path / "run") == old

    resumed, unbroken = train(seed=5, resume=True), train(tmp_path / "unbroken", seed=5)
    assert resumed.folder.weights.read_bytes() == unbroken.folder.weights.read_bytes()
    assert {x.name for x in resumed.folder.path.iterdir()} == old.keys()


@pytest.mark.parametrize("name", ["config.yaml", "weights.safetensors"])
def test_a_kill_while_the_replacement_moves_in_mixes_no_runs(name, train, tmp_path, monkeypatch):
    out, replace = train().folder.path, Path.replace

    def fail(partial, target):
        if target == out / name:
            raise KeyboardInterrupt
        return replace(partial, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", fail)
        train(seed=5, overwrite=True)
    with pytest.raises(UserError, match="--resume"):
        activeimg.load_run(out)
    assert train(seed=5, resume=True).config.seed == 5


def test_metrics_that_a_spreadsheet_holds_open_are_not_lost(train, tmp_path, monkeypatch):
    replace = Path.replace

    def refuse(partial, target):
        if target.name == "metrics.csv":
            raise PermissionError(13, "in use", str(target))
        return replace(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        folder = train().folder
    rows = (folder.path / "metrics.new.csv").read_text(encoding="utf-8")
    assert "val/accuracy" in rows

    train(resume=True)
    assert folder.metrics.read_text(encoding="utf-8") == rows
    assert not (folder.path / "metrics.new.csv").exists()


def overwrite_middle(file, content):
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        stream.write(content)


@pytest.mark.parametrize("content", [b"\x01", bytes(4000), b"\xff" * 4000])
def test_any_change_to_the_weights_is_refused(content, marked_run, tmp_path):
    copy = shutil.copytree(marked_run.folder.path, tmp_path / "copy")
    overwrite_middle(copy / "weights.safetensors", content)
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        activeimg.load_run(copy)


def test_damaged_weights_without_a_checksum_are_refused(tmp_path):
    copy = shutil.copytree(Path(__file__).parents[1] / "runs/format-2/run", tmp_path / "copy")
    overwrite_middle(copy / "weights.safetensors", np.random.default_rng(0).bytes(4000))
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        activeimg.load_run(copy)


@pytest.mark.parametrize("key", ["data", "stop_confidence"])
def test_a_description_that_lacks_a_part_is_refused(key, marked_run, tmp_path):
    manifest = shutil.copytree(marked_run.folder.path, tmp_path / "copy") / "run.json"
    facts = json.loads(manifest.read_bytes())
    del facts[key]
    manifest.write_text(json.dumps(facts), encoding="utf-8")
    with pytest.raises(UserError, match=f"damaged at '{key}'"):
        activeimg.load_run(manifest.parent)


def test_a_damaged_checkpoint_is_not_resumed(train, interrupted, tmp_path):
    interrupted(train)
    overwrite_middle(tmp_path / "run" / "checkpoint.ckpt", bytes(range(200)))
    with pytest.raises(UserError, match=r"checkpoint\.ckpt is damaged"):
        train(resume=True)
