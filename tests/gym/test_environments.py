import runpy
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import activeimg
from activeimg import UserError


@pytest.mark.parametrize("name", ["Patches", "Leds", "Endoscope"])
def test_gymnasiums_checker_finds_nothing(name, marked_run, led_run):
    arguments = {"run": marked_run if name == "Patches" else led_run.folder.path}
    if name == "Endoscope":
        arguments = {"overrides": {"data.synthetic_count": 405}}
    environment = gymnasium.make(f"activeimg.gym:activeimg/{name}-v0", **arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(environment.unwrapped)


def test_the_runs_own_looks_earn_what_its_classifier_makes_of_them(marked_run):
    environment = gymnasium.make("activeimg.gym:activeimg/Patches-v0", run=marked_run, split="test")
    names = marked_run.task.sensor.action_names()
    seen, _ = environment.reset(seed=3)
    image = environment.unwrapped.batch._recording.environment.specimens
    (answer,) = activeimg.predict(marked_run, image, early_stop=False)
    assert np.allclose(seen["preview"], marked_run.task.sensor.preview(image)[0])
    for number, name in enumerate(answer["actions"][1:], start=1):
        seen, _, ended, cut, facts = environment.step(names.index(name))
        ((top, left, side),) = marked_run.task.sensor.boxes(names.index(name))
        assert np.array_equal(seen["measurement"], image[..., top : top + side, left : left + side])
        assert (ended, cut) == (number == marked_run.task.looks, False)
        assert (~environment.unwrapped.action_masks()).sum() == number
    assert facts["is_success"]


def test_better_light_earns_more_and_the_batch_starts_again(led_run):
    batch = gymnasium.make_vec("activeimg.gym:activeimg/Leds-v0", 64, run=led_run)

    def mean_return(act):
        batch.reset(seed=0)
        steps = [batch.step(act()) for _ in range(led_run.task.looks)]
        seen, _, ended, _, facts = steps[-1]
        assert ended.all() and (seen["remaining"] == 1).all()
        assert facts["final_obs"][0]["remaining"] == 0
        assert all(step[0] in batch.observation_space for step in steps)
        return sum(step[1] for step in steps).mean()

    own = mean_return(lambda: led_run.agent.act(batch.batch._recording.state).best().detach())
    assert own > 0.3
    assert own > mean_return(lambda: np.eye(9)[[4] * 64]) + 0.1


def test_a_missing_or_unsuitable_run_is_named(led_run):
    with pytest.raises(UserError, match="run=RUN"):
        gymnasium.make("activeimg.gym:activeimg/Patches-v0")
    with pytest.raises(UserError, match="does not choose among patches"):
        gymnasium.make("activeimg.gym:activeimg/Patches-v0", run=led_run)


def test_stable_baselines_trains_on_it(marked_run, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(marked_run.folder.path), "512"])
    script = Path(__file__).parents[2] / "experiments" / "stable_baselines.py"
    results = runpy.run_path(str(script))
    assert results["model"].num_timesteps == 512
    assert -0.1 < results["mean"] <= 1
