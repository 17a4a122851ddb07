import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import QUICK, write_marked_folder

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
