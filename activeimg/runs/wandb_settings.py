"""The settings of Weights & Biases."""

from pydantic import Field

from activeimg.tasks.section import Section


class WandbConfig(Section):
    enabled: bool = False
    offline: bool = False
    project: str = "activeimg"
    entity: str | None = None
    group: str | None = Field(default=None, coerce_numbers_to_str=True)
    """None is the name of a comparison's folder, and no group for a run on its own."""
    images: bool = False
    """Upload specimens' pixels, which may be patient data."""
    model: bool = True
    """Upload the trained model as an artifact."""
