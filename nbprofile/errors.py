"""The one exception that nbprofile raises for input it cannot use."""


class ProfileError(Exception):
    """A refusal. The message names the file, the cause and what to do."""

    # Tracebacks show the name that users import.
    __module__ = "nbprofile"
