"""Resuming after a divergence, and what a resume refuses."""

import pytest
import torch
from support import QUICK, write_marked_folder

import activeimg
from activeimg import UserError
from activeimg.learners.a2c import ActorCritic

SETTINGS = {**QUICK, "training.episodes": 3200, "training.checkpoint_seconds": 0.05}


def train(data, out, **options):
    return activeimg.train("images", data=data, out=out, overrides=SETTINGS, **options)


@pytest.fixture
def spoil_step(monkeypatch):
    """Make the loss of one step NaN."""
    update = ActorCritic.update

    def spoil(step):
        def spoiled(self, *arguments):
            loss, metrics = update(self, *arguments)
            return loss * (torch.nan if self.global_step == step else 1), metrics

        monkeypatch.setattr(ActorCritic, "update", spoiled)

    return spoil


@pytest.mark.parametrize(("step", "saved"), [(3, 3), (4, 3), (5, 5)])
def test_a_diverged_run_keeps_a_checkpoint_that_resumes(
    step, saved, spoil_step, marked_folder, tmp_path
):
    overrides = {**QUICK, "training.checkpoint_seconds": 0}

    def attempt(name):
        options = {"overrides": overrides, "resume": True}
        return activeimg.train("images", data=marked_folder, out=tmp_path / name, **options).folder

    spoil_step(step)
    with pytest.raises(UserError, match="non-finite"):
        attempt("run")
    assert (
        torch.load(tmp_path / "run" / "checkpoint.ckpt", weights_only=True)["global_step"] == saved
    )

    spoil_step(None)
    resumed, whole = attempt("run"), attempt("whole")
    assert resumed.weights.read_bytes() == whole.weights.read_bytes()
    assert resumed.metrics.read_bytes() == whole.metrics.read_bytes()


def test_resuming_on_changed_data_is_refused(spoil_step, tmp_path):
    data = write_marked_folder(tmp_path / "data", per_class=10)
    spoil_step(2)
    with pytest.raises(UserError, match="non-finite"):
        train(data, tmp_path / "run")
    (data / "red" / "0.png").rename(data / "blue" / "moved.png")
    with pytest.raises(UserError, match="data has changed"):
        train(data, tmp_path / "run", resume=True)


def test_a_damaged_checkpoint_is_named(spoil_step, marked_folder, tmp_path):
    spoil_step(2)
    with pytest.raises(UserError, match="non-finite"):
        train(marked_folder, tmp_path)
    checkpoint = tmp_path / "checkpoint.ckpt"
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"checkpoint\.ckpt is damaged"):
        train(marked_folder, tmp_path, resume=True)
