"""A sensor and a reward of one's own, as docs/own-models.md describes.

activeimg train demo --out runs/lines --budget 6 \
    --custom.sensor experiments/own_parts.py:LineScanner --custom.sensor_args.noise 0.01 \
    --custom.reward experiments/own_parts.py:ShortTravel --custom.reward_args.price 0.001
"""

import torch
from torch import Tensor

from activeimg.episodes.trajectory import Episodes


class LineScanner:
    """A line camera on a stage. Each action reads one row of the field."""

    def __init__(self, shape: tuple[int, int, int], noise: float = 0.0) -> None:
        _, self.num_actions, self.width = shape
        self.noise = noise

    def measure(self, images: Tensor, action: Tensor, generator: torch.Generator | None) -> Tensor:
        """(B, C, 1, W), from (B, C, H, W) images of values from 0 to 1."""
        lines = images.take_along_dim(action[:, None, None, None], dim=2)
        noise = torch.randn(lines.shape, generator=generator, device=lines.device)
        return lines + self.noise * noise

    def cost(self, action: Tensor) -> Tensor:
        """The samples that each action reads, (B,)."""
        return torch.full_like(action, self.width)

    def action_names(self) -> list[str]:
        return [f"row{row}" for row in range(self.num_actions)]

    def action_features(self) -> Tensor:
        """Alike for nearby rows, so that what is learned of one carries to its neighbours."""
        rows = torch.arange(self.num_actions)
        return torch.exp(-((rows[:, None] - rows) ** 2) / 2)


class ShortTravel:
    """Pays each look's gain in the true class's probability, less a price for each row moved."""

    def __init__(self, price: float) -> None:
        self.price = price

    def __call__(self, episodes: Episodes, labels: Tensor) -> Tensor:
        """(T, B), for T looks at B specimens."""
        rows = episodes.trajectory.actions
        beliefs = episodes.responses.class_logits.softmax(2)  # (T + 1, B, classes)
        truth = beliefs.take_along_dim(labels[None, :, None], dim=2).squeeze(2)
        return truth.diff(dim=0) - self.price * rows.diff(dim=0, prepend=rows[:1]).abs()
