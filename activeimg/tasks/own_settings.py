"""The settings of a user's own parts. Importing this module does not import torch."""

from activeimg.tasks.section import Section


class ClassifierConfig(Section):
    """A network of the user's choice, in place of the built-in classifier."""


class CustomConfig(Section):
    """A sensor or a reward from the user's own module."""
