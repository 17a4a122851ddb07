"""A user's own sensor: its optional parts filled in, and the rest checked."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.errors import UserError
from activeimg.sensors.patches import MAX_ACTIONS

MAX_UNRELATED_ACTIONS = 1024


class OwnSensor(nn.Module):
    """A `Sensor` made of any object with `num_actions`, `measure` and `cost`."""

    def __init__(self, own: Any) -> None:
        super().__init__()
        self.own = own
        for name in ("num_actions", "measure", "cost"):
            _require(hasattr(own, name), f"have `{name}`")
        _require(
            isinstance(own.num_actions, Integral) and 0 < int(own.num_actions) <= MAX_ACTIONS,
            f"have a whole `num_actions` from 1 to {MAX_ACTIONS:,}, not {own.num_actions}",
        )
        self.num_actions, self.preview_cost = int(own.num_actions), getattr(own, "preview_cost", 0)
        self.repeats = bool(getattr(own, "repeats", False))
        costs = own.cost(torch.arange(self.num_actions))
        _require(
            isinstance(costs, Tensor) and costs.shape == (self.num_actions,) and (costs > 0).all(),
            "give from `cost` a (batch,) tensor of the samples read, each above zero",
        )
        self.look_cost = float(costs.float().mean())

    def prepare(self, specimens: Tensor) -> Tensor:
        return self.own.prepare(specimens) if hasattr(self.own, "prepare") else specimens

    def preview(self, specimens: Tensor) -> Tensor | None:
        return self.own.preview(specimens) if hasattr(self.own, "preview") else None

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        return self.own.measure(prepared, action, generator)

    def cost(self, action: Tensor) -> Tensor:
        return self.own.cost(action).float()

    def action_names(self) -> list[str]:
        names = self.own.action_names() if hasattr(self.own, "action_names") else None
        return list(map(str, range(self.num_actions) if names is None else names))

    def action_features(self) -> Tensor:
        """(A, F) unit vectors. By default, nothing learned of one action carries to another."""
        if hasattr(self.own, "action_features"):
            return F.normalize(self.own.action_features().float(), dim=1)
        _require(
            self.num_actions <= MAX_UNRELATED_ACTIONS,
            f"have `action_features`, as it has more than {MAX_UNRELATED_ACTIONS:,} actions",
        )
        return torch.eye(self.num_actions)

    def sample(self, specimens: Tensor, actions: Tensor | None = None) -> Tensor:
        """Seeded measurements, by default under actions from the first to the last."""
        if actions is None:
            actions = torch.linspace(0, self.num_actions - 1, len(specimens)).round().long()
        return self.measure(self.prepare(specimens), actions, torch.Generator().manual_seed(0))


def checked_sensor(build: Callable[[], Any], shape: tuple[int, int, int]) -> OwnSensor:
    """Build a sensor for images of `shape`, and refuse one that would give wrong results."""
    random = torch.Generator().manual_seed(0)
    images, others = torch.rand(2, 5, *shape, generator=random)
    untouched = images.clone()
    with torch.random.fork_rng(devices=[]):
        sensor, twin = OwnSensor(_seeded(build)), OwnSensor(_seeded(build))
        _require(not list(sensor.parameters()), "hold buffers, not parameters, which no run stores")
        measured = sensor.sample(images)
        _check_values(measured, "`measure`", range(2, 5), "(batch, …) with up to three more axes")
        preview = sensor.preview(images)
        _require(torch.equal(images, untouched), "leave the specimens unchanged")
        _require(
            torch.equal(measured, sensor.sample(images)),
            "measure the same when called again: take all noise from `generator`",
        )
        _require(
            torch.equal(measured, twin.sample(images)),
            "be the same each time that it is built: seed whatever it draws",
        )
        others[0] = images[0]
        _require(
            torch.allclose(measured[0], sensor.sample(others, torch.zeros(5).long())[0], atol=1e-5),
            "measure each specimen without regard to the others in its batch",
        )
    if preview is not None:
        _check_values(preview, "`preview`", range(4, 5), "(batch, channels, height, width)")
    _require(
        (preview is not None) == (sensor.preview_cost > 0),
        "have both a `preview` and a `preview_cost` above zero, or neither",
    )
    names, features = sensor.action_names(), sensor.action_features()
    _require(
        len(names) == len({x for x in names if x.split() == [x]}) == sensor.num_actions,
        "give from `action_names` a different name for each action, without spaces",
    )
    _require(len(features) == sensor.num_actions, "give `action_features` a row for each action")
    return sensor


def _seeded(build: Callable[[], Any]) -> Any:
    torch.default_generator.manual_seed(0)  # so that a run finds the same sensor when it is loaded
    return build()


def _check_values(values: Any, method: str, axes: range, layout: str) -> None:
    _require(
        isinstance(values, Tensor), f"give a tensor from {method}, not {type(values).__name__}"
    )
    _require(
        values.ndim in axes and len(values) == 5 and values.dtype == torch.float32,
        f"give float32 values of shape {layout} from {method}. For a batch of 5, it gave "
        f"{values.dtype} of shape {tuple(values.shape)}",
    )
    _require(values.isfinite().all(), f"give finite values from {method}")


def _require(condition: Any, duty: str) -> None:
    if not condition:
        raise UserError(f"custom.sensor must {duty}.")
