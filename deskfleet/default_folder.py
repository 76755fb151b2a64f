"""The data folder that commands and the controller use when none is named."""

import os
from pathlib import Path

from deskfleet.errors import DeskfleetError

LOCAL_FOLDER = Path(".deskfleet")
# Release 0.1.0 left these in whatever folder it was tried in. They record no real work.
_TRIALS = {"demo", "rehearsal"}


class NoHomeError(DeskfleetError):
    pass


def default_data_dir() -> Path:
    """One for the user, so that a command knows which rows are done wherever it is typed."""
    return LOCAL_FOLDER if _is_in_use(LOCAL_FOLDER) else user_data_dir()


def user_data_dir() -> Path:
    """By the XDG Base Directory Specification, which has a relative path ignored."""
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    try:
        return (base if base.is_absolute() else Path.home() / ".local/share") / "deskfleet"
    except RuntimeError:
        raise NoHomeError("This user has no home folder. Set DESKFLEET_DATA_DIR.") from None


def _is_in_use(folder: Path) -> bool:
    try:
        names = {entry.name for entry in folder.iterdir()}
    except OSError:
        # One that cannot be read may hold records, and using it gives the error.
        return os.path.lexists(folder)
    return not names or not names <= _TRIALS
