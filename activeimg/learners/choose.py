"""The learner and the data module that a configuration names."""

from activeimg.learners.a2c import ActorCritic
from activeimg.learners.a3c import AsyncActorCritic
from activeimg.learners.alphazero import AlphaZero
from activeimg.learners.base import Learner
from activeimg.learners.datamodule import SpecimenDataModule, TrainingData
from activeimg.learners.dqn import DeepQ
from activeimg.learners.logged_data import offline_data
from activeimg.learners.navigating import EndoscopeQ
from activeimg.learners.offline import OfflineQ
from activeimg.learners.ppo import ProximalPolicy
from activeimg.runs.config import Config
from activeimg.tasks.summary import DataSummary

LEARNERS = ActorCritic, ProximalPolicy, AsyncActorCritic, DeepQ, AlphaZero, OfflineQ


def new_learner(config: Config, data: DataSummary) -> Learner:
    """The LightningModule for `config.learner`."""
    if config.sensor.kind == "endoscope":
        return EndoscopeQ(config, data)
    return next(kind for kind in LEARNERS if kind.name == config.learner)(config, data)


def new_data(config: Config) -> TrainingData:
    return offline_data(config) if config.learner == "offline" else SpecimenDataModule(config)
