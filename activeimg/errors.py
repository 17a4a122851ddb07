"""The errors that a user can act on."""


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the fix."""


class DivergenceError(UserError):
    """Training produced a loss or a weight that is not finite."""
