import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import QUICK, led_config, write_bar_folder, write_marked_folder

import activeimg

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """A private cache, and one thread here and in subprocesses, so that weights match exactly."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTIVEIMG_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("ACTIVEIMG_TEST_DATA", default))
    if not path.is_dir():
        pytest.skip("set ACTIVEIMG_TEST_DATA to a folder with mnist/ and malaria/")
    return path


@pytest.fixture(scope="session")
def marked_folder(tmp_path_factory):
    return write_marked_folder(tmp_path_factory.mktemp("marked"))


@pytest.fixture(scope="session")
def marked_run(marked_folder, tmp_path_factory):
    """A trained run that tests may read but not change."""
    out = tmp_path_factory.mktemp("runs") / "marked"
    overrides = {**QUICK, "training.episodes": 6000}
    return activeimg.train("images", data=marked_folder, out=out, overrides=overrides)


@pytest.fixture(scope="session")
def bar_folder(tmp_path_factory):
    return write_bar_folder(tmp_path_factory.mktemp("bars"))


@pytest.fixture(scope="session")
def led_run(bar_folder, tmp_path_factory):
    """A trained run of simulated LEDs with a learned exit. Tests may read it but not change it."""
    config = led_config(training__episodes=5000, stop__rule="learned", reward__cost=0.02)
    return activeimg.train(config, data=bar_folder, out=tmp_path_factory.mktemp("runs") / "leds")
