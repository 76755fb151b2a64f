"""The data folder: where it is, what it holds, and whether a fleet is running in it.

A running fleet publishes its address in a file there, so that other commands can find it. The file
counts only while it is locked, so a stale one from a killed process is ignored.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from deskfleet.cli.errors import CommandError
from deskfleet.private_files import make_folder

DEFAULT_DATA_DIR = Path(".deskfleet")
_ADDRESS_FILE = "address.json"


@dataclass(frozen=True)
class FleetAddress:
    url: str
    token: str | None
    """None if it is the data folder's `admin-token`."""
    runs_every_batch: bool
    """False for a `run`, which starts only its own batch."""

    def admin_token(self, folder: Path) -> str | None:
        path = folder / "admin-token"
        return self.token or (path.read_text().strip() if path.exists() else None)


def resolve_data_dir(given: Path | None = None) -> Path:
    return given or Path(os.environ.get("DESKFLEET_DATA_DIR") or DEFAULT_DATA_DIR)


def has_records(folder: Path, database: str | None) -> bool:
    if database and database.startswith("sqlite:///"):
        return Path(database.removeprefix("sqlite:///").partition("?")[0]).exists()
    return bool(database) or (folder / "deskfleet.db").exists()


def make_data_dir(data_dir: Path) -> None:
    try:
        make_folder(data_dir)
    except OSError as error:
        raise CommandError(f"Cannot use {data_dir} as the data folder: {error.strerror}.") from None


def publish_address(address: FleetAddress, data_dir: Path) -> int:
    """Returns a descriptor. The address is valid until it is closed, unless another came first."""
    import fcntl

    descriptor = os.open(data_dir / _ADDRESS_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return descriptor
    os.ftruncate(descriptor, 0)
    os.write(descriptor, json.dumps(asdict(address)).encode())
    return descriptor


def running_fleet(data_dir: Path) -> FleetAddress | None:
    if sys.platform != "linux" or not (data_dir / _ADDRESS_FILE).exists():
        return None
    import fcntl

    with (data_dir / _ADDRESS_FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            text = file.read()
            return FleetAddress(**json.loads(text)) if text else None
    return None
