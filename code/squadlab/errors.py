"""The one error that means "the user can mend this"."""


class UserError(ValueError):
    """A mistake in a flag or a file. The message names the cause and the mend, in a line or two."""
