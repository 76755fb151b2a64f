"""The copies of screenshots in a data folder, which commands save and a deletion removes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deskfleet.filenames import file_name

_TYPES = ("png", "jpeg")


def folder_of(data_dir: Path, batch: str) -> Path:
    return data_dir / "screens" / file_name(batch)


def remove(data_dir: Path, batch: str, tasks: Iterable[str] | None = None) -> None:
    """Those of these tasks, or else all of the batch's."""
    folder = folder_of(data_dir, batch)
    if not folder.is_dir():
        return
    if tasks is None:
        files = (file for kind in _TYPES for file in folder.glob(f"*.{kind}"))
    else:
        files = (folder / f"{file_name(task)}.{kind}" for task in tasks for kind in _TYPES)
    for file in files:
        file.unlink(missing_ok=True)
    # It stays if anything is left in it.
    with suppress(OSError):
        folder.rmdir()
