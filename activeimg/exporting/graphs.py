"""An episode cut into stateless modules: its start, and one step. Each serves one specimen."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from activeimg.agents.agent import predicting
from activeimg.agents.distributions import AlwaysSampled, Certain
from activeimg.agents.state import State
from activeimg.exporting.readings import raw_scale
from activeimg.optics.levels import drive_levels
from activeimg.runs.run import Run

Tensors = dict[str, Tensor]
"""By their names in a graph, without a batch axis. An output `next_x` is the next input `x`."""


class Graph(NamedTuple):
    """A module from named tensors to named tensors, with an example of each."""

    module: nn.Module
    inputs: Tensors
    outputs: Tensors


def episode_graphs(run: Run) -> dict[str, Graph]:
    """`start`, and `step` unless the preview is all that the run reads."""
    environment = run.task.environment(torch.zeros(1, *run.task.summary.shape))
    first = environment.reset()
    preview = {} if first.measurement is None else {"preview": first.measurement[0]}
    start = _with_examples(_Start(run, first.remaining, first.mask), preview)
    if not environment.looks:
        return {"start": start}

    state = {name.removeprefix("next_"): x for name, x in start.outputs.items() if "next_" in name}
    state.pop("levels", None)
    choice_name = "shares" if "shares" in state else "action"
    choice = state.pop(choice_name, torch.tensor(0))
    measurement = environment.sensor.measure(
        environment.sensor.prepare(environment.specimens), choice[None]
    )
    inputs = {"measurement": measurement[0], choice_name: choice, **state}
    return {"start": start, "step": _with_examples(_Step(run), inputs)}


def _with_examples(module: nn.Module, inputs: Tensors) -> Graph:
    # Copies, because a tracer takes two inputs that share memory for one.
    inputs = {name: x.clone(memory_format=torch.contiguous_format) for name, x in inputs.items()}
    with predicting(module):
        return Graph(module, inputs, module(inputs))


class _Decider(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.agent, self.stop_rule = run.agent, run.stop_rule
        self.scale, self.levels = raw_scale(run.task), run.config.leds.levels
        self.check = run.check

    def decide(self, state: State, mask: Tensor | None, tally: Tensor, measured: bool) -> Tensors:
        """The belief, whether to stop, and the action and state with which to go on."""
        logits = self.agent.classify(state)
        belief, stop = self.agent.believe(logits, state.remaining), state.remaining <= 0
        if measured:
            exit_logits = self.agent.exit_logits(state.features, logits, state.remaining)
            stop = stop | self.stop_rule(belief, exit_logits)
        unreadable = self.check(tally) * stop.long()
        # So that a program which never asks whether it was readable gets no confident answer
        is_read, even = unreadable == 0, 1 / logits.shape[1]
        outputs: dict[str, Tensor | None] = {
            "probabilities": torch.where(is_read[:, None], belief.weighted, even),
            "stop": stop,
            "confidence": torch.where(is_read, belief.confidence, 0.0),
            "unreadable": unreadable,
        }
        if self.agent.policy is not None:
            outputs |= self._next_action(state, mask)
            outputs |= {
                "next_remaining": state.remaining,
                "next_memory": state.memory,
                "next_features": state.features,
                "next_scene": state.scene,
                "next_allowed": mask,
                "next_tally": tally,
            }
        return {name: x[0] for name, x in outputs.items() if x is not None}

    def _next_action(self, state: State, mask: Tensor | None) -> Tensors:
        # A graph has no branches, so it also acts after the last look, where a policy has no entry.
        distribution = self.agent.act(state._replace(remaining=state.remaining.clamp(min=1)), mask)
        if isinstance(distribution, Certain):
            shares = distribution.best()
            return {"next_shares": shares, "next_levels": drive_levels(shares, self.levels).long()}
        outputs = {"action_probabilities": distribution.parameters}
        if isinstance(distribution, AlwaysSampled):
            return outputs
        return outputs | {"next_action": distribution.best()}


class _Start(_Decider):
    remaining: Tensor
    mask: Tensor | None

    def __init__(self, run: Run, remaining: Tensor, mask: Tensor | None) -> None:
        super().__init__(run)
        self.register_buffer("remaining", remaining)
        self.register_buffer("mask", mask)

    def forward(self, inputs: Tensors) -> Tensors:
        preview = self.scale.to_agent(inputs["preview"][None]) if inputs else None
        state = self.agent.start(self.remaining, preview)
        tally = self.check.statistics.start(preview, 1)
        return self.decide(state, self.mask, tally, measured=preview is not None)


class _Step(_Decider):
    def forward(self, inputs: Tensors) -> Tensors:
        batch = {name: x[None] for name, x in inputs.items()}
        choice = batch["shares" if "shares" in batch else "action"]
        state = State(
            batch["memory"], batch["features"], batch["remaining"], batch.get("scene"), history=()
        )
        measurement = self.scale.to_agent(batch["measurement"])
        state = self.agent.observe(state, choice, measurement)
        tally = self.check.statistics.add(batch["tally"], choice, measurement)
        mask = batch["allowed"].scatter(1, choice[:, None], False) if "allowed" in batch else None
        return self.decide(state, mask, tally, measured=True)
