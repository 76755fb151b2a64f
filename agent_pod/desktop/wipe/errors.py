"""The one way in which a wipe fails."""

from deskfleet.errors import DeskfleetError


class WipeError(DeskfleetError):
    """The sandbox must serve no further task. The text says why, and holds nothing of a task's."""
