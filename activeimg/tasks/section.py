"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict

ONE_OR_MANY = BeforeValidator(lambda x: x if isinstance(x, list | tuple) else [x])
"""Lets one value stand for a list of it."""


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def changed(self, **sections: Mapping[str, Any]) -> Self:
        """A copy with some keys of its sections replaced. The new values are not checked."""
        updates = {name: getattr(self, name).model_copy(update=x) for name, x in sections.items()}
        return self.model_copy(update=updates)
