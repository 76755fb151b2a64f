"""The fleets that are running in a data folder, so that commands find them and no two share a task.

Each `run` or `serve` keeps a file there, which says what it runs and where it listens. The file
counts only while it is locked, so that of a killed process is ignored.
"""

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from deskfleet.cli.errors import CommandError
from deskfleet.cli.local.data_folder import make_data_dir

_GUARD = "running.lock"


@dataclass(frozen=True)
class RunningFleet:
    batch: str | None
    """The one batch that a `run` starts. None for `serve`, which starts every batch."""
    pid: int
    url: str | None = None
    token: str | None = None
    """None if it is the data folder's `admin-token`."""

    def admin_token(self, folder: Path) -> str | None:
        path = folder / "admin-token"
        return self.token or (path.read_text().strip() if path.exists() else None)


class Registration:
    """This process's fleet. It counts as running until `descriptor` is closed everywhere."""

    def __init__(self, data_dir: Path, batch: str | None) -> None:
        """Refuses if another fleet would start the same tasks: neither could then stop them."""
        import fcntl

        make_data_dir(data_dir)
        self._fleet = RunningFleet(batch, os.getpid())
        self._path = data_dir / f"running-{secrets.token_hex(4)}.json"
        with _guarded(data_dir, to_write=True):
            found = _read_all(data_dir)
            self.others = [fleet for fleet in found.values() if fleet]
            for other in self.others:
                if problem := _overlap(batch, other, data_dir):
                    raise CommandError(problem)
            for path, fleet in found.items():
                if fleet is None:
                    path.unlink(missing_ok=True)
            self.descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            self._write(self._fleet)

    def publish(self, url: str, token: str | None) -> None:
        with _guarded(self._path.parent, to_write=True):
            self._write(replace(self._fleet, url=url, token=token))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self.descriptor)

    def _write(self, fleet: RunningFleet) -> None:
        os.ftruncate(self.descriptor, 0)
        os.pwrite(self.descriptor, json.dumps(asdict(fleet)).encode(), 0)


def running_fleets(data_dir: Path) -> list[RunningFleet]:
    if sys.platform != "linux" or not (data_dir / _GUARD).exists():
        return []
    with _guarded(data_dir, to_write=False):
        return [fleet for fleet in _read_all(data_dir).values() if fleet]


def running_fleet(data_dir: Path) -> RunningFleet | None:
    """One that can be reached. Any will do, because they share their records."""
    return next((fleet for fleet in running_fleets(data_dir) if fleet.url), None)


def refuse_beside_serve(data_dir: Path) -> None:
    """As a `Registration` would, for a run that does not know its batch's name yet."""
    for other in running_fleets(data_dir):
        if other.batch is None:
            raise CommandError(_overlap("any", other, data_dir))


def _overlap(batch: str | None, other: RunningFleet, data_dir: Path) -> str | None:
    where = f"in {data_dir} (process {other.pid})"
    if other.batch is None:
        return batch and (
            f"`deskfleet serve` is running {where}, and would run this batch too. "
            "Use `deskfleet submit --wait`."
        )
    if batch is None:
        return (
            f"`deskfleet run` is running batch {other.batch} {where}. "
            "Let it end first, or give this fleet another --data-dir."
        )
    if batch == other.batch:
        return (
            f"Another `deskfleet run` is running batch {batch} {where}, so this one has changed "
            "nothing. Let it end, or stop it with Ctrl-C there."
        )
    return None


@contextmanager
def _guarded(data_dir: Path, *, to_write: bool) -> Iterator[None]:
    """Of two that start at once, one sees the other. Nobody reads a file that is half written."""
    import fcntl

    flags = os.O_RDWR | os.O_CREAT if to_write else os.O_RDONLY
    descriptor = os.open(data_dir / _GUARD, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if to_write else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _read_all(data_dir: Path) -> dict[Path, RunningFleet | None]:
    return {path: _read(path) for path in sorted(data_dir.glob(f"running-{'[0-9a-f]' * 8}.json"))}


def _read(path: Path) -> RunningFleet | None:
    """None if its fleet has ended."""
    import fcntl

    try:
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return RunningFleet(**json.load(file))
    except FileNotFoundError:
        pass
    return None
