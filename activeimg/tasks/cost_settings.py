"""What acquiring costs in time. Importing this module does not import torch."""

from typing import Self

from pydantic import NonNegativeFloat, model_validator

from activeimg.tasks.section import Section


class SecondsConfig(Section):
    """The time that each part of an acquisition takes on the user's instrument."""

    exposure: NonNegativeFloat = 0.0
    """For each acquisition, a preview included."""
    pixel: NonNegativeFloat = 0.0
    """For each sample read."""
    pattern_change: NonNegativeFloat = 0.0
    """To set a new LED pattern, or to select a new patch."""
    stage_move: NonNegativeFloat = 0.0
    """To reach a patch. LEDs never move the stage."""
    price: NonNegativeFloat = 0.0
    """The reward lost for each second, where a right answer earns one."""

    @property
    def given(self) -> bool:
        return any((self.exposure, self.pixel, self.pattern_change, self.stage_move))

    @model_validator(mode="after")
    def _price_only_known_times(self) -> Self:
        if self.price and not self.given:
            raise ValueError("seconds.price needs a time, such as seconds.exposure")
        return self
