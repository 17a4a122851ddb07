"""The agent of a task without classes, whose latest observation says all that matters."""

import math

import torch
from torch import Tensor, nn

from activeimg.agents.agent import Agent
from activeimg.agents.state import State
from activeimg.agents.value_policies import ValuePolicy

SMALLEST_SIDE = 8
LARGE_SIDE = 36  # the least that the strides of Mnih et al. (2015) fit


def control_agent(shape: tuple[int, ...], actions: int, width: int, channels: int) -> Agent:
    """For observations that are pictures (see `_as_planes`), or else any array of numbers."""
    policy = ValuePolicy(DuelingValues(width, actions), scale=1.0)
    return Agent(_Look(), LatestObservation(shape, width, channels), policy, None, _FirstLook())


class LatestObservation(nn.Module):
    """A memory that keeps nothing: its features are a network's reading of the last observation."""

    def __init__(self, shape: tuple[int, ...], width: int, channels: int) -> None:
        super().__init__()
        self.width = width
        layers: list[nn.Module] = [nn.Flatten(), nn.Linear(math.prod(shape), width), nn.ReLU()]
        blank = _as_planes(torch.zeros(1, *shape))
        shape = blank.shape[1:]
        if len(shape) == 3 and min(shape[1:]) >= SMALLEST_SIDE:
            plan = [(8, 4), (4, 2), (3, 1)] if min(shape[1:]) >= LARGE_SIDE else [(4, 2), (3, 2)]
            layers, depth = [], shape[0]
            for number, (kernel, stride) in enumerate(plan):
                filters = 2 * channels if number else channels
                layers += [nn.Conv2d(depth, filters, kernel, stride), nn.ReLU(inplace=True)]
                depth = filters
        self.body = nn.Sequential(*layers, nn.Flatten())
        self.read = nn.Linear(self.body(blank).shape[1], width)

    def start(self, remaining: Tensor) -> tuple[Tensor, Tensor]:
        blank = self.read.bias.new_zeros(len(remaining), self.width)
        return blank, blank

    def forward(self, memory: Tensor, code: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
        values = code.float().div_(64).sub_(2) if code.dtype == torch.uint8 else code.float()
        return memory, self.read(self.body(_as_planes(values))).relu_()


def _as_planes(seen: Tensor) -> Tensor:
    """(B, H, W), and stacked colour frames in either channel order, as (B, planes, H, W)."""
    if seen.ndim == 5:
        return (seen.movedim(4, 2) if seen.shape[4] < seen.shape[2] else seen).flatten(1, 2)
    return seen[:, None] if seen.ndim == 3 else seen


class DuelingValues(nn.Module):
    """The value of a state, plus what each action adds to it (Wang et al. 2016)."""

    def __init__(self, width: int, actions: int) -> None:
        super().__init__()
        self.head = nn.Linear(width, 1 + actions)

    def logits(self, state: State) -> Tensor:
        """(B, A)."""
        value, gains = self.head(state.features).tensor_split([1], dim=1)
        return value + gains - gains.mean(1, keepdim=True)


class _Look(nn.Module):
    def forward(self, choice: Tensor, observation: Tensor) -> Tensor:
        return observation


class _FirstLook(nn.Module):
    def forward(self, observation: Tensor) -> tuple[Tensor, None]:
        return observation, None
