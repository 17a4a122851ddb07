"""From the settings of a guarantee to a run that keeps it."""

import logging

import numpy as np
import pytest
import torch
from support import MARK_CLASSES, QUICK, lively_agent, random_images, small_config, summary

import activeimg
from activeimg.agents.confidence import Calibration
from activeimg.evaluation.outcomes import play
from activeimg.learners.a2c import ActorCritic
from activeimg.learners.choose import new_learner
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.learners.saving import check_stop_settings, finish_run, save_run
from activeimg.runs.folder import RunFolder

SENSITIVE = {"stop.sensitivity": 0.9, "stop.sensitivity_class": "red"}


def data_module(folder, settings):
    config = activeimg.load_config("images", data=folder, overrides={**QUICK, **settings})
    return SpecimenDataModule(config)


def labelled(count, seed):
    return [(random_images(count, seed=seed), torch.arange(count) % 3)]


def test_calibration_changes_confidences_but_no_action_or_learned_exit():
    task, agent = lively_agent(stop__rule="learned")
    images = random_images(200).numpy()
    before = play(agent, task, images)
    agent.calibration = Calibration([0.3, 2, 0.7], [[2, 0, -2], [0, -3, 0], [1, 0, 1]], [1, 1, 1])
    after = play(agent, task, images)

    assert (after.answers == after.probabilities.argmax(2)).all()
    assert (after.actions == before.actions).all()
    np.testing.assert_allclose(after.exit_logits, before.exit_logits, atol=1e-4)
    assert np.abs(after.confidences - before.confidences).mean() > 0.05


def test_a_guarantee_fits_nothing_on_the_images_that_test_it(tmp_path):
    learner = ActorCritic(small_config(stop__guarantee=0.95, stop__tolerance=0.1), summary())
    first, second = (
        save_run(tmp_path / str(seed), learner, labelled(40, seed), validation=labelled(30, 0))
        for seed in (1, 2)
    )
    alone = save_run(tmp_path / "alone", learner, labelled(40, 1))

    assert first.agent.calibration.as_numbers() == second.agent.calibration.as_numbers()
    assert (alone.agent.calibration, learner.agent.calibration) == (None, None)
    assert (first.stop_guarantee["guaranteed"], first.stop_guarantee["units"]) == (True, 40)


@pytest.mark.parametrize("calibrate", [True, False])
def test_an_estimate_can_calibrate_on_the_one_loader(calibrate, tmp_path):
    learner = ActorCritic(small_config(stop__calibrate=calibrate), summary())
    run = save_run(tmp_path, learner, iter(labelled(30, 0)))
    assert (run.agent.calibration is not None, run.stop_guarantee["units"]) == (calibrate, 30)


def test_too_few_patients_are_reported_before_and_after_training(marked_folder, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    settings = {"stop.guarantee": 0.95, "stop.tolerance": 0.01, "data.group_pattern": r"(\d+)\.png"}
    data = data_module(marked_folder, settings)
    check_stop_settings(data.config, data)
    assert "needs 299 calibration patients and there are 6" in caplog.text
    assert "at best a tolerance of 39.4%" in caplog.text

    folder = RunFolder(tmp_path)
    folder.create(data.config)
    finish_run(folder, ActorCritic(data.config, data.summary), data)
    run = activeimg.load_run(tmp_path)

    assert run.stop_guarantee["statement"] in caplog.text
    assert (run.stop_guarantee["guaranteed"], run.stop_guarantee["bound"]) == (False, 0.394)
    assert run.stop_rule.confidence >= 0.99


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**SENSITIVE, "stop.sensitivity_class": 7}, f"'7'.*{', '.join(MARK_CLASSES)}"),
        ({**SENSITIVE, "stop.unit": "patient"}, "patients are not known"),
        ({"stop.sensitivity": 0.9}, "together"),
        ({"stop.guarantee": 95}, "less than 1"),
    ],
)
def test_mistakes_are_refused(settings, message, marked_folder):
    with pytest.raises(activeimg.UserError, match=message):
        data = data_module(marked_folder, settings)
        check_stop_settings(data.config, data)


@pytest.mark.parametrize(("guarantee", "threshold"), [(None, 0.99), (0.95, 1)])
def test_a_run_without_held_out_data_promises_nothing(guarantee, threshold, tmp_path):
    learner, folder = (
        ActorCritic(small_config(stop__guarantee=guarantee), summary()),
        RunFolder(tmp_path),
    )
    folder.create(learner.config)
    finish_run(folder, learner, None)
    run = activeimg.load_run(tmp_path)
    assert (run.stop_rule.confidence, run.stop_guarantee["guaranteed"]) == (threshold, False)


def test_an_agent_without_a_classifier_gives_a_run_that_loads(tmp_path):
    config = activeimg.load_config("endoscope")
    folder = RunFolder(tmp_path)
    folder.create(config)
    finish_run(folder, new_learner(config, summary((3, 64, 64))), None)
    run = activeimg.load_run(tmp_path)
    assert (run.agent.classifier, run.stop_guarantee["guaranteed"]) == (None, False)
