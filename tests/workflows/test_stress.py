"""Kills, full disks and oversized settings, in real processes."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import QUICK, QUICK_FLAGS

import activeimg

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")
SCRIPT = Path(__file__).parents[1] / "scripts" / "hardships.py"


@pytest.fixture(scope="module")
def suffer():
    """Run a command line under a hardship, and return its exit status and standard error."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, SCRIPT], text=True, **pipes) as server:

        def run(arguments, **hardship):
            print(json.dumps([[*map(str, arguments)], hardship]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run
        server.stdin.close()


@pytest.fixture(scope="module")
def unbroken(marked_folder, tmp_path_factory):
    out, overrides = tmp_path_factory.mktemp("unbroken"), QUICK | {"training.episodes": 3200}
    return activeimg.train("images", data=marked_folder, out=out, overrides=overrides).folder


def training(data, out, seconds=0):
    flags = [*QUICK_FLAGS, "--training.episodes=3200", f"--training.checkpoint_seconds={seconds}"]
    return ["train", "images", "--data", data, "--out", out, "--resume", *flags]


def saved_step(out):
    return torch.load(out / "checkpoint.ckpt", weights_only=True)["global_step"]


def test_five_kills_at_random_moments_change_nothing(suffer, unbroken, marked_folder, tmp_path):
    moments, steps = random.Random(0), []
    for attempt in range(5):
        # The first comes while the folder is being claimed, and the others among checkpoints.
        written = "checkpoint.ckpt" if attempt else "run.json"
        delay = moments.uniform(0, 0.15 if attempt else 0.02)
        status, _ = suffer(training(marked_folder, tmp_path), kill=[str(tmp_path / written), delay])
        assert status == -9
        steps += [saved_step(tmp_path)] if attempt else []
    assert steps == sorted(set(steps))
    assert suffer(training(marked_folder, tmp_path, seconds=15))[0] == 0
    for file in (unbroken.weights, unbroken.metrics):
        assert (tmp_path / file.name).read_bytes() == file.read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(("name", "expected"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_ends_training_tidily_and_it_resumes(
    name, expected, suffer, unbroken, marked_folder, tmp_path
):
    job, checkpoint = training(marked_folder, tmp_path), tmp_path / "checkpoint.ckpt"
    status, message = suffer(job, kill=[str(checkpoint), 0.2, name])
    assert (status, "Traceback" in message) == (expected, False)
    with pytest.raises(activeimg.UserError, match="--resume"):
        activeimg.evaluate(tmp_path)
    assert suffer(training(marked_folder, tmp_path, seconds=15))[0] == 0
    assert (tmp_path / "weights.safetensors").read_bytes() == unbroken.weights.read_bytes()


def test_a_checkpoint_that_fails_halfway_leaves_the_last_good_one(
    suffer, unbroken, marked_folder, tmp_path
):
    checkpoint, job = tmp_path / "checkpoint.ckpt", training(marked_folder, tmp_path)
    suffer(job, kill=[str(checkpoint), 0.1])
    good = checkpoint.read_bytes()

    status, message = suffer(job, file_bytes=len(good) // 2)
    assert (status, "File too large" in message, "Traceback" in message) == (2, True, False)
    assert checkpoint.read_bytes() == good

    assert suffer(training(marked_folder, tmp_path, seconds=15))[0] == 0
    assert (tmp_path / "weights.safetensors").read_bytes() == unbroken.weights.read_bytes()


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ("--budget 257", "256"),
        ("--training.batch_size 100000", "65536"),
        ("--agent.width 100000", "8192"),
        ("--sensor.scales 9", "8"),
        ("--data.size 200 --sensor.patch 4 --sensor.stride 1", "20,000"),
        ("--learner offline --offline.episodes 1000000000", "limit is 8"),
        ("--learner alphazero --alphazero.simulations 2000", "1024"),
        ("--learner a3c --a3c.workers 1000", "256"),
    ],
)
def test_a_setting_past_its_limit_is_refused_within_little_memory(
    flags, limit, suffer, marked_folder, tmp_path
):
    job = ["train", "images", "--data", marked_folder, "--out", tmp_path / "run", *flags.split()]
    status, message = suffer(job, more_memory=500 * 2**20)
    assert (status, limit in message) == (2, True), message
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    ("job", "setting"),
    [
        ("demo --data.synthetic_count 1000000000", "data.synthetic_count"),
        ("signpost --data.synthetic_count 100000000", "data.synthetic_count"),
        ("images --data {} --agent.width 8192", "agent.width"),
        ("images --data {} --data.size 20000", "smaller images|data.size"),
        ("images --data {} --learner dqn --dqn.replay_megabytes 50000", "memory"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(job, setting, suffer, marked_folder, tmp_path):
    arguments = [marked_folder if word == "{}" else word for word in job.split()]
    status, message = suffer(["train", *arguments, "--out", tmp_path], more_memory=500 * 2**20)
    assert (status, bool(re.search(setting, message))) == (2, True), message


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    "flags",
    [
        "--training.batch_size 65536 --training.episodes 1",
        "--policy full --data.size 320 --training.batch_size 256 --training.episodes 1",
    ],
)
def test_batches_shrink_to_fit_in_memory(flags, suffer, marked_folder, tmp_path):
    job = ["train", "images", "--data", marked_folder, "--out", tmp_path, *flags.split()]
    status, message = suffer(job, more_memory=500 * 2**20)
    assert status == 0, message
    size = json.loads((tmp_path / "run.json").read_text())["batch_size"]
    assert f"takes batches of {size}," in message
    # With more memory, it is still the same run.
    assert f"takes batches of {size}," in suffer([*job, "--resume"])[1]
