"""The settings of stopping early. Importing this module does not import torch."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from activeimg.tasks.section import Section

USUAL_LEVEL = 0.95


class StopConfig(Section):
    rule: Literal["confidence", "learned"] = "confidence"
    """`learned` gives the agent a stay-or-exit action, which weighs `reward.cost`."""
    tolerance: float = Field(default=0.005, ge=0, lt=1)
    """The share of early answers that may differ from their full-budget ones."""
    guarantee: float | None = Field(default=None, ge=0.5, lt=1)
    """The confidence level, such as 0.95, at which that must hold. None only estimates it."""
    sensitivity: float | None = Field(default=None, gt=0, lt=1)
    """The least share of `sensitivity_class` to find. It is guaranteed, beside `tolerance`."""
    sensitivity_class: str | None = Field(default=None, coerce_numbers_to_str=True)
    unit: Literal["auto", "specimen", "patient"] = "auto"
    """What a guarantee takes as independent. `auto` is the patient, where patients are known."""
    calibrate: bool = True
    """Calibrate confidences on the validation split. False keeps the network's own."""
    confidence: float | None = Field(default=None, ge=0, le=1)
    """A threshold to use as it is, instead of calibrating one."""
    cost: PositiveFloat | None = None
    """The cost at which a learned rule exits. Unlike `reward.cost`, it changes no other action."""

    @property
    def level(self) -> float | None:
        """The confidence level of the guarantee, if one is wanted."""
        return self.guarantee or (None if self.sensitivity is None else USUAL_LEVEL)

    @model_validator(mode="after")
    def _refuse_idle_settings(self) -> Self:
        if self.cost is not None and self.rule != "learned":
            raise ValueError("stop.cost needs stop.rule learned")
        if (self.sensitivity is None) != (self.sensitivity_class is None):
            raise ValueError("give stop.sensitivity and stop.sensitivity_class together")
        if self.unit != "auto" and self.level is None:
            raise ValueError("stop.unit needs stop.guarantee, such as 0.95")
        return self
