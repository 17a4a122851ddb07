"""The settings of Weights & Biases."""

from activeimg.tasks.section import Section


class WandbConfig(Section):
    enabled: bool = False
    offline: bool = False
    project: str = "activeimg"
    entity: str | None = None
