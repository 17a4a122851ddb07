import multiprocessing
import os

import pytest
import torch
from support import QUICK

import activeimg
from activeimg.errors import WorkerError
from activeimg.learners.a3c import AsyncActorCritic


def test_a_dead_worker_ends_the_others_and_the_run_resumes(marked_folder, tmp_path, monkeypatch):
    overrides = {**QUICK, "training.episodes": 4800, "training.checkpoint_seconds": 0.2}
    job = {"data": marked_folder, "out": tmp_path, "learner": "a3c", "overrides": overrides}
    seen = {}

    def kill_one(self, *_):
        if self.global_step == 30:
            seen["pids"] = {process.pid for process in self.workers.values()}
            seen["gradients"] = [weight.grad for weight in self.parameters()]
            seen["moved"] = self.agent.policy.query.weight.any()
            next(iter(self.workers.values())).kill()

    with monkeypatch.context() as patch:
        patch.setattr(AsyncActorCritic, "on_train_batch_start", kill_one)
        with pytest.raises(WorkerError, match="a3c worker failed"):
            activeimg.train("images", **job)

    assert len(seen["pids"] - {os.getpid()}) == 2
    assert seen["moved"] and not any(x is not None for x in seen["gradients"])
    assert not multiprocessing.active_children()
    assert torch.load(tmp_path / "checkpoint.ckpt", weights_only=True)["global_step"] > 0
    overrides["a3c.workers"] = 1
    assert activeimg.evaluate(activeimg.train("images", **job, resume=True))["accuracy"] > 0.9
    assert not multiprocessing.active_children()
