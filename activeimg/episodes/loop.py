"""The acquisition loop, shared by training, evaluation and prediction."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.agents.agent import Agent
from activeimg.agents.confidence import Belief
from activeimg.agents.distributions import ActionDistribution
from activeimg.agents.state import Action, State
from activeimg.agents.stopping import StopRule
from activeimg.episodes.environment import Environment, Observation
from activeimg.episodes.trajectory import Episodes, Responses, Trajectory


class Decision(NamedTuple):
    """What an agent is about to do."""

    choice: Tensor
    stop: Tensor
    distribution: ActionDistribution
    belief: Belief | None
    """None before anything has been measured."""


def rollout(
    agent: Agent,
    environment: Environment,
    *,
    explore: bool = False,
    stop_rule: StopRule | None = None,
    generator: torch.Generator | None = None,
    watch: Callable[[Decision], None] | None = None,
) -> Episodes:
    """Play one episode per specimen.

    Finished episodes are masked, not dropped, so every shape is fixed.

    Args:
        explore: Sample each action, as in training, instead of taking the best.
        stop_rule: Asked before each action, once something has been measured.
        watch: Is told of each decision. The loop then ends as soon as every episode has stopped,
            as it must on an instrument.
    """
    recording = Recording(agent, environment)
    for _ in range(environment.looks):
        seen, state, logits = recording.seen, recording.state, recording.class_logits
        stop, belief = seen.terminated | seen.truncated, None
        if logits is not None and (stop_rule or watch):
            belief = agent.believe(logits, state.remaining)
            if stop_rule is not None:
                exit_logits = agent.exit_logits(state.features, logits, state.remaining)
                stop = stop | stop_rule(belief, exit_logits)
        distribution = agent.act(state, seen.mask)
        choice = distribution.sample(generator) if explore else distribution.best(generator)
        if watch is not None:
            watch(Decision(choice, stop, distribution, belief))
            if stop.all():
                break
        recording.take(Action(choice, stop), distribution)
    return recording.episodes()


class Recording:
    """Episodes under way: it resets an environment, and shows an agent each measurement.

    Attributes:
        first, seen: The environment's first reply, and its latest.
    """

    def __init__(self, agent: Agent, environment: Environment) -> None:
        self.agent, self.environment = agent, environment
        self.first = self.seen = environment.reset()
        self.state = agent.start(self.first.remaining, self.first.measurement)
        self._log = _ResponseLog(agent, self.state)
        self._steps: list[Observation] = []
        self._alive: list[Tensor] = []

    @property
    def class_logits(self) -> Tensor | None:
        """None before anything has been measured, and without a classifier."""
        answers = self._log.class_logits
        return answers[-1] if answers and self.seen.measurement is not None else None

    def take(self, action: Action, distribution: ActionDistribution) -> None:
        self.seen = self.environment.step(action)
        if self.seen.measurement is None:
            raise TypeError("An environment's step must return a measurement.")
        self.state = self.agent.observe(self.state, action.choice, self.seen.measurement)
        self._steps.append(self.seen)
        self._alive.append(~action.stop)
        self._log.add(distribution, action.choice, self._alive[-1], self.state)

    def episodes(self) -> Episodes:
        """All that has happened so far."""
        first, steps, responses = self.first, self._steps, self._log.stack()
        masks = [step.mask for step in [first, *steps][:-1] if step.mask is not None]
        history, spreads = self.state.history, responses.distributions
        trajectory = Trajectory(
            preview=first.measurement,
            preview_cost=first.cost,
            remaining=first.remaining,
            actions=_stack([choice for choice, _ in history], first.remaining).detach(),
            measurements=_stack([measurement for _, measurement in history], first.cost).detach(),
            masks=torch.stack(masks) if masks else None,
            probabilities=_stack([spread.parameters.detach() for spread in spreads], first.cost),
            log_probs=responses.log_probs.detach(),
            costs=_stack([step.cost for step in steps], first.cost),
            alive=_stack(self._alive, first.terminated),
            terminated=_stack([step.terminated for step in steps], first.terminated),
            truncated=_stack([step.truncated for step in steps], first.terminated),
        )
        return Episodes(trajectory, responses)


def replay(agent: Agent, trajectory: Trajectory) -> Responses:
    """Run an agent over recorded episodes. No sensor or specimen is needed."""
    state = agent.start(trajectory.remaining, trajectory.preview)
    log = _ResponseLog(agent, state)
    for step, choice in enumerate(trajectory.actions):
        distribution = agent.act(
            state, None if trajectory.masks is None else trajectory.masks[step]
        )
        state = agent.observe(state, choice, trajectory.measurements[step])
        log.add(distribution, choice, trajectory.alive[step], state)
    return log.stack()


def beliefs(agent: Agent, episodes: Episodes) -> Belief:
    """(T + 1, B, classes), before and after each look. A stopped episode repeats its last."""
    trajectory, logits = episodes.trajectory, episodes.responses.class_logits
    if logits is None:
        raise TypeError("Beliefs need an agent with a classifier.")
    taken = F.pad(trajectory.alive.cumsum(0), (0, 0, 1, 0))
    return agent.believe(logits, trajectory.remaining - taken)


class _ResponseLog:
    """Collects an agent's responses step by step."""

    def __init__(self, agent: Agent, state: State) -> None:
        self.agent = agent
        self.features, self.remaining = [state.features], [state.remaining]
        self.class_logits = [] if agent.classifier is None else [agent.classify(state)]
        self.choices: list[tuple[ActionDistribution, Tensor]] = []

    def add(
        self, distribution: ActionDistribution, choice: Tensor, alive: Tensor, state: State
    ) -> None:
        self.choices.append((distribution, choice))  # scored later: an instrument is waiting
        self.features.append(state.features)
        self.remaining.append(state.remaining)
        if self.class_logits:
            answer = torch.where(alive[:, None], self.agent.classify(state), self.class_logits[-1])
            self.class_logits.append(answer)

    def stack(self) -> Responses:
        per_episode = self.features[0][:, 0].detach()
        features, class_logits, exit_logits = torch.stack(self.features), None, None
        if self.class_logits:
            class_logits = torch.stack(self.class_logits)
            exit_logits = self.agent.exit_logits(
                features, class_logits, torch.stack(self.remaining)
            )
        return Responses(
            features=features,
            class_logits=class_logits,
            log_probs=_stack([spread.log_prob(x) for spread, x in self.choices], per_episode),
            entropies=_stack([spread.entropy() for spread, _ in self.choices], per_episode),
            exit_logits=exit_logits,
            distributions=tuple(spread for spread, _ in self.choices),
        )


def _stack(steps: list[Tensor], like: Tensor) -> Tensor:
    """Stack along time. With no steps, as when only a preview is read, the result is (0, B)."""
    return torch.stack(steps) if steps else like[None][:0]
