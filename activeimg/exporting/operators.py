"""ONNX for the operators of an agent that the exporter lacks or gets wrong."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import opset18 as op


def adaptive_max_pool(maps: Any, output_size: Sequence[int]) -> Any:
    """Of (B, C, H, W), whether or not the cells divide the sides. No indices are computed."""
    for axis, length, cells in zip((2, 3), maps.shape[2:], output_size, strict=True):
        spans = [(n * length // cells, math.ceil((n + 1) * length / cells)) for n in range(cells)]
        widest = max(stop - start for start, stop in spans)
        # A narrow window repeats its last pixel, which leaves its maximum as it is.
        windows = [min(start + n, stop - 1) for start, stop in spans for n in range(widest)]
        index = op.Reshape(_integers(*windows), _integers(cells, widest))
        gathered = op.Gather(maps, index, axis=axis)
        maps = op.ReduceMax(gathered, _integers(axis + 1), keepdims=0)
    return maps, op.Constant(value_int=0)


def squeeze(values: Any, dim: int) -> Any:
    """PyTorch keeps an axis that is longer than one, where ONNX fails."""
    if values.shape[dim] != 1:
        return op.Identity(values)
    return op.Squeeze(values, _integers(dim))


def _integers(*values: int) -> Any:
    return op.Constant(value_ints=list(values))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.adaptive_max_pool2d.default: adaptive_max_pool,
    torch.ops.aten.squeeze.dim: squeeze,
}
