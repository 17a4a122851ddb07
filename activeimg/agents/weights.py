"""Putting plain tensors into a module."""

from collections.abc import Mapping

from torch import Tensor, nn


def load_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """`load_state_dict`, with the layers' version marks that a file of plain tensors lacks."""
    marked = module.state_dict()
    marked.clear()
    marked.update(tensors)
    module.load_state_dict(marked)
