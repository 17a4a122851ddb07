"""The settings of stopping early. Importing this module does not import torch."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from activeimg.tasks.section import Section


class StopConfig(Section):
    rule: Literal["confidence", "learned"] = "confidence"
    """`learned` gives the agent a stay-or-exit action, which weighs `reward.cost`."""
    tolerance: float = Field(default=0.005, ge=0, lt=1)
    """The share of calibration specimens whose early answer may differ from their final one."""
    confidence: float | None = Field(default=None, ge=0, le=1)
    """A threshold to use as it is, instead of calibrating one."""
    cost: PositiveFloat | None = None
    """The cost at which a learned rule exits. Unlike `reward.cost`, it changes no other action."""

    @model_validator(mode="after")
    def _price_only_a_learned_rule(self) -> Self:
        if self.cost is not None and self.rule != "learned":
            raise ValueError("stop.cost needs stop.rule learned")
        return self
