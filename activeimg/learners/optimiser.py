"""The optimiser: Muon for the network's matrices, AdamW for the rest."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al. 2024
NEWTON_SCHULZ_STEPS = 4


class MuonAdamW(torch.optim.Optimizer):
    """Both methods behind one optimiser, so that Lightning's clipping and accumulation apply.

    `torch.optim.Muon` takes no convolutions, and works in bf16, which most CPUs only emulate.
    Learning rates are tensors that `scale_rates` changes in place.

    Args:
        others: Each weight that AdamW trains → its peak rate.
    """

    def __init__(
        self,
        matrices: Iterable[nn.Parameter],
        others: Mapping[nn.Parameter, float],
        matrix_learning_rate: float,
        weight_decay: float,
    ) -> None:
        groups = [{"params": list(matrices), "peak_lr": matrix_learning_rate}] + [
            {"params": [x for x in others if others[x] == rate], "peak_lr": rate}
            for rate in dict.fromkeys(others.values())
        ]
        super().__init__(groups, {"weight_decay": weight_decay})
        for group in self.param_groups:
            group["lr"] = torch.tensor(group["peak_lr"], device=self._device)

    @property
    def _device(self) -> torch.device:
        return self.param_groups[1]["params"][0].device

    def scale_rates(self, share: Tensor) -> None:
        """Set each learning rate to a share of its peak."""
        for group in self.param_groups:
            group["lr"].copy_(group["peak_lr"] * share)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["lr"] = group["lr"].to(self._device)
        for weight, state in self.state.items():
            state.update({name: value.to(weight.device) for name, value in state.items()})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._muon(self.param_groups[0])
        for group in self.param_groups[1:]:
            self._adamw(group)
        return loss

    def share_memory(self) -> None:
        """Make the rates and all of the state visible to other processes."""
        for group in self.param_groups:
            group["lr"].share_memory_()
            for weight in group["params"]:
                for value in self._state(weight, group).values():
                    value.share_memory_()

    def _state(self, weight: Tensor, group: dict[str, Any]) -> dict[str, Tensor]:
        state = self.state[weight]
        if not state and group is self.param_groups[0]:
            state["momentum"] = torch.zeros_like(weight)
        elif not state:
            state["step"] = torch.zeros((), device=weight.device)
            state["mean"], state["square"] = torch.zeros_like(weight), torch.zeros_like(weight)
        return state

    def _muon(self, group: dict[str, Any]) -> None:
        kept = 1 - group["lr"] * group["weight_decay"]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self._state(weight, group)
            state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            direction = orthogonalise(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
            weight.mul_(kept).addcmul_(direction.reshape(weight.shape), group["lr"], value=-1)

    def _adamw(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        states = [self._state(weight, group) for weight in weights]
        adamw(
            weights,
            [weight.grad for weight in weights],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=0.99,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push a matrix's singular values towards one, scaled up for a tall matrix."""
    rows, columns = matrix.shape
    if rows > columns:
        return orthogonalise(matrix.T).T * (rows / columns) ** 0.5
    linear, cubic, quintic = NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-12)
    for step in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        gram_squared = gram @ gram
        if step == 0:
            # These products bound the largest singular value more tightly, which saves a step.
            scale = gram_squared.norm().clamp(min=1e-12) ** -0.25
            x, gram, gram_squared = x * scale, gram * scale**2, gram_squared * scale**4
        x = torch.addmm(x, gram_squared.mul_(quintic).add_(gram, alpha=cubic), x, beta=linear)
    return x
