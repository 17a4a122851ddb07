"""Networks for whole camera frames, which may each hold only a few photons.

Noisy frames must be added before any nonlinearity, or their evidence does not add. So an encoder
only weights its frame, the memory holds a few weighted sums, and a CNN reads those.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.agents.encoders import EncoderKind
from activeimg.precision import full_precision

SUMS = 2
STACK_SUMS = 4
DARK_SHARE, BRIGHT_SHARE = 0.25, 0.5  # of a bright-field LED's light
PATTERN_WIDTH = 32
MAX_LAYOUT_SIDE = 6
# Adam moves each weight by about the learning rate. These set how fast that moves a result.
MARK_GAIN = 0.3
STACK_GAIN = 10.0


class FrameScale(nn.Module):
    """Standardises a frame by what its pattern gives on the training split, noise included.

    Args:
        mean, std: (L, C) electrons in each single-LED frame, before noise.
        read_noise: Electrons.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Tensor, std: Tensor, read_noise: float) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("std", std.clone())
        self.floor = read_noise**2 + 0.01

    def forward(self, frames: Tensor, weights: Tensor, mean: Tensor | None = None) -> Tensor:
        """(B, C, H, W) frames, lit by weights (B, L). `mean` (B, C) replaces the pattern's."""
        with full_precision(frames):
            mean, std = weights @ self.mean if mean is None else mean, weights @ self.std
        return (frames - mean[:, :, None, None]) * self.factor(mean, std)[:, :, None, None]

    def factor(self, mean: Tensor, std: Tensor) -> Tensor:
        return (torch.addcmul(mean.relu(), std, std) + self.floor).rsqrt()


class PupilEdge(nn.Module):
    """Tells from a frame's brightness whether the LEDs at the pupil's edge are inside it.

    A fraction of a millimetre decides that, and the two kinds of frame have little in common.

    Args:
        at_edge: (L,) bool.
        light: (L,) electrons a pixel from each LED. For those at the edge, when they are inside.
    """

    at_edge: Tensor
    shares: Tensor

    def __init__(self, at_edge: Tensor, light: Tensor) -> None:
        super().__init__()
        self.register_buffer("at_edge", at_edge.float())
        self.register_buffer("shares", torch.stack([light * ~at_edge, light * at_edge], 1))

    def forward(self, levels: Tensor, weights: Tensor) -> Tensor:
        """(..., 1), 0 for dark field and 1 for bright, from frames' means (..., C)."""
        with full_precision(levels):
            steady, possible = (weights @ self.shares).split(1, -1)
        least = 0.01 * self.shares.max()  # a pattern may have no LED at the edge
        share = (levels.sum(-1, keepdim=True) - steady) / possible.maximum(least)
        return ((share - DARK_SHARE) / (BRIGHT_SHARE - DARK_SHARE)).clamp(0, 1)


