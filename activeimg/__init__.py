"""Learn what a microscope should measure next.

Names are imported on first use, so that nobody waits for a library that they do not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from activeimg.errors import DeviceError as DeviceError
    from activeimg.errors import LightMayBeOnError as LightMayBeOnError
    from activeimg.errors import UserError as UserError
    from activeimg.hardware.sites import Site as Site
    from activeimg.learners.a2c import ActorCritic as ActorCritic
    from activeimg.learners.choose import new_learner as new_learner
    from activeimg.learners.datamodule import SpecimenDataModule as SpecimenDataModule
    from activeimg.learners.gymnasium_q import GymnasiumQ as GymnasiumQ
    from activeimg.learners.logged_data import offline_data as offline_data
    from activeimg.learners.saving import save_run as save_run
    from activeimg.runs.resolve import load_config as load_config
    from activeimg.runs.run import load_run as load_run
    from activeimg.tasks.summary import DataSummary as DataSummary
    from activeimg.workflows.acquire import acquire as acquire
    from activeimg.workflows.calibrate import calibrate as calibrate
    from activeimg.workflows.check import check as check
    from activeimg.workflows.collect import collect as collect
    from activeimg.workflows.compare import compare as compare
    from activeimg.workflows.demo import demo as demo
    from activeimg.workflows.estimate import estimate as estimate
    from activeimg.workflows.evaluate import evaluate as evaluate
    from activeimg.workflows.export import export as export
    from activeimg.workflows.inspect import inspect as inspect
    from activeimg.workflows.predict import predict as predict
    from activeimg.workflows.replay import replay as replay
    from activeimg.workflows.report import report as report
    from activeimg.workflows.train import train as train

_COMMANDS = (
    *("compare", "demo", "evaluate", "inspect", "predict", "report", "train"),
    *("acquire", "calibrate", "check", "collect", "estimate", "export", "replay"),
)
_MODULES = {
    "ActorCritic": "learners.a2c",
    "DataSummary": "tasks.summary",
    "DeviceError": "errors",
    "GymnasiumQ": "learners.gymnasium_q",
    "LightMayBeOnError": "errors",
    "Site": "hardware.sites",
    "SpecimenDataModule": "learners.datamodule",
    "UserError": "errors",
    "load_config": "runs.resolve",
    "load_run": "runs.run",
    "new_learner": "learners.choose",
    "offline_data": "learners.logged_data",
    "save_run": "learners.saving",
    **{command: f"workflows.{command}" for command in _COMMANDS},
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'activeimg' has no attribute '{name}'")
    return getattr(import_module(f"activeimg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
