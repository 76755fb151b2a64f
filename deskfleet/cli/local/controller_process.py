"""Starts a controller that lives no longer than this command.

It has a session of its own, so Ctrl-C reaches only the command, which decides what that means. Its
standard input is a pipe from here: however this process ends, the pipe closes and the fleet stops.
"""

import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from deskfleet.cli.output.terminal import SetupError, notes
from deskfleet.client import Client, FleetError
from deskfleet.private_files import make_folder, open_file, write_file

# -P keeps a `controller.py` in the user's own folder from being run in place of ours.
PYTHON = [sys.executable, "-P", "-m"]
_STOP_S = 30
_DATABASE_OUTAGE_S = 300


@dataclass(frozen=True)
class LocalFleet:
    client: Client
    token: str
    """Made for this controller alone, so it is worth nothing in a log afterwards."""
    files: str
    log: Path


def environment(changes: Mapping[str, object]) -> dict[str, str]:
    """This process's variables with `changes` laid over them. None removes one."""
    merged = {**os.environ, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def make_data_dir(data_dir: Path) -> None:
    try:
        make_folder(data_dir)
    except OSError as error:
        raise SetupError(f"Cannot use {data_dir} as the data folder: {error.strerror}.") from None


@contextmanager
def local_fleet(
    data_dir: Path, settings: Mapping[str, object], *, log: Path | None = None
) -> Iterator[LocalFleet]:
    """With a `log` elsewhere, this side writes nothing in the data folder."""
    if log is None:
        make_data_dir(data_dir)
        log = data_dir / "controller.log"
    token = secrets.token_urlsafe(24)
    attached = {
        "DESKFLEET_ATTACHED": 1,
        "DESKFLEET_DATA_DIR": data_dir.resolve(),
        "DESKFLEET_PORT": 0,
        "DESKFLEET_TOKEN": token,
        "DESKFLEET_URL": None,
    }
    with open_file(log, "ab") as errors:
        logged_before = errors.tell()
        process = subprocess.Popen(
            [*PYTHON, "controller"],
            env=environment({**settings, **attached}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
    assert process.stdin and process.stdout
    try:
        if not (line := process.stdout.readline()):
            raise SetupError(_why_not_started(process.wait(), log, logged_before))
        listening = json.loads(line)
        with Client(listening["url"], token, patience_s=_DATABASE_OUTAGE_S) as client:
            threading.Thread(target=_lose_patience, args=(process, client), daemon=True).start()
            try:
                yield LocalFleet(client, token, listening["files"], log)
            except FleetError:
                if client.patience_s:
                    raise
                raise SetupError(f"The controller stopped unexpectedly; see {log}.") from None
    finally:
        process.stdin.close()
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            # Its pods are attached to it in the same way.
            process.kill()
            process.wait()
        process.stdout.close()


@contextmanager
def sign_in_words(fleet: LocalFleet, data_dir: Path) -> Iterator[str]:
    """How to get into the console. Only a terminal gets the token, for a log has other readers."""
    url = fleet.client.url
    link = f"{url}/#token={fleet.token}"
    if notes.file.isatty():
        yield f"Watch it at {link}"
        return
    file = data_dir / f"sign-in-{url.rpartition(':')[2]}"
    write_file(file, f"{link}\n".encode())
    try:
        yield f"Watch it at {url}. A link that signs in is in {file}"
    finally:
        file.unlink(missing_ok=True)


def _lose_patience(process: "subprocess.Popen[bytes]", client: Client) -> None:
    """Nobody restarts this controller, so once it has gone there is nothing to wait for."""
    process.wait()
    client.patience_s = 0


def _why_not_started(status: int, log: Path, logged_before: int) -> str:
    with log.open("rb") as file:
        file.seek(logged_before)
        lines = file.read().decode(errors="replace").strip().splitlines()
    if status == 2 and lines:
        return lines[-1]
    return f"The controller did not start; see {log}."
