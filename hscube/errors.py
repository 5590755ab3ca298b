"""The two kinds of error whose text is written for the user."""


class HsscanError(Exception):
    """Work failed. The message says what was found and what to do, in one or two lines."""


class InputError(HsscanError, ValueError):
    """A file, setting or request was refused before any work, and nothing was changed."""
