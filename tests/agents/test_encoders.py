import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from activeimg.agents.encoders import GridMaxPool


@given(st.integers(1, 16), st.integers(1, 16))
def test_pooling_gives_the_values_and_gradients_of_adaptive_max_pooling(rows, columns):
    maps = torch.randn(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))
    maps = maps.relu().requires_grad_()  # with ties, as after a ReLU
    ours, theirs = GridMaxPool(rows, columns, 4)(maps), F.adaptive_max_pool2d(maps, 4)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(x.sum(), maps)[0] for x in (ours, theirs)))
