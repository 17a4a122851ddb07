"""The control `frozen`: a trained agent that replays its best single sequence."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from activeimg.agents.agent import Agent, predicting
from activeimg.agents.frozen import FrozenPolicy
from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import evaluation_batch_size
from activeimg.files import locked
from activeimg.learners.a2c import ActorCritic
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.learners.saving import finish_run
from activeimg.optics.levels import quantise
from activeimg.runs.folder import RunFolder
from activeimg.runs.run import load_run
from activeimg.tasks.base import Task

SPECIMENS = 1000
VALUES = 2**26  # that the specimens may hold in all
FEWEST_TRIALS, MOST_TRIALS = 24, 160
TRAINING_SHARE = 0.25  # of the training's episodes, which the search may play


def freeze(adaptive: Path, out: Path) -> None:
    """Write the frozen run of a trained one, unless `out` already holds it."""
    run, folder = load_run(adaptive, allow_import=True), RunFolder(out)
    source = {"frozen_from": run.identity()}
    if folder.is_finished and folder.has_noted(source):
        return
    data = SpecimenDataModule(run.config)
    learner = ActorCritic(run.config.changed(classifier={"weights": None}), data.task.summary)
    learner.agent, run.agent.calibration = run.agent, None
    count = min(SPECIMENS, max(VALUES // run.task.values_per_specimen, 1))
    rows = np.sort(np.random.default_rng(0).permutation(data.splits["val"])[:count])
    trials = int(TRAINING_SHARE * run.config.training.episodes / len(rows))
    search = _Search(run.agent, run.task, data.specimens.images, data.specimens.labels, rows)
    run.agent.policy = search.best_policy(min(max(trials, FEWEST_TRIALS), MOST_TRIALS))
    with locked(out):
        folder.check_free(overwrite=True)
        new = folder.begin(learner.config)
        data.split_record().write(new.split)
        new.note(source)
        finish_run(new, learner, data)
        folder.complete(new)


class _Search:
    """Tries sequences on the same validation specimens, under the same noise."""

    def __init__(
        self, agent: Agent, task: Task, images: np.ndarray, labels: np.ndarray, rows: np.ndarray
    ) -> None:
        self.agent, self.task, self.noise = agent, task, torch.Generator()
        size = evaluation_batch_size(task, stored=True)
        self.environments: list[SensorEnvironment] = [
            task.environment(task.take(images, rows[x : x + size]), generator=self.noise)
            for x in range(0, len(rows), size)
        ]
        self.num_actions = self.environments[0].sensor.num_actions
        self.labels = torch.from_numpy(labels[rows])
        self.losses: dict[bytes, float] = {}

    def best_policy(self, trials: int) -> FrozenPolicy:
        """Start from the best of the agent's own sequences, then better one step at a time."""
        played, _, repeats = self._play()
        starts = [self._typical(played, repeats), *_commonest(played, trials // 4)]
        best = min(starts, key=self._loss)
        looks = len(best)
        for step in range(min(looks, trials)):
            # An action that is popular at any step may suit this one.
            count = max((trials - len(starts)) // (2 * looks), 1)
            actions = [
                *_commonest(played[:, step], count),
                *_commonest(played.flatten(0, 1), count),
            ]
            best = min([best, *_with_each(best, step, actions, repeats)], key=self._loss)
        return FrozenPolicy(best, self.num_actions)

    def _typical(self, played: Tensor, repeats: bool) -> Tensor:
        """Each step's mean pattern, or its commonest action that is still free."""
        if self.num_actions is None:
            return quantise(played.mean(0), self.task.config.leds.levels)
        sequence: list[int] = []
        for actions in played.T:
            counts = actions.bincount(minlength=self.num_actions)
            counts[[] if repeats else sequence] = -1
            sequence.append(int(counts.argmax()))
        return torch.tensor(sequence)

    def _loss(self, sequence: Tensor) -> float:
        """The Brier score, which is steadier than accuracy and forgives a confident mistake."""
        if (key := sequence.numpy().tobytes()) not in self.losses:
            self.agent.policy = FrozenPolicy(sequence, self.num_actions)
            beliefs = self._play()[1]  # (K, N, classes)
            truth = torch.eye(beliefs.shape[2])[self.labels]
            errors = (beliefs - truth).square().sum(2)
            # The run may stop early, so the answers on the way count too. Classes count equally.
            errors = errors[-1] + errors.mean(0)
            self.losses[key] = float((errors / self.labels.bincount()[self.labels]).sum())
        return self.losses[key]

    def _play(self) -> tuple[Tensor, Tensor, bool]:
        """(N, looks, ...) actions, the beliefs after each, and whether actions may repeat."""
        self.noise.manual_seed(0)
        actions, beliefs = [], []
        for environment in self.environments:
            with predicting(self.agent):
                trajectory, responses = rollout(self.agent, environment, generator=self.noise)
            assert responses.class_logits is not None
            actions.append(trajectory.actions.transpose(0, 1))
            beliefs.append(responses.class_logits[1:].softmax(2))
        return torch.cat(actions), torch.cat(beliefs, 1), trajectory.masks is None


def _commonest(rows: Tensor, count: int) -> Tensor:
    distinct, counts = rows.unique(dim=0, return_counts=True)
    # Shuffled, so that where every row differs they are a fair sample.
    order = torch.randperm(len(counts), generator=torch.Generator().manual_seed(0))
    return distinct[order[counts[order].argsort(descending=True, stable=True)[:count]]]


def _with_each(
    sequence: Tensor, step: int, actions: list[Tensor], repeats: bool
) -> Iterator[Tensor]:
    """The sequence with each action at a step. One that it already holds trades places."""
    for action in actions:
        changed = sequence.clone()
        if not repeats:
            changed[sequence == action] = sequence[step]
        changed[step] = action
        yield changed
