"""This process's place among those that train one run, as its launcher states it."""

import os

from activeimg.runs.config import Config


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def with_launched_devices(config: Config) -> Config:
    """Under torchrun, its processes are the run's devices."""
    if not under_torchrun():
        return config
    return config.changed(training={"devices": int(os.environ["WORLD_SIZE"])})


def is_writer(config: Config) -> bool:
    """Whether this is the one process that writes the run folder."""
    rank = os.environ.get("RANK" if under_torchrun() else "LOCAL_RANK", "0")
    return config.training.devices == 1 or rank == "0"
