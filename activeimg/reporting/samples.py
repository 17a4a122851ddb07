"""The sample episodes of a report."""

from typing import cast

import numpy as np
import torch
from matplotlib.figure import Figure

from activeimg.agents.agent import predicting
from activeimg.episodes.loop import rollout
from activeimg.evaluation.held_out import Evaluation
from activeimg.evaluation.outcomes import PREVIEW, Outcomes
from activeimg.evaluation.scores import Scored
from activeimg.reporting import figures, led_figures
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

MAX_EXPOSURES_SHOWN = 8


def sample_figure(evaluation: Evaluation) -> Figure:
    task = evaluation.run.task
    if isinstance(task, LedTask):
        return _led_figure(evaluation, task, _choose(evaluation.scored, 8, mistakes=2))
    return _patch_figure(evaluation, cast(PatchTask, task), _choose(evaluation.scored, 12, 3))


def _choose(scored: Scored, count: int, mistakes: int) -> np.ndarray:
    """Right answers from each class in turn, then a few mistakes, with early stopping."""
    correct = scored.correct(early=True)
    order = np.random.default_rng(0).permutation(len(correct))
    wrong, right = order[~correct[order]][:mistakes], order[correct[order]]
    turn = np.zeros(len(right), dtype=int)
    for label in np.unique(scored.labels):
        members = scored.labels[right] == label
        turn[members] = np.arange(members.sum())
    return np.concatenate([right[np.argsort(turn, kind="stable")][: count - len(wrong)], wrong])


def _patch_figure(evaluation: Evaluation, task: PatchTask, chosen: np.ndarray) -> Figure:
    scored, classes = evaluation.scored, evaluation.run.classes
    stop_steps, episodes = scored.stop_steps, []
    for index in chosen:
        belief = scored.outcomes.probabilities[index, stop_steps[index]]
        actions, label = scored.outcomes.actions[index], scored.labels[index]
        episodes.append(
            figures.SampleEpisode(
                image=evaluation.specimens.images[evaluation.indices[index]],
                looks=[task.sensor.boxes(action) for action in actions if action != PREVIEW],
                caption=f"is {classes[label][:20]}\n{_answer(belief, classes)}",
                correct=bool(belief.argmax() == label),
                looks_taken=int((actions[: stop_steps[index] + 1] != PREVIEW).sum()),
            )
        )
    return figures.episode_figure(episodes)


def _led_figure(evaluation: Evaluation, task: LedTask, chosen: np.ndarray) -> Figure:
    """Scoring keeps no frames, so these specimens are exposed again, with new noise."""
    run, generator = evaluation.run, torch.Generator().manual_seed(0)
    images = torch.from_numpy(evaluation.specimens.images[evaluation.indices[chosen]])
    with predicting(run.agent):
        played = rollout(run.agent, task.environment(images, None, generator), generator=generator)
    outcomes, trajectory = Outcomes.of(played, task.preview_acquisitions), played.trajectory
    stop_steps, episodes = outcomes.stop_steps(run.stop_rule), []
    for row, label in enumerate(evaluation.scored.labels[chosen]):
        beliefs = outcomes.probabilities[row]
        captions = [_answer(belief, run.classes) for belief in beliefs]
        if trajectory.preview is None:
            weights = task.sensor.weights(trajectory.actions[:, row])
            frames, taken = trajectory.measurements[:, row], stop_steps[row] + 1
        else:
            weights, frames = torch.eye(len(task.leds)), trajectory.preview[row]
            captions, taken = captions + [""] * len(frames), len(frames)
        episodes.append(
            led_figures.LitEpisode(
                weights[:MAX_EXPOSURES_SHOWN].numpy(),
                frames.numpy(),
                captions,
                title=f"is {run.classes[label][:20]}",
                correct=bool(beliefs[stop_steps[row]].argmax() == label),
                exposures_taken=taken,
            )
        )
    optics = task.config.leds.wavelengths_nm, task.config.optics.na
    return led_figures.episode_figure(episodes, task.leds, *optics)


def _answer(belief: np.ndarray, classes: tuple[str, ...]) -> str:
    return f"said {classes[belief.argmax()][:16]}, {belief.max():.0%}"
