"""The data folder: where it is, and whether it holds records."""

import os
import shlex
from pathlib import Path

from deskfleet.cli.errors import CommandError
from deskfleet.default_folder import LOCAL_FOLDER, NoHomeError, default_data_dir
from deskfleet.private_files import make_folder


def resolve_data_dir(given: Path | None = None) -> Path:
    return given or Path(os.environ.get("DESKFLEET_DATA_DIR") or default_data_dir())


def is_default(folder: Path) -> bool:
    """Whether a command finds it unaided, both with this terminal's variables and without."""
    try:
        return folder == default_data_dir() == resolve_data_dir()
    except NoHomeError:
        return False


def refuse_overlooked_records(file: Path, folder: Path) -> None:
    """A folder that has records of its own is found only from inside. Its rows would run again."""
    beside = file.parent / LOCAL_FOLDER
    if os.access(beside / "deskfleet.db", os.F_OK) and beside.resolve() != folder.resolve():
        raise CommandError(
            f"The records in {beside} may say that rows of {file} are done, but from here the data "
            f"folder is {folder}. Choose with --data-dir {shlex.quote(str(beside))}, or "
            f"--data-dir {shlex.quote(str(folder))}."
        )


def has_records(folder: Path, database: str | None) -> bool:
    if database and database.startswith("sqlite:///"):
        return Path(database.removeprefix("sqlite:///").partition("?")[0]).exists()
    return bool(database) or (folder / "deskfleet.db").exists()


def make_data_dir(data_dir: Path) -> None:
    try:
        make_folder(data_dir)
    except OSError as error:
        raise CommandError(f"Cannot use {data_dir} as the data folder: {error.strerror}.") from None
