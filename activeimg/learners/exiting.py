"""Learning when to stop.

Stopping changes no earlier action, so one full episode shows the reward of both staying and
exiting at every step, for every cost. Nothing has to be sampled.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from activeimg.agents.agent import Agent
from activeimg.episodes.rewards import AnswerReward
from activeimg.episodes.trajectory import Episodes


class Exiting(NamedTuple):
    loss: Tensor | float
    """Trains the exit policy and nothing else."""
    acquiring: Tensor | None
    """(T, B) bool, the looks that it would take at the reward's cost. None without a cost."""


def learn_exits(agent: Agent, reward: AnswerReward, episodes: Episodes, labels: Tensor) -> Exiting:
    """What an agent's stay-or-exit action, if it has one, makes of full episodes."""
    class_logits, exit_logits = episodes.responses.class_logits, episodes.responses.exit_logits
    if agent.exit_policy is None or class_logits is None or exit_logits is None:
        return Exiting(0.0, None)
    first = int(episodes.trajectory.preview is None)  # no answer comes before a measurement
    answers = class_logits[first:].argmax(2)
    scores = reward.scores(labels, class_logits.shape[2]).gather(1, answers.T).T
    loss = exit_loss(exit_logits[first:], scores, agent.exit_policy.costs)
    if not reward.cost:
        return Exiting(loss, None)
    exits = exit_logits[first:-1, :, agent.exit_policy.rules[reward.cost].column] > 0
    return Exiting(loss, F.pad(exits.cumsum(0) == 0, (0, 0, first, 0), value=True))


def exit_loss(exit_logits: Tensor, scores: Tensor, costs: Tensor) -> Tensor:
    """A logistic loss towards the better action, weighted by the reward at stake.

    Its minimum exits just where exiting has the higher expected reward, given the later choices.

    Args:
        exit_logits: (K, B, costs), after each acquisition. The last row has no choice.
        scores: (K, B), the reward for answering there.
        costs: (costs,), charged for each further acquisition.
    """
    scores = scores[:, :, None]
    value, gains = scores[-1], []
    for step in reversed(range(len(scores) - 1)):
        staying = value - costs
        gains.append(scores[step] - staying)
        value = torch.where(exit_logits[step] > 0, scores[step], staying)
    gain = torch.stack(gains[::-1])
    logits = exit_logits[:-1]
    losses = gain.relu() * F.softplus(-logits) + (-gain).relu() * F.softplus(logits)
    return (losses.mean((0, 1)) / (costs + 0.01)).mean()
