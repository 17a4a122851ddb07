"""A finished run: saving it, and loading it without running any stored code."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError

from activeimg.agents.agent import Agent
from activeimg.agents.confidence import Calibration
from activeimg.agents.frozen import FrozenPolicy
from activeimg.agents.stopping import ConfidenceStop, StopRule
from activeimg.agents.weights import load_tensors
from activeimg.data import Preprocessing
from activeimg.errors import UserError
from activeimg.files import write_bytes
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.tasks.base import Task
from activeimg.tasks.choose import new_agent, new_task
from activeimg.tasks.led_probe import Ranges
from activeimg.tasks.readability import Limit, ReadabilityCheck
from activeimg.tasks.summary import DataSummary
from activeimg.tasks.summary_limits import summary_limits

CLASSIFIER_CHOICES = {"args", "size", "mean", "std"}
LARGEST_WEIGHT = 1e12  # a buffer may hold a variance of electrons


@dataclass(frozen=True)
class Run:
    """A trained agent with all that is needed to apply it."""

    folder: RunFolder
    config: Config
    task: Task
    agent: Agent
    stop_rule: StopRule
    stop_guarantee: dict[str, Any] | None = None
    """What is known of the rule: a `statement`, and whether the user's wish is `guaranteed`.

    None for a run of format 1 or 2.
    """
    limits: list[Limit] | None = None
    """What is unreadable, fitted on clean specimens. None before format 4, or without images."""
    probe_ranges: Ranges | None = None
    """Likewise, and only for simulated optics."""

    @cached_property
    def check(self) -> ReadabilityCheck:
        limits = summary_limits(self.task) if self.limits is None else self.limits
        return ReadabilityCheck(self.task, limits)

    @property
    def policy(self) -> str:
        """A frozen run has the settings of the adaptive run that it was made from."""
        return "frozen" if isinstance(self.agent.policy, FrozenPolicy) else self.config.policy

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.summary.classes

    @property
    def preprocessing(self) -> Preprocessing:
        """How to read image files for this agent."""
        if self.task.summary.preprocessing is None:
            raise UserError(
                f"The run in {self.folder.path} was fitted on values outside 0 to 1, so files "
                "cannot be read the same way. Pass `predict` an array prepared as in training, or "
                "fit without your own normalisation: the agent has its own."
            )
        return self.task.summary.preprocessing

    def task_without_noise(self) -> Task:
        return new_task(self.task.config.changed(camera={"noise": False}), self.task.summary)

    def identity(self) -> dict[str, Any]:
        """What tells this run from any other, wherever its folder is."""
        weights = hashlib.sha256(self.folder.weights.read_bytes()).hexdigest()
        calibration = self.agent.calibration
        return {
            "weights_sha256": weights,
            "stop": [self.stop_rule.confidence, self.stop_rule.cost],
            "classes": self.classes,
            **({} if calibration is None else {"calibration": calibration.as_numbers()}),
        }

    def save(self) -> None:
        """Write the weights to a claimed folder, and mark it finished."""
        weights = {
            name: x.cpu().clone(memory_format=torch.contiguous_format)  # tied ones come apart
            for name, x in self.agent.state_dict().items()
        }
        classifier = self.task.config.classifier
        write_bytes(self.folder.weights, content := safetensors.torch.save(weights))
        calibration, policy = self.agent.calibration, self.agent.policy
        frozen = isinstance(policy, FrozenPolicy) and [policy.sequence.tolist(), policy.num_actions]
        self.folder.finish(
            {
                "activeimg_version": version("activeimg"),
                "weights_sha256": hashlib.sha256(content).hexdigest(),
                "data": self.task.summary.model_dump(mode="json"),
                "sensor": self.task.config.sensor.model_dump(mode="json"),
                "light": self.task.config.light.model_dump(mode="json"),
                "classifier": classifier.model_dump(mode="json", include=CLASSIFIER_CHOICES),
                "frozen": frozen or None,
                "stop_confidence": self.stop_rule.confidence,
                "stop_cost": self.stop_rule.cost,
                "stop_guarantee": self.stop_guarantee,
                "calibration": calibration and calibration.as_numbers(),
                "limits": self.limits
                and [x.model_dump(exclude_defaults=True) for x in self.limits],
                "probe_ranges": self.probe_ranges,
            }
        )


def load_run(path: str | Path | Run, *, allow_import: bool = False) -> Run:
    """Open a run folder on the CPU.

    Args:
        allow_import: Import, and so run, any classes of a user's own that the run names.
    """
    if isinstance(path, Run):
        return path
    folder = RunFolder(path)
    manifest = folder.read_manifest()
    if not manifest.get("finished"):
        raise UserError(
            f"Training in {path} has not finished. Repeat its `activeimg train` with --resume."
        )
    facts = _Facts.read(folder, manifest)
    config = folder.with_choices(folder.read_config())
    if not allow_import:
        _refuse_own_code(folder, config)
    # The first weights of its classifier are neither downloaded nor read: the run has its own.
    untrained = config.changed(classifier={"weights": None})
    task = new_task(untrained, facts.data)
    with torch.random.fork_rng(devices=[]):
        agent = new_agent(task, config.learner)
    if facts.frozen is not None:
        agent.policy = FrozenPolicy(torch.tensor(facts.frozen[0]), facts.frozen[1])
    _load_weights(agent, folder, facts.weights_sha256)
    if facts.calibration is not None:
        agent.calibration = Calibration(**facts.calibration)
    if agent.exit_policy is not None and facts.stop_cost is not None:
        stop_rule: StopRule = agent.exit_policy.rules[facts.stop_cost]
    else:
        stop_rule = ConfidenceStop(1.0 if facts.stop_confidence is None else facts.stop_confidence)
    fitted = facts.stop_guarantee, facts.limits, facts.probe_ranges
    return Run(folder, config, task, agent.eval(), stop_rule, *fitted)


class _Facts(BaseModel, allow_inf_nan=False):
    """What `run.json` holds for a finished run. Earlier formats lack those that have a default."""

    data: DataSummary
    stop_confidence: float | None
    stop_cost: float | None = None
    stop_guarantee: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    weights_sha256: str | None = None
    limits: list[Limit] | None = None
    probe_ranges: Ranges | None = None
    frozen: tuple[list[Any], int | None] | None = None
    """The arguments of a `FrozenPolicy`."""

    @classmethod
    def read(cls, folder: RunFolder, manifest: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(manifest)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(
                f"{folder.manifest} is damaged at '{key}'. Restore it from a copy."
            ) from None


def _load_weights(agent: Agent, folder: RunFolder, sha256: str | None) -> None:
    """Before format 4 there is no checksum, and damage shows only as numbers that cannot be."""
    damaged = UserError(
        f"{folder.weights} is damaged or does not match {folder.config.name}. "
        "Restore both from a copy."
    )
    content = folder.weights.read_bytes()  # not mapped, so that Windows can replace the file later
    if sha256 not in (None, hashlib.sha256(content).hexdigest()):
        raise damaged
    try:
        load_tensors(agent, safetensors.torch.load(content))
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise damaged from error
    tensors = (x for x in agent.state_dict().values() if x.is_floating_point())
    if not sha256 and not all((x.abs() < LARGEST_WEIGHT).all() for x in tensors):
        raise damaged


def _refuse_own_code(folder: RunFolder, config: Config) -> None:
    model = config.classifier.model if config.classifier.is_own else None
    if named := [x for x in (model, config.custom.sensor, config.custom.reward) if x is not None]:
        raise UserError(
            f"The run in {folder.path} uses {' and '.join(map(repr, named))}, and importing that "
            "runs its code. If you trust it, pass --allow-import, or in Python use "
            "load_run(RUN, allow_import=True)."
        )
