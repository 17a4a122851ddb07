"""What acquiring costs in time. Importing this module does not import torch."""

from activeimg.tasks.section import Section


class SecondsConfig(Section):
    """The time that each part of an acquisition takes on the user's instrument."""
