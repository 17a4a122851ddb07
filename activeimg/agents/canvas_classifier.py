"""A classifier that shows the canvas to an ordinary image network."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from activeimg.agents.canvas import Resize, Shape, canvas_of
from activeimg.agents.encoders import Standardise
from activeimg.agents.state import State

PIXELS_AT_ONCE = 2**20  # bounds the memory of a network that is not learning


class ImageReader(nn.Module):
    """A network with its input size, normalisation and order of classes.

    The network always runs without dropout, so that a seed fixes training and a replay repeats it.

    Args:
        columns: The output for each class. A lone output is the log odds against a zero before it.
        learning_rate: None if it is frozen, and then its batch-norm statistics never change.
        looks: Canvases fill up, so a fine-tuned network keeps those statistics for each step.
    """

    columns: Tensor
    statistics: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        resize: Resize,
        standardise: Standardise,
        columns: list[int],
        learning_rate: float | None,
        looks: int,
    ) -> None:
        super().__init__()
        self.network, self.resize, self.standardise = network, resize, standardise
        self.learning_rate = learning_rate
        self.register_buffer("columns", torch.tensor(columns))
        tracked = {
            f"{name}.{kind}": getattr(layer, kind)
            for name, layer in network.named_modules()
            if learning_rate and isinstance(layer, _BatchNorm) and layer.track_running_stats
            for kind in ("running_mean", "running_var")
        }
        self._sizes = {name: len(values) for name, values in tracked.items()}
        table = torch.cat([*tracked.values()]).repeat(looks + 1, 1) if tracked else None
        self.register_buffer("statistics", table)

    def forward(self, images: Tensor, remaining: Tensor) -> Tensor:
        """Class logits of (B, C, H, W) images, under the statistics of the first one's step."""
        learns = self.training and torch.is_grad_enabled() and self.learning_rate is not None
        self.network.eval()
        for layer in self.network.modules():
            layer.training = learns and isinstance(layer, _BatchNorm)
        row = None if self.statistics is None else self.statistics.index_select(0, remaining[:1])
        parts = () if row is None else row[0].split([*self._sizes.values()])
        statistics = dict(zip(self._sizes, parts, strict=True))

        pixels = len(self.resize.down) * len(self.resize.across)
        count = len(images) if learns else math.ceil(PIXELS_AT_ONCE / pixels)
        inputs = (self.standardise(self.resize(x)) for x in images.split(count))
        outputs = torch.cat([functional_call(self.network, statistics, x) for x in inputs]).float()
        if learns and self.statistics is not None and row is not None:
            self.statistics.index_copy_(0, remaining[:1], row)
        outputs = outputs.reshape(len(images), -1)
        if outputs.shape[1] == 1:
            outputs = F.pad(outputs, (1, 0))
        return outputs.index_select(1, self.columns)


class CanvasClassifier(nn.Module):
    """Answers by a reader of the canvas, while a linear head teaches the policy's own encoders.

    Args:
        blank: (C,), the value of a pixel that has not been read.
        width: The size of the state's features.
    """

    blank: Tensor

    def __init__(self, reader: ImageReader, shape: Shape, blank: Tensor, width: int) -> None:
        super().__init__()
        self.reader, self.shape = reader, shape
        self.register_buffer("blank", blank[:, None, None].clone())
        self.head = nn.Linear(width, len(reader.columns))

    def picture(self, state: State) -> Tensor:
        """(B, C, H, W), what the reader is shown."""
        canvas = canvas_of(state.memory, self.shape)
        return torch.where(canvas[:, -1:] > 0, canvas[:, :-1], self.blank)

    def forward(self, state: State) -> Tensor:
        """(B, classes). Before anything is read, no class is favoured."""
        has_read = canvas_of(state.memory, self.shape)[:, -1].flatten(1).amax(1, keepdim=True) > 0
        logits = torch.where(has_read, self.reader(self.picture(state), state.remaining), 0)
        if not torch.is_grad_enabled():
            return logits
        return _SharedLoss.apply(logits, self.head(state.features).float())


class _SharedLoss(torch.autograd.Function):
    """Returns the first logits, whose cross-entropy then trains the second as their own would.

    So the encoders learn from labels under any learner, although their answer is never used.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, other: Tensor) -> Tensor:
        context.save_for_backward(logits.softmax(1), other.softmax(1))
        return logits.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        # The gradient is weight × (beliefs − truth), so any wrong class shows the weight.
        beliefs, others = context.saved_tensors
        weight = (gradient / beliefs.clamp(min=1e-30)).amax(1, keepdim=True).clamp(min=0)
        return gradient, gradient + weight * (others - beliefs)
