"""One specimen's episode, played by the training loop on a live sensor."""

from collections.abc import Callable

import numpy as np
import torch

from activeimg.episodes.environment import SensorEnvironment
from activeimg.episodes.loop import Decision, rollout
from activeimg.errors import UnreadableError
from activeimg.evaluation.outcomes import Outcomes
from activeimg.hardware.live_sensors import Expose, LiveSensor
from activeimg.hardware.pixels import Box
from activeimg.hardware.records import Event
from activeimg.runs.run import Run


def play_specimen(
    run: Run,
    sensor: LiveSensor,
    expose: Expose,
    key: str,
    box: Box | None,
    early_stop: bool,
    exploring_seed: int | None,
    watch: Callable[[Decision], None] = lambda decision: None,
) -> Event:
    """The log's `answer` or `unreadable` event.

    Args:
        key: It seeds any random choice, along with `exploring_seed`.
        exploring_seed: None takes the policy's best action, and a number samples one.
    """
    generator = torch.Generator().manual_seed(int(key.replace("-", "")) + (exploring_seed or 0))
    environment = SensorEnvironment(sensor, torch.zeros(1), run.task.looks, repeats=sensor.repeats)
    rule = run.stop_rule if early_stop else None
    try:
        sensor.begin(expose, box)
    except UnreadableError as error:
        return {"event": "unreadable", "reason": str(error)}
    with torch.inference_mode():
        episodes = rollout(
            run.agent,
            environment,
            explore=exploring_seed is not None,
            stop_rule=rule,
            generator=generator,
            watch=watch,
        )
        outcomes = Outcomes.of(episodes, run.task.preview_acquisitions, run.agent, run.check)
    answer = outcomes.answer(0, run.task)
    reason = answer.get("reason") or _instrument_fault(sensor)
    if not np.isfinite(outcomes.probabilities).all():
        reason = reason or "its frames gave no finite class probabilities"
    if reason:
        paid = {"acquisitions": answer["acquisitions"], "actions": answer["actions"]}
        return {"event": "unreadable", **paid, "reason": reason}
    belief = outcomes.probabilities[0, -1].tolist()
    return {"event": "answer", **answer, "class_probabilities": belief}


def _instrument_fault(sensor: LiveSensor) -> str | None:
    try:
        sensor.finish()
    except UnreadableError as reason:
        return str(reason)
    return None
