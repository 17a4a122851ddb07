"""What holds for every learner."""

import csv

import pytest
import torch
from support import QUICK, led_config

import activeimg
from activeimg import UserError
from activeimg.learners.base import Learner
from activeimg.runs.learner_settings import LEARNERS
from activeimg.tasks.signpost import solve_signpost

SHORT = {**QUICK, "offline.episodes": 500, "alphazero.simulations": 4, "dqn.replay_megabytes": 0.1}
SIGNPOST_QUICK = {"data.synthetic_count": 4000}


@pytest.fixture(scope="module")
def signposts(tmp_path_factory):
    out = tmp_path_factory.mktemp("signposts")

    def train(**choices):
        name = "-".join(choices.values())
        return activeimg.train("signpost", out=out / name, overrides=SIGNPOST_QUICK, **choices)

    return train


@pytest.mark.parametrize("learner", LEARNERS)
def test_each_learner_follows_the_signpost_in_simulation_and_on_a_scope(
    learner, signposts, tmp_path
):
    run = signposts(learner=learner)
    assert activeimg.evaluate(run.folder.path)["accuracy"] >= 0.98

    activeimg.acquire(run.folder.path, scope="virtual", out=tmp_path, limit=20, early_stop=False)
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text(encoding="utf-8").splitlines()))
    assert len(rows) == 20
    assert all(row["file"].startswith(row["label"]) for row in rows)
    assert all(row["actions"].startswith("r4c4 ") for row in rows)


def test_greedy_reaches_its_exact_value_and_no_more(signposts):
    accuracy = activeimg.evaluate(signposts(policy="greedy"))["accuracy"]
    assert accuracy == pytest.approx(solve_signpost()["greedy"], abs=0.04)


@pytest.fixture
def interrupt(monkeypatch):
    """Fail at the start of one batch."""

    def at(step):
        def start(self, *_):
            if self.global_step == step:
                raise OSError("Interrupted")

        monkeypatch.setattr(Learner, "on_train_batch_start", start)

    return at


@pytest.mark.parametrize(
    ("learner", "seed"), [*((x, 0) for x in (*LEARNERS, "endoscope", "leds")), ("dqn", 1)]
)
def test_a_run_resumes_exactly(learner, seed, interrupt, marked_folder, bar_folder, tmp_path):
    overrides = {**SHORT, "seed": seed, "training.checkpoint_seconds": 0, "stop.rule": "learned"}
    overrides["a3c.workers"] = 1  # several race by design
    job = {"config": "images", "data": marked_folder, "learner": learner}
    if learner == "endoscope":
        del overrides["stop.rule"]
        overrides |= {"data.synthetic_count": 405, "dqn.updates": 2, "budget": 8}
        job = {"config": "endoscope"}
    if learner == "leds":
        job = {"config": led_config(augment__led_shift_mm=0.2), "data": bar_folder}

    def attempt(name):
        return activeimg.train(**job, out=tmp_path / name, overrides=overrides, resume=True).folder

    interrupt(7)
    with pytest.raises(OSError, match="Interrupted"):
        attempt("run")
    assert torch.load(tmp_path / "run" / "checkpoint.ckpt", weights_only=True)["global_step"] == 7
    interrupt(None)
    resumed, whole = attempt("run"), attempt("whole")
    assert resumed.weights.read_bytes() == whole.weights.read_bytes()
    assert resumed.metrics.read_bytes() == whole.metrics.read_bytes()


@pytest.mark.parametrize("learner", ["ppo", "dqn", "offline"])
def test_a_codebook_of_led_patterns_is_learned_too(learner, bar_folder, tmp_path):
    sizes = {"training__episodes": 2000, "offline__episodes": 1000}
    config = led_config(learner=learner, light__actions="codebook", **sizes)
    run = activeimg.train(config, data=bar_folder, out=tmp_path)
    assert activeimg.evaluate(run)["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("preset", "choices", "able"),
    [
        ("mnist-leds", {"learner": "dqn"}, "LED weights .* Use a2c, a3c"),
        ("mnist-leds", {"learner": "alphazero", "policy": "greedy"}, "a2c, ppo, a3c, dqn, offline"),
        ("endoscope", {"learner": "ppo"}, "the endoscope. Use dqn"),
        ("images", {"learner": "dqn", "policy": "full"}, "no choice to learn. Use a2c"),
        ("images", {"learner": "sac"}, "'a2c', 'ppo', 'a3c', 'dqn', 'alphazero' or 'offline'"),
    ],
)
def test_a_learner_that_cannot_drive_the_sensor_names_those_that_can(preset, choices, able):
    with pytest.raises(UserError, match=able):
        activeimg.load_config(preset, **choices)


def test_a_learner_has_its_own_tuning_and_leaves_the_baselines_theirs():
    config = activeimg.load_config("mnist-small-patches", learner="dqn")
    assert config.training != activeimg.load_config("mnist-small-patches").training
    fixed = activeimg.load_config("mnist-small-patches", policy="fixed")
    stored = activeimg.load_config(config, policy="fixed")
    assert (stored.learner, stored.training) == ("a2c", fixed.training)
