"""The one exception that nbprofile raises for input it cannot use."""

from __future__ import annotations


class ProfileError(Exception):
    """A refusal. The message names the file, the cause and what to do.

    `path` is the file that could not be opened, or None, and `cause` is the rest of the message.
    """

    # Tracebacks show the name that users import.
    __module__ = "nbprofile"

    def __init__(self, cause: str = "", *, path: str | None = None) -> None:
        super().__init__(cause if path is None else f"Cannot open {path}: {cause}")
        self.cause, self.path = cause, path
