"""Several devices, as real CPU processes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from support import QUICK_FLAGS, led_config

import activeimg
from activeimg.learners.batches import EvaluationBatches

SCRIPTS = Path(__file__).parents[1] / "scripts"
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=280, check=False)


@given(st.integers(1, 60), st.integers(1, 9), st.integers(2, 5))
def test_ranks_share_a_split_in_equally_many_batches(count, size, ranks):
    shares = [list(EvaluationBatches(list, np.arange(count), size, n, ranks)) for n in range(ranks)]
    assert len({len(share) for share in shares}) == 1
    assert all(1 <= len(batch) <= size for share in shares for batch in share)
    times = np.bincount([index for share in shares for batch in share for index in batch])
    assert set(times) in ({1}, {ranks}) and len(times) == count


def test_two_ranks_differ_in_what_they_play_and_agree_in_all_else(
    marked_folder, bar_folder, tmp_path
):
    leds = led_config(data__path=bar_folder, augment__led_shift_mm=0.2)
    (tmp_path / "leds.yaml").write_text(leds.model_dump_json(), encoding="utf-8")
    result = python(SCRIPTS / "two_ranks.py", marked_folder, tmp_path)
    assert result.returncode == 0, result.stderr
    first, second = (torch.load(tmp_path / f"rank{n}.pt", weights_only=True) for n in range(2))
    specimens = torch.cat(first["batches"] + second["batches"])
    assert len(specimens.unique(dim=0)) == len(specimens) == 2 * 4 * 8
    assert not torch.equal(first["actions"][0], second["actions"][0])
    assert all(torch.equal(x, second["weights"][name]) for name, x in first["weights"].items())
    assert first["stop"] == second["stop"]
    for scores in first["scores"] + second["scores"]:
        for name in ("accuracy", "loss"):
            assert scores[f"test/{name}"] == pytest.approx(float(first["alone"][name]), abs=1e-5)

    for fit, again in (first["leds"], second["leds"]):
        torch.testing.assert_close(again, fit, rtol=0, atol=0)
        torch.testing.assert_close(fit["weights"], first["leds"][0]["weights"], rtol=0, atol=0)
    for stage in ("train", "validate"):
        ours, theirs = (torch.cat(rank["leds"][0]["noise"][stage]) for rank in (first, second))
        assert (ours[:, None] != theirs).flatten(2).any(2).all()


def test_train_on_two_devices_resumes_under_torchrun(marked_folder, tmp_path):
    out = tmp_path / "run"
    job = ["train", "images", "--data", marked_folder, "--out", out, "--json", *QUICK_FLAGS]
    job += ["--training.episodes=2560", "--training.checkpoint_seconds=0"]
    stopped = python(SCRIPTS / "fail_at_step.py", 10, *job, "--training.devices=2")
    assert "Interrupted" in stopped.stderr
    assert torch.load(out / "checkpoint.ckpt", weights_only=True)["global_step"] == 9

    resumed = python(
        *TORCHRUN, f"--master-port={find_free_network_port()}", "-m", "activeimg", *job, "--resume"
    )
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.count("\n") == resumed.stderr.count("step 40 of 40") == 1
    assert "step 8 of 40" not in resumed.stderr
    assert not list(out.glob(".*"))
    assert activeimg.evaluate(out)["accuracy"] > 0.6
