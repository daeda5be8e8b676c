"""Failures that a user can act on."""


class ImsError(Exception):
    """The job could not be done. `hint` is the next step."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".strip()


class UsageError(ImsError):
    """Wrong usage or unusable input."""

    exit_code = 2


class UnavailableError(ImsError):
    """A part is missing and cannot be had now, so callers may go on without it."""
