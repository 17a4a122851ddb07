"""The worked example of a user's own sensor and reward, and the checks of both."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import QUICK, random_images, small_config, summary

import activeimg
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import play
from activeimg.sensors.own import checked_sensor
from activeimg.tasks.choose import new_task
from activeimg.tasks.own_code import import_named
from activeimg.tasks.own_settings import place_own_files

EXAMPLE = Path(__file__).parents[2] / "experiments" / "own_parts.py"
SENSOR, REWARD = f"{EXAMPLE}:LineScanner", f"{EXAMPLE}:ShortTravel"
LineScanner = import_named(SENSOR)


def test_the_example_learns_and_its_reward_shortens_the_travel(marked_folder, tmp_path):
    custom = {"sensor": SENSOR, "reward": REWARD, "reward_args": {"price": 0.2}}
    settings = {**QUICK, "budget": 3, "training.episodes": 2400, "custom": custom}
    run = activeimg.train("images", data=marked_folder, out=tmp_path, overrides=settings)

    scores, found = activeimg.evaluate(run), activeimg.predict(run, marked_folder, early_stop=False)

    assert scores["accuracy"] > 0.8
    assert scores["pixel_fraction_by_step"] == pytest.approx([0.05, 0.1, 0.15])
    rows = [[int(name.removeprefix("row")) for name in x["actions"]] for x in found]
    assert np.abs(np.diff(rows)).mean() < 2  # of 20 rows
    with pytest.raises(activeimg.UserError, match=r"LineScanner.*ShortTravel.*--allow-import"):
        activeimg.load_run(tmp_path)


def test_the_users_reward_is_what_an_environment_pays():
    custom = {"sensor": SENSOR, "reward": REWARD, "reward_args": {"price": 10}}
    task = new_task(small_config(policy="random", custom=custom), summary())
    environment = task.environment(random_images(4), torch.arange(4) % 3)
    episodes = rollout(task.new_agent(), environment)

    travel = episodes.trajectory.actions.diff(dim=0).abs()
    assert torch.allclose(environment.rewards(episodes)[1:], -10.0 * travel, atol=1)


class Previewing(LineScanner):
    preview_cost, repeats = 36, True

    def preview(self, images):
        return images[..., ::2, ::2]


@pytest.mark.parametrize(
    ("policy", "samples"),
    [("adaptive", [36, 48, 60]), ("random", [36, 48, 60]), ("low-res", [56]), ("full", [144])],
)
def test_every_baseline_pays_for_what_it_reads(policy, samples):
    config = small_config(policy=policy, custom__sensor=f"{__file__}:Previewing")
    task = new_task(config, summary())
    assert play(task.new_agent(), task, random_images(2).numpy()).samples[0].tolist() == samples


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"num_actions": None}, "whole `num_actions`"),
        ({"cost": lambda action: 12}, r"\(batch,\) tensor"),
        ({"measure": lambda x, *_: x.numpy()}, "not ndarray"),
        ({"measure": lambda x, *_: x[0]}, r"it gave torch.float32 of shape \(1, 12, 12\)"),
        ({"measure": lambda x, *_: x / 0}, "finite"),
        ({"measure": lambda x, *_: x.mul_(2)}, "unchanged"),
        ({"measure": lambda x, *_: x + torch.randn_like(x)}, "from `generator`"),
        ({"measure": lambda x, *_: x - x.mean()}, "others in its batch"),
        ({"preview": lambda x: x}, "preview_cost"),
        ({"action_names": lambda: ["a row"] * 12}, "without spaces"),
    ],
)
def test_a_faulty_sensor_is_refused(fault, message):
    sensor = LineScanner((1, 12, 12))
    vars(sensor).update(fault)
    with pytest.raises(activeimg.UserError, match=message):
        checked_sensor(lambda: sensor, (1, 12, 12))


def test_a_sensor_that_differs_each_time_it_is_built_is_refused():
    noises = iter([0.1, 0.2])
    with pytest.raises(activeimg.UserError, match="each time that it is built"):
        checked_sensor(lambda: LineScanner((1, 12, 12), next(noises)), (1, 12, 12))


def per_specimen():
    return lambda episodes, labels: labels.float()


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        ({"sensor": SENSOR, "sensor_args": {"gain": 2}}, "gain.*custom.sensor_args"),
        ({"sensor": "absent.py:Scanner"}, "a file that exists"),
        ({"reward": REWARD}, "price.*custom.reward_args"),
        ({"reward": f"{__file__}:per_specimen"}, r"\(looks, batch\), here \(4, 2\), not \(2,\)"),
        ({"reward_args": {"price": 1}}, "needs custom.reward"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(custom, message, marked_folder, tmp_path):
    with pytest.raises(activeimg.UserError, match=message):
        activeimg.train("images", data=marked_folder, out=tmp_path, overrides={"custom": custom})
    assert not list(tmp_path.iterdir())


def test_files_start_from_a_folder_and_names_stay(tmp_path):
    settings = {
        "classifier": {"model": "lab.nets:Net", "weights": "a.pt"},
        "custom": {"sensor": "b.py:S"},
    }
    place_own_files(settings, tmp_path)
    assert settings["classifier"] == {"model": "lab.nets:Net", "weights": str(tmp_path / "a.pt")}
    assert settings["custom"] == {"sensor": f"{tmp_path / 'b.py'}:S"}
