import json
import shutil

import lightning
import numpy as np
import pytest
import tifffile
import torch
from support import BAR_CLASSES, QUICK, QUICK_FLAGS, bar_images, led_config

import activeimg
from activeimg.cli.main import main
from activeimg.learners.a2c import ActorCritic

TELLING_LED = 2


def write_stacks(root, count=120, seed=0):
    """Six frames over a camera offset. Only one dim frame shows the class, and LED 0 is bright."""
    random = np.random.default_rng(seed)
    for number, (image, label) in enumerate(zip(*bar_images(count, seed), strict=True)):
        stack = random.uniform(0, 150, (6, 12, 16))
        stack[0] += 2000
        stack[TELLING_LED] = image[0] * 2.0
        (root / BAR_CLASSES[label]).mkdir(parents=True, exist_ok=True)
        file = root / BAR_CLASSES[label] / f"{number}.tif"
        tifffile.imwrite(file, (stack + 100).astype(np.uint16), photometric="minisblack")
    return root


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    return write_stacks(tmp_path_factory.mktemp("stacks"))


@pytest.mark.parametrize(
    ("actions", "policy", "seed"),
    [("weights", "fixed", 0), ("weights", "adaptive", 1), ("codebook", "adaptive", 0)],
)
def test_the_one_led_that_shows_the_class_is_found(stacks, tmp_path, actions, policy, seed):
    light = {"light.actions": actions, "light.dose": 20, "data.stacks.dark_offset": 100}
    overrides = {**QUICK, **light, "training.episodes": 6000}
    run = activeimg.train(
        "led-stacks",
        data=stacks,
        out=tmp_path / "run",
        budget=2,
        policy=policy,
        seed=seed,
        overrides=overrides,
    )
    new = write_stacks(tmp_path / "new", count=40, seed=1)
    score = activeimg.evaluate(run, data=new)
    moved = shutil.move(run.folder.path, tmp_path / "moved")
    answers = activeimg.predict(moved, new, early_stop=False)

    assert score["accuracy"] > 0.9
    assert (score["optics"], score["dose_by_step"]) == ("synthesised", [20, 40])
    assert np.mean([answer["label"] in answer["file"] for answer in answers]) > 0.9
    assert {answer["actions"][0] for answer in answers} == {
        "led2" if actions == "codebook" else "2:15"
    }


def test_compare_gives_every_policy_the_same_dose_except_full(bar_folder, tmp_path):
    config = led_config(training__episodes=96, stop__rule="learned")
    result = activeimg.compare(config, data=bar_folder, out=tmp_path)
    scores, page = result["policies"], (tmp_path / "report.html").read_text(encoding="utf-8")

    full = scores.pop("full")
    assert set(scores) == {
        "adaptive",
        "frozen",
        "greedy",
        "fixed",
        "random",
        "centre",
        "bright-field",
        "dark-field",
        "dpc",
        "ring",
    }
    assert all(score["dose_by_step"] == [20, 40, 60] for score in scores.values())
    assert (full["dose_by_step"], full["early_stop"]["mean_acquisitions"]) == ([180], 9)
    assert "no evidence about real" in page
    assert activeimg.report(tmp_path / "full").exists()
    (answer,) = activeimg.predict(tmp_path / "full", bar_folder / "down" / "001.png")
    assert (answer["acquisitions"], answer["actions"]) == (9, ["full"])


def test_without_positions_compare_leaves_out_the_patterns_that_need_them(stacks, tmp_path, capsys):
    command = ["compare", "led-stacks", "--data", str(stacks), "--out", str(tmp_path), *QUICK_FLAGS]
    assert main([*command, "--policies", "adaptive,dpc"]) == 2
    assert "positions" in capsys.readouterr().err
    assert not (tmp_path / "adaptive").exists()
    assert main([*command, "--training.episodes=32", "--json"]) == 0
    assert not {"dpc", "ring"} & set(json.loads(capsys.readouterr().out)["policies"])
    (answer,) = activeimg.predict(tmp_path / "centre", stacks / "down" / "1.tif")
    assert answer["actions"][0] == "0:15"


def test_the_ring_is_the_best_on_validation_and_is_remembered(bar_folder, tmp_path, monkeypatch):
    # On the axis a weak phase object is nearly invisible, and outside the pupil it scatters.
    monkeypatch.setattr("activeimg.learners.classical.TRIAL_SHARE", 1)
    config = led_config(
        policy="ring", specimen__phase_rad=0.5, light__dose=30, training__episodes=640
    )
    run = activeimg.train(config, data=bar_folder, out=tmp_path)
    assert run.config.light.ring[0] > 0
    monkeypatch.setattr("activeimg.learners.classical.trial_loss", None)
    again = activeimg.train(config, data=bar_folder, out=tmp_path, resume=True)
    assert again.config.light.ring == run.config.light.ring


def test_an_interrupted_simulated_run_ends_as_an_unbroken_one(bar_folder, tmp_path, monkeypatch):
    randomised = {"augment__rotation": 10, "augment__defocus_um": 3, "augment__led_brightness": 0.2}
    config = led_config(**randomised, training__episodes=640, training__checkpoint_seconds=0)
    whole = activeimg.train(config, data=bar_folder, out=tmp_path / "whole")
    update = ActorCritic.update

    def fail_late(self, *arguments):
        if self.batches_seen == 11:
            raise RuntimeError("power cut")
        return update(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="power cut"):
        patch.setattr(ActorCritic, "update", fail_late)
        activeimg.train(config, data=bar_folder, out=tmp_path / "broken")
    resumed = activeimg.train(config, data=bar_folder, out=tmp_path / "broken", resume=True)
    assert resumed.folder.weights.read_bytes() == whole.folder.weights.read_bytes()


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_users_own_loader_trains_behind_simulated_optics(tmp_path, precision):
    images, labels = map(torch.from_numpy, bar_images(64))
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, labels), 32)
    summary = activeimg.DataSummary.from_loader(loader, BAR_CLASSES)
    model = activeimg.ActorCritic(led_config(stop__rule="learned", light__dose=300), summary)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=50, accelerator="cpu", precision=precision, **options).fit(
        model, loader
    )
    answers = activeimg.predict(
        activeimg.save_run(tmp_path, model, loader), images, early_stop=False
    )
    assert (
        np.mean([BAR_CLASSES[y] == x["label"] for x, y in zip(answers, labels, strict=True)]) > 0.85
    )


@pytest.mark.parametrize("changes", [{}, {"light__actions": "codebook"}, {"policy": "full"}])
def test_an_update_reads_nothing_back_from_its_device(changes):
    images, labels = map(torch.from_numpy, bar_images(8))
    summary = activeimg.DataSummary.from_loader([(images, labels)], BAR_CLASSES)
    varied = {"augment__defocus_um": 2, "augment__gain": 0.1, "specimen__model": "stain"}
    config = led_config(stop__rule="learned", reward__cost=0.01, **varied, **changes)
    learner = activeimg.ActorCritic(config, summary).to("meta")
    loss, _ = learner.update(images.to("meta"), labels.to("meta"), None)
    loss.backward()
    assert learner.agent.classifier.head.weight.grad.is_meta


def test_evaluate_prints_exposures_and_dose(led_run, capsys):
    assert main(["evaluate", str(led_run.folder.path)]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Exposures", "Dose", "simulated"))
