"""Exports of runs with a user's own parts, and of runs that are then replaced."""

import pytest
import torch
from exporting.lively_runs import patch_run
from exporting.numpy_instruments import answers, documented_agent
from own_parts.networks import NETWORKS
from own_parts.test_sensors_and_rewards import SENSOR
from support import random_images, small_config, summary

import activeimg
from activeimg.learners.a2c import ActorCritic
from activeimg.learners.saving import save_run


class LineCamera:
    def __init__(self, image):
        self.image = image

    def acquire(self, action):
        return self.image[:, [action["index"]]]


@pytest.mark.parametrize("policy", ["adaptive", "fixed"])
def test_a_custom_sensor_keeps_its_actions_and_calibration(policy, tmp_path, unconverted):
    learner = ActorCritic(small_config(policy=policy, custom__sensor=SENSOR), summary())
    images = random_images(20)
    run = save_run(tmp_path, learner, [(images, (torch.arange(20) > 2).long())])
    activeimg.export(run)
    agent = documented_agent(tmp_path / "export")

    for image, expected in zip(images.numpy(), activeimg.predict(run, images.numpy()), strict=True):
        label, confidence, actions = agent.classify(LineCamera(image))
        assert (label, [x["name"] for x in actions]) == (expected["label"], expected["actions"])
        assert confidence == pytest.approx(expected["confidence"], abs=1e-3)
    assert agent.about["stop_guarantee"] == run.stop_guarantee
    assert (tmp_path / "export" / "sequence.csv").exists() == (policy == "fixed")


def canvas_run(path):
    own = {"model": f"{NETWORKS}:Small", "size": 16}
    config = small_config(classifier=own, sensor__scales=2, sensor__preview=3)
    learner = ActorCritic(config, summary())
    learner.agent.classifier.reader.statistics.uniform_(0.01, 1)  # they differ from step to step
    return save_run(path, learner, [(random_images(12), torch.arange(12) % 3)])


def test_a_canvas_and_its_network_decide_as_in_predict(tmp_path, unconverted):
    run, images = canvas_run(tmp_path), random_images(12)
    activeimg.export(run)

    assert answers(documented_agent(tmp_path / "export"), images.numpy()) == [
        {**x, "confidence": pytest.approx(x["confidence"], abs=1e-4)}
        for x in activeimg.predict(run, images.numpy())
    ]


def test_replacing_a_run_removes_its_export_and_figures_but_nothing_else(
    tmp_path, marked_run, unconverted
):
    run, _ = patch_run(tmp_path, policy="fixed")
    activeimg.export(run)
    (tmp_path / "export" / "sequence.csv").write_bytes(b"edited")
    (tmp_path / "figures").mkdir()
    for name in ("accuracy.png", "episodes.gif", "mine.png"):
        (tmp_path / "figures" / name).touch()

    run.folder.take_over(marked_run.folder)

    assert {file.name for file in tmp_path.glob("*/*")} == {"sequence.csv", "mine.png"}
