"""Properties of the run folder."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import random_images, small_config, summary

import activeimg
from activeimg.evaluation.outcomes import play

NAMES = st.lists(st.text(min_size=1, max_size=8), min_size=2, max_size=5, unique=True)


@settings(max_examples=15)
@given(
    classes=NAMES,
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(8, 20), st.integers(8, 20)),
    learner=st.sampled_from(["a2c", "dqn", "offline"]),
    preview=st.sampled_from([None, 3]),
    rule=st.sampled_from(["confidence", "learned"]),
    seed=st.integers(0, 2**63 - 1),
)
def test_any_agent_is_the_same_after_saving_and_moving(
    classes, shape, learner, preview, rule, seed
):
    config = small_config(learner=learner, sensor__preview=preview, stop__rule=rule, seed=seed)
    model = activeimg.new_learner(config, summary(shape, tuple(classes)))
    generator = torch.Generator().manual_seed(seed)
    for weight in model.agent.parameters():
        weight.data.normal_(0, 0.3, generator=generator)
    images = random_images(5, shape).numpy()
    with tempfile.TemporaryDirectory() as folder:
        activeimg.save_run(Path(folder, "here"), model)
        run = activeimg.load_run(Path(folder, "here").rename(Path(folder, "thère")))
    before, after = (play(x.agent, x.task, images) for x in (model, run))
    assert run.classes == tuple(classes)
    assert (run.config.learner, run.config.seed) == (learner, seed)
    assert np.array_equal(after.actions, before.actions)
    assert np.array_equal(after.probabilities, before.probabilities)
