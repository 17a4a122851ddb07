"""ONNX for the operators of an agent that the exporter gets wrong."""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18 as op


def squeeze(values: Any, dim: int) -> Any:
    """PyTorch keeps an axis that is longer than one, where ONNX fails."""
    if values.shape[dim] != 1:
        return op.Identity(values)
    return op.Squeeze(values, op.Constant(value_ints=[dim]))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.squeeze.dim: squeeze,
}