class Blocks(nn.Module):
    """Regroups frames of (..., C, H, W) as 2×2 blocks, flattened from `shape`.

    A 3×3 convolution of blocks is a 6×6 one of pixels at stride 2, in half the time on a CPU.
    A frame that is odd or tiny repeats its border.
    """

    index: Tensor

    def __init__(self, frame: tuple[int, int, int]) -> None:
        super().__init__()
        _, height, width = frame
        rows, columns = (torch.arange(max(n + n % 2, 6)).clamp(max=n - 1) for n in (height, width))
        pixels = torch.arange(math.prod(frame)).view(frame)[:, rows][:, :, columns]
        blocks = F.pixel_unshuffle(pixels, 2)
        self.shape = tuple(blocks.shape)
        self.register_buffer("index", blocks.flatten(), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        values = frames.flatten(-3)
        return values.gather(-1, self.index.expand(*values.shape[:-1], -1))


class FrameEncoder(nn.Module):
    """Gives a frame a weight of either sign in each sum, by the pattern that lit it.

    Args:
        codebook: (A, L), where choices are indices.
        edge: With it, a frame is scaled by its own mean, and its side of the edge counts as part
            of its pattern. Frames that differ so much need twice the sums.
    """

    codebook: Tensor | None

    def __init__(
        self,
        scale: FrameScale,
        blocks: Blocks,
        codebook: Tensor | None = None,
        edge: PupilEdge | None = None,
    ) -> None:
        super().__init__()
        self.scale, self.blocks, self.edge = scale, blocks, edge
        self.sums, spread = (SUMS, 0.1) if edge is None else (2 * SUMS, 0.2)
        self.register_buffer("codebook", codebook)
        self.embedding = nn.Parameter(torch.randn(len(scale.mean), PATTERN_WIDTH))
        # The first sum starts as a plain one, and the others as contrasts between patterns.
        first = torch.eye(self.sums)[0]
        self.base_gains = nn.Parameter(first.clone())
        self.gains = nn.Parameter(spread * torch.randn(PATTERN_WIDTH, self.sums) * (1 - first))
        # A mark left in each sum tells the reader which patterns it holds.
        self.marks = nn.Parameter(torch.zeros(PATTERN_WIDTH, self.sums * len(blocks.index)))
        if edge is not None:
            self.bright_embedding = nn.Parameter(torch.randn_like(self.embedding))

    def forward(self, choice: Tensor, measurement: Tensor) -> Tensor:
        """(B, sums, values), in blocks."""
        weights = choice if self.codebook is None else self.codebook.index_select(0, choice)
        embedded, levels = weights @ self.embedding, None
        if self.edge is not None:
            levels = measurement.mean((2, 3))
            bright = weights * self.edge.at_edge * self.edge(levels, weights)
            embedded = embedded + bright @ (self.bright_embedding - self.embedding)
        pattern = (2 * embedded).tanh()
        gains = torch.addmm(self.base_gains, pattern, self.gains)[:, :, None]
        marks = ((MARK_GAIN * pattern) @ self.marks).unflatten(1, (self.sums, -1))
        frames = self.blocks(self.scale(measurement, weights, levels))
        return torch.addcmul(marks, gains, frames[:, None])


class StackEncoder(nn.Module):
    """Mixes every single-LED frame into a few sums, with weights of either sign.

    Args:
        edge: As in `FrameEncoder`.
    """

    def __init__(self, scale: FrameScale, blocks: Blocks, edge: PupilEdge | None = None) -> None:
        super().__init__()
        self.scale, self.blocks, self.edge = scale, blocks, edge
        self.sums = STACK_SUMS if edge is None else 2 * STACK_SUMS
        # Frames that hold mostly noise start with little say.
        signal = (scale.std * scale.factor(scale.mean, scale.std)).square().mean(1) + 1e-6

        def new_gains() -> nn.Parameter:
            start = signal * (1 + torch.randn(self.sums, len(signal)))
            return nn.Parameter(F.normalize(start, dim=1) / STACK_GAIN)

        self.gains = new_gains()
        if edge is not None:
            self.bright_gains = new_gains()

    def forward(self, stacks: Tensor) -> tuple[Tensor, None]:
        """The code (B, sums, values), and no scene."""
        mean, gains = self.scale.mean[None], self.gains[None]
        if self.edge is not None:
            mean, each = stacks.mean((3, 4)), torch.eye(stacks.shape[1], device=stacks.device)
            bright = self.edge.at_edge * self.edge(mean, each).transpose(1, 2)
            gains = gains + bright * (self.bright_gains - gains)
        # Scaling the gains instead of the frames spares two passes over the whole stack.
        gains = STACK_GAIN * gains[..., None] * self.scale.factor(mean, self.scale.std)[:, None]
        # (B or 1, sums × C, L × C): no channel is mixed with another
        mixing = torch.diag_embed(gains).transpose(2, 3).flatten(3).flatten(1, 2)
        with full_precision(stacks):
            sums = torch.bmm(mixing.expand(len(stacks), -1, -1), stacks.flatten(1, 2).flatten(2))
            sums = sums - mixing @ mean.flatten(1)[:, :, None]
        return self.blocks(sums.view(len(stacks), self.sums, *stacks.shape[2:])), None


class FrameCNN(nn.Module):
    """(B, depth, H, W) to (B, width), from where features are and from whether they are at all."""

    def __init__(self, shape: tuple[int, int, int], filters: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(shape[0], filters, 3), nn.ReLU(inplace=True)]
        depth, rows, columns = filters, shape[1] - 2, shape[2] - 2
        while max(rows, columns) > MAX_LAYOUT_SIDE:
            # The last cell of an even side is read only with padding.
            padding = int(rows % 2 == 0 or rows == 1), int(columns % 2 == 0 or columns == 1)
            layers += [nn.Conv2d(depth, 2 * filters, 3, 2, padding), nn.ReLU(inplace=True)]
            depth, rows, columns = 2 * filters, max(rows // 2, 1), max(columns // 2, 1)
        self.body = nn.Sequential(*layers)
        for weight in self.body.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        self.layout = nn.Linear(depth * rows * columns, width)
        self.presence = nn.Linear(depth, width)

    def forward(self, frames: Tensor) -> Tensor:
        cells = self.body(frames).permute(0, 2, 3, 1).flatten(1, 2)
        return self.layout(cells.flatten(1)) + self.presence(cells.max(1).values)


class SumMemory(nn.Module):
    """Adds up the codes, and reads the sums with a network.

    Args:
        shape: The (depth, rows, columns) of blocks that a code holds.
    """

    def __init__(
        self, shape: tuple[int, int, int], kind: EncoderKind, filters: int, width: int, looks: int
    ) -> None:
        super().__init__()
        self.shape, self.width = shape, width
        self.read: nn.Module
        if kind == "cnn":
            self.read = FrameCNN(shape, filters, width)
        else:
            hidden = nn.Linear(math.prod(shape), width), nn.ReLU(inplace=True)
            self.read = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, width))
        self.budget_bias = nn.Parameter(torch.zeros(looks + 1, width))

    def start(self, remaining: Tensor) -> tuple[Tensor, Tensor]:
        """The memory (B, *shape) and its features (B, width) before anything is seen."""
        zero, count = self.budget_bias.new_zeros(()), len(remaining)
        return zero.expand(count, *self.shape), zero.expand(count, self.width)

    def forward(self, memory: Tensor, code: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
        memory = memory + code.view(memory.shape)
        features = F.layer_norm(self.read(memory), (self.width,))
        return memory, (features + self.budget_bias.index_select(0, remaining)).relu_()
