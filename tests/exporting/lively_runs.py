"""Saved runs of untrained agents whose actions, answers and stops vary between specimens."""

import numpy as np
import torch
from support import BAR_CLASSES, bar_images, led_config, lively_agent, lively_led_agent

import activeimg
from activeimg.agents.stopping import ConfidenceStop
from activeimg.data import Preprocessing
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import play
from activeimg.runs.folder import RunFolder
from activeimg.runs.run import Run
from activeimg.tasks.leds import LedTask

COUNT = 40


def patch_run(path, channels=1, dtype="uint8", **overrides):
    """The run and its specimens. With floats, it is one that was fitted on a user's own scale."""
    shape = channels, 14, 19
    task, agent = lively_agent(shape, **overrides)
    images = np.random.default_rng(0).random((COUNT, *shape), dtype=np.float32) ** 3
    images *= np.linspace(0.2, 1, COUNT, dtype=np.float32)[:, None, None, None]
    if dtype != "float32":
        images = (images * np.iinfo(dtype).max).astype(dtype)
        files = Preprocessing(channels=channels, height=14, width=19, dtype=dtype)
        task.summary = task.summary.model_copy(update={"preprocessing": files})
    return _saved(path, task, agent, images), images


def simulated_run(path, **overrides):
    images, _ = bar_images(COUNT, seed=1)
    return _saved(path, *lively_led_agent(**overrides), images), images


def measured_run(path, **overrides):
    """Stacks of the 3×3 array whose first frame is dropped."""
    stacks = 900 * np.random.default_rng(0).random((COUNT, 8, 7, 10), dtype=np.float32) ** 3
    batches = [(torch.from_numpy(stacks), None)]
    files = Preprocessing(
        channels=8, height=7, width=10, dtype="float32", leds=8, dropped_frames=(0,)
    )
    summary = activeimg.DataSummary.from_loader(batches, BAR_CLASSES)
    config = led_config(data={"source": "led-stacks", "path": str(path)}, specimen={}, **overrides)
    torch.manual_seed(0)
    task = LedTask(config, summary.model_copy(update={"preprocessing": files}))
    agent = task.new_agent()
    for name, weight in agent.named_parameters():
        if name.startswith(("policy.query", "classifier")):
            torch.nn.init.normal_(weight, 0, 0.5)
    return _saved(path, task, agent, stacks), stacks


def in_front_of_the_camera(run, specimens):
    """What the instruments of `numpy_instruments` hold."""
    if not isinstance(run.task, LedTask):
        return specimens
    return (run.task.sensor.photons * run.task.stacks(torch.from_numpy(specimens))).numpy()


def _saved(path, task, agent, specimens):
    """Bias the classes to be equally likely, and set the rule to stop half at the first answer."""
    folder = RunFolder(path)
    folder.create(task.config)
    quiet = Run(folder, task.config, task, agent, ConfidenceStop(1)).task_without_noise
    played = quiet() if isinstance(task, LedTask) else task
    with torch.no_grad():
        _centre_queries(agent, played, specimens)
        beliefs = torch.from_numpy(play(agent, played, specimens).probabilities)
        agent.classifier.head.bias -= beliefs[:, 0].log().mean(0)
        outcomes = play(agent, played, specimens)
        rule = ConfidenceStop(float(np.median(outcomes.probabilities[:, 0].max(1))))
        if agent.exit_policy is not None:
            rule = list(agent.exit_policy.rules.values())[5]
            agent.exit_policy.bias[5] -= float(np.median(outcomes.exit_logits[:, 0, 5]))
    Run(folder, task.config, task, agent, rule).save()
    return activeimg.load_run(path)


def _centre_queries(agent, task, specimens):
    """Make the policy blind to what all specimens share, which would else decide every action."""
    features = rollout(agent, task.environment(torch.from_numpy(specimens))).responses.features
    shared = torch.nn.functional.normalize(
        features[0 if task.preview_acquisitions else 1].mean(0), dim=0
    )
    for name, weight in agent.named_parameters():
        if name.endswith("query.weight"):
            weight -= torch.outer(weight @ shared, shared)
