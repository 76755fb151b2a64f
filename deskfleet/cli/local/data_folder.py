"""Tells other commands where the fleet that uses a data folder listens, for as long as it lives.

The file counts only while it is locked, so one left by a killed process misleads nobody.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

_FILE = "address.json"


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None
    """None if it is the data folder's `admin-token`."""
    serves_all: bool
    """False for a `run`, which starts only its own batch."""


def publish(address: Address, data_dir: Path) -> int:
    """Returns a descriptor. The address stands until that is closed, unless another stood first."""
    import fcntl

    descriptor = os.open(data_dir / _FILE, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return descriptor
    os.ftruncate(descriptor, 0)
    os.write(descriptor, json.dumps(asdict(address)).encode())
    return descriptor


def look_up(data_dir: Path) -> Address | None:
    if sys.platform != "linux" or not (data_dir / _FILE).exists():
        return None
    import fcntl

    with (data_dir / _FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            text = file.read()
            return Address(**json.loads(text)) if text else None
    return None
