"""The errors that end a command with a message and exit status 2, instead of a traceback."""

from deskfleet.errors import DeskfleetError


class CommandError(DeskfleetError):
    """The command's input is wrong, or this machine is not set up for it."""


def user_message(error: Exception) -> str | None:
    """What to print for an error that the user can fix. None for a bug."""
    from pydantic import ValidationError

    from deskfleet.taskfiles import describe_errors

    if isinstance(error, DeskfleetError):
        return str(error)
    if isinstance(error, ValidationError):
        return "\n".join(describe_errors(error))
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
