"""A camera that moves over a scene until it reaches a goal."""

import torch
from torch import Tensor

from activeimg.agents.state import Action
from activeimg.episodes.environment import Observation
from activeimg.episodes.trajectory import Episodes
from activeimg.sensors.patches import PatchSensor

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
FRAMES = 4


class NavigationEnvironment:
    """Each move earns -1. A measurement is the last four frames, (B, 4 C, side, side), in order.

    Running out of moves cuts an episode short: it is no true end, and the agent is not told of it.

    Args:
        camera: Its positions are a square grid, numbered row by row.
        goals: (B,), the position to reach.
        generator: Draws the start, which is any other position.

    Attributes:
        shortest: (B,), the fewest moves from the start to the goal.
    """

    def __init__(
        self,
        camera: PatchSensor,
        scenes: Tensor,
        goals: Tensor,
        looks: int,
        generator: torch.Generator | None = None,
    ) -> None:
        self.camera, self.looks, self._scenes = camera, looks, camera.prepare(scenes)
        self.side, places = round(camera.num_actions**0.5), camera.num_actions
        skips = torch.randint(1, places, goals.shape, generator=generator, device=goals.device)
        self._goals, self._starts = (
            torch.stack([x // self.side, x % self.side], 1)
            for x in (goals, (goals + skips) % places)
        )
        self.shortest = (self._goals - self._starts).abs().sum(1)
        self.moves = torch.tensor(list(MOVES.values()), device=goals.device)

    def reset(self) -> Observation:
        self._places, self._moves_made = self._starts, 0
        self._frames = self._frame().repeat(1, FRAMES, 1, 1)
        self._stopped = torch.zeros_like(self.shortest, dtype=torch.bool)
        return self._observe(~self._stopped)

    def step(self, action: Action) -> Observation:
        moving = ~(action.stop | self._stopped)
        wanted = self._places + self.moves[action.choice] * moving[:, None]
        self._places, self._moves_made = wanted.clamp(0, self.side - 1), self._moves_made + 1
        frame = self._frame()
        self._frames = torch.cat([self._frames[:, frame.shape[1] :], frame], 1)
        self._stopped = ~moving | (self._places == self._goals).all(1)
        return self._observe(moving)

    def rewards(self, episodes: Episodes) -> Tensor:
        return -episodes.trajectory.alive.float()

    def _frame(self) -> Tensor:
        rows, columns = self._places.T
        return self.camera.measure(self._scenes, rows * self.side + columns)[:, 0]

    def _observe(self, read: Tensor) -> Observation:
        neighbours = self._places[:, None] + self.moves
        return Observation(
            measurement=self._frames,
            mask=((neighbours >= 0) & (neighbours < self.side)).all(2),
            cost=read * float(self.camera.look_cost),
            remaining=torch.full_like(self.shortest, self.looks - self._moves_made),
            terminated=self._stopped,
            truncated=~self._stopped & (self._moves_made == self.looks),
        )
