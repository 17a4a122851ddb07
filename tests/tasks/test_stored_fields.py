"""Large fields are read in place, with the same result as whole ones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, small_config, summary
from torch.nn import functional as F

import activeimg
from activeimg.agents.state import Action
from activeimg.tasks.patches import PatchTask
from activeimg.tasks.stored_fields import StoredFields

SHAPE = (2, 96, 120)
LIMITS = {"shift": 0.2, "rotation": 180, "zoom": 0.2, "shear": 0.2, "flips": True, "gain": 0.3}


def both_ways(task, images, seed):
    """The preview and a look, from whole images and in place."""
    rows = np.array([3, 0, 3, 1])
    stored = task.take(images, rows)
    assert isinstance(stored, StoredFields)
    choice = torch.tensor([0, task.sensor.num_actions - 1, seed % task.sensor.num_actions, 7])
    for batch in (torch.from_numpy(images[rows]), stored):
        environment = task.training_environment(batch, None, torch.Generator().manual_seed(seed))
        first = environment.reset()
        yield first.measurement, environment.step(Action(choice, first.terminated)).measurement


@given(
    st.integers(0, 999),
    st.sampled_from([np.uint8, np.uint16, np.float32]),
    st.integers(1, 3),
    st.sets(st.sampled_from(sorted(LIMITS))),
)
def test_a_look_is_the_same_under_every_augmentation(seed, dtype, scales, changes):
    limits = {name: LIMITS[name] for name in changes}
    task = PatchTask(small_config(sensor__scales=scales, augment=limits), summary(SHAPE))
    top = 1 if dtype == np.float32 else np.iinfo(dtype).max
    images = (np.random.default_rng(seed).random((4, *SHAPE)) * top).astype(dtype)
    (_, whole), (_, in_place) = both_ways(task, images, seed)
    # Rounding can choose either pixel for a point half-way between two.
    assert torch.isclose(in_place, whole, atol=1e-4).float().mean() > 0.98


@pytest.mark.parametrize(("limits", "tolerance"), [({}, 1e-6), (LIMITS, 0.02)])
def test_a_preview_is_exact_unless_it_is_warped_and_then_close(limits, tolerance):
    task = PatchTask(small_config(sensor__preview="auto", augment=limits), summary(SHAPE))
    coarse = torch.rand(4, 2, 12, 15, generator=torch.Generator().manual_seed(0))
    images = F.interpolate(coarse, SHAPE[1:], mode="bilinear").numpy()
    (whole, _), (in_place, _) = both_ways(task, images, 0)
    assert (in_place - whole).abs().mean() < tolerance


def test_training_and_scoring_never_copy_a_whole_field(tmp_path, monkeypatch):
    labels = np.arange(60) % 2
    images = np.random.default_rng(0).integers(0, 100, (60, 1, 128, 128), np.uint8)
    images[labels == 1] += 100
    monkeypatch.setattr("activeimg.tasks.looking.as_fields", None)
    overrides = {**QUICK, "training.episodes": 960, "sensor": {"preview": None, "patch": 8}}
    run = activeimg.train("images", data=(images, labels), out=tmp_path, overrides=overrides)
    assert activeimg.evaluate(run)["accuracy"] == 1


def test_training_bins_each_field_once_and_sees_the_same_previews(monkeypatch):
    task = PatchTask(small_config(sensor__preview="auto", augment=LIMITS), summary(SHAPE))
    images = np.random.default_rng(0).integers(0, 255, (4, *SHAPE), np.uint8)
    _, (expected, _) = both_ways(task, images, 0)
    images.flags.writeable = False  # as the cache maps them
    for _ in range(2):
        assert torch.equal(list(both_ways(task, images, 0))[1][0], expected)
        monkeypatch.setattr("activeimg.tasks.stored_fields._view", None)


@pytest.mark.parametrize("side", [(512, 512), (2048, 2048), (300, 9000), (12000, 12000)])
@pytest.mark.parametrize("policy", ["adaptive", "low-res"])
def test_the_cost_of_an_episode_stops_growing_with_the_field(side, policy):
    task = PatchTask(activeimg.load_config("images", policy=policy), summary((3, *side)))
    assert task.reads_in_place
    assert task.sensor.preview_cost + task.looks * task.sensor.look_cost < 9000


def test_detail_of_one_pixel_is_learned_under_the_default_preset(tmp_path):
    labels, stripes = np.arange(80) % 2, 20 * (np.arange(192) % 2)
    images = np.random.default_rng(0).normal(118, 10, (80, 192, 192))
    images += [np.broadcast_to(stripes if x else stripes[:, None], (192, 192)) for x in labels]
    data, overrides = (images.astype(np.uint8), labels), {**QUICK, "training.episodes": 1600}
    run = activeimg.train("images", data=data, out=tmp_path, overrides=overrides)
    assert activeimg.evaluate(run)["accuracy"] == 1


def test_full_keeps_within_its_pixels_in_as_many_steps(marked_folder, tmp_path):
    overrides = {**QUICK, "training.max_pixels": 80 * 20 * 30}
    run = activeimg.train(
        "images", data=marked_folder, out=tmp_path, policy="full", overrides=overrides
    )
    assert run.folder.read_manifest()["batch_size"] == 8
    assert run.folder.metrics.read_text().splitlines()[-1].startswith("10,")
