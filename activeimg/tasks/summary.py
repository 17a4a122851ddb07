"""The facts about a data set that an agent is built from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from pydantic import PrivateAttr
from torch import Tensor

from activeimg.data import Preprocessing, Specimens
from activeimg.data.specimens import PixelType
from activeimg.errors import UserError
from activeimg.tasks.section import Section

SAMPLES_FOR_STATISTICS = 2**23


def as_fields(images: Tensor) -> Tensor:
    """Images as float32. An 8- or 16-bit range becomes 0 to 1, and floats keep their values."""
    if images.dtype in (torch.uint8, torch.uint16):
        return images.float().div_(torch.iinfo(images.dtype).max)
    return images.float()


class FrameStatistics(Section):
    """Of the single-LED frames of `count` training specimens, in their stacks' units."""

    count: int
    mean: tuple[tuple[float, ...], ...]
    """For each LED and camera channel."""
    std: tuple[tuple[float, ...], ...]
    lowest: tuple[float, ...]
    """For each LED, the lowest mean of a whole frame."""
    highest: tuple[float, ...]
    edge_leds: tuple[int, ...] = ()
    """Those that the agent reads as either bright or dark field. Runs before format 4 have none."""

    @classmethod
    def of(cls, stacks: Tensor) -> Self:
        """From (N, L, C, H, W)."""
        std, mean = torch.std_mean(stacks, dim=(0, 3, 4), correction=0)
        lowest, highest = stacks.mean((2, 3, 4)).aminmax(dim=0)
        named = {"mean": mean, "std": std, "lowest": lowest, "highest": highest}
        return cls.model_validate(
            {"count": len(stacks)} | {k: x.tolist() for k, x in named.items()}
        )


@dataclass
class _Sample:
    fields: Tensor | None = field(default=None, compare=False)


class DataSummary(Section):
    """The shape, classes and brightness of the training images."""

    shape: tuple[int, int, int]
    """(channels, height, width)."""
    classes: tuple[str, ...]
    mean: tuple[float, ...]
    """For each channel, on the scale of `as_fields`."""
    std: tuple[float, ...]
    preprocessing: Preprocessing | None = None
    """How to read image files. None where the training values did not come straight from files."""
    synthetic: bool = False
    field_range: tuple[float, float] | None = None
    """The lowest and highest mean of a whole image."""
    frames: FrameStatistics | None = None
    """An LED task fills this in."""
    _sample: _Sample = PrivateAttr(default_factory=_Sample)

    def sample(self) -> Tensor:
        """Some of the training images. They are never stored."""
        if self._sample.fields is None:
            raise UserError("Make this DataSummary with from_specimens or from_loader.")
        return self._sample.fields

    @property
    def is_dim(self) -> bool:
        """Whether the images keep to about the lowest sixteenth of their range, as 12 bits do."""
        return all(m + 2 * s < 1 / 12 for m, s in zip(self.mean, self.std, strict=True))

    @classmethod
    def from_specimens(cls, specimens: Specimens, train: np.ndarray) -> Self:
        """Describe the specimens at the indices `train`, from an even sample of them."""
        every = 1 + len(train) * specimens.images[0].size // SAMPLES_FOR_STATISTICS
        fields = as_fields(torch.from_numpy(specimens.images[train[::every]]))
        return cls._of(
            fields,
            classes=specimens.classes,
            preprocessing=specimens.preprocessing,
            synthetic=specimens.synthetic,
        )

    @classmethod
    def from_loader(cls, loader: Iterable[Any], classes: Sequence[str]) -> Self:
        """Describe the first batches of (images (B, C, H, W), labels) that a DataLoader yields."""
        batches: list[Tensor] = []
        for images, *_ in loader:
            if not isinstance(images, Tensor):
                raise UserError("Each batch must be a pair of tensors: images, then labels.")
            batches.append(images)
            if len(batches) * images.numel() >= SAMPLES_FOR_STATISTICS:
                break
        if not batches or batches[0].ndim != 4:
            found = f"shape {tuple(batches[0].shape)}" if batches else "no batch"
            raise UserError(f"Expected images of shape (batch, channels, height, width): {found}.")
        fields = as_fields(torch.cat(batches))
        preprocessing = None
        if fields.min() >= 0 and fields.max() <= 1:
            _, channels, height, width = fields.shape
            # Floats that ToTensor made from 8-bit files sit on 256 levels.
            is_8_bit = torch.allclose(fields * 255, (fields * 255).round(), atol=1e-3)
            depth: PixelType = "uint8" if is_8_bit else "uint16"
            preprocessing = Preprocessing(
                channels=channels, height=height, width=width, dtype=depth
            )
        names = tuple(map(str, classes))
        return cls._of(fields, classes=names, preprocessing=preprocessing)

    @classmethod
    def _of(cls, fields: Tensor, **facts: Any) -> Self:
        std, mean = torch.std_mean(fields, dim=(0, 2, 3), correction=0)
        std = torch.where(std > 0, std, 1.0)  # a constant channel stays finite
        moments = {"shape": tuple(fields.shape[1:]), "mean": mean.tolist(), "std": std.tolist()}
        field_range = [float(x) for x in fields.mean((1, 2, 3)).aminmax()]
        summary = cls.model_validate(moments | facts | {"field_range": field_range})
        summary._sample.fields = fields
        return summary
