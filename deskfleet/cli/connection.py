"""Finds the fleet that a command is meant for."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from deskfleet.cli.commands.options import DEFAULT_DATA_DIR
from deskfleet.cli.local import data_folder
from deskfleet.cli.output.terminal import SetupError

if TYPE_CHECKING:
    from deskfleet.client import Client

_PATIENCE_S = 300
_Purpose = Literal["look", "steer"]


def resolve_data_dir(given: Path | None = None) -> Path:
    return given or Path(os.environ.get("DESKFLEET_DATA_DIR") or DEFAULT_DATA_DIR)


def data_dir_flag(folder: Path) -> str:
    """What a suggested command needs to reach this folder, in this terminal or in a new one."""
    if folder == DEFAULT_DATA_DIR == resolve_data_dir() and not os.environ.get("DESKFLEET_URL"):
        return ""
    return f" --data-dir {shlex.quote(str(folder))}"


def has_records(folder: Path, database: str | None) -> bool:
    if database and database.startswith("sqlite:///"):
        return Path(database.removeprefix("sqlite:///").partition("?")[0]).exists()
    return bool(database) or (folder / "deskfleet.db").exists()


def look(data_dir: Path | None, database: str | None) -> AbstractContextManager["Client"]:
    """For a command that changes nothing. A stopped fleet's records are opened read-only."""
    return _connect(data_dir, database, "look")


def connect(data_dir: Path | None, database: str | None) -> AbstractContextManager["Client"]:
    """For a command that changes something. A stopped fleet does that, and none of its chores."""
    return _connect(data_dir, database, "steer")


@contextmanager
def _connect(data_dir: Path | None, database: str | None, purpose: _Purpose) -> Iterator["Client"]:
    """DESKFLEET_URL's fleet, unless a flag says otherwise. Else the data folder's, live or not."""
    folder = resolve_data_dir(data_dir)
    if os.environ.get("DESKFLEET_URL") and not (data_dir or database):
        with _reach(None, None) as client:
            yield client
    elif live := data_folder.look_up(folder):
        with _reach(live.url, live.token or _stored_token(folder)) as client:
            yield client
    else:
        database = database or os.environ.get("DESKFLEET_DATABASE")
        with _open_records(folder, database, purpose) as client:
            yield client


def connect_to_served() -> "Client":
    """A fleet that will run what it is sent."""
    folder = resolve_data_dir()
    if not os.environ.get("DESKFLEET_URL"):
        if (live := data_folder.look_up(folder)) and live.serves_all:
            token = os.environ.get("DESKFLEET_TOKEN") or live.token or _stored_token(folder)
            return _reach(live.url, token)
        if not os.environ.get("DESKFLEET_TOKEN"):
            raise SetupError(
                "Set DESKFLEET_URL and DESKFLEET_TOKEN to a fleet's, "
                "start one with `deskfleet serve`, or use `deskfleet run`."
            )
    return _reach(None, None)


def _stored_token(folder: Path) -> str | None:
    path = folder / "admin-token"
    return path.read_text().strip() if path.exists() else None


def _reach(url: str | None, token: str | None) -> "Client":
    from deskfleet.client import Client

    # A wrong URL should be told at once, and a restart in the middle of a long wait sat out.
    client = Client(url, token, patience_s=2)
    client.fleet()
    client.patience_s = _PATIENCE_S
    return client


@contextmanager
def _open_records(folder: Path, database: str | None, purpose: _Purpose) -> Iterator["Client"]:
    from deskfleet.cli.local.controller_process import local_fleet

    if not has_records(folder, database):
        raise SetupError(
            f"There are no records in {folder}. Give a run's --data-dir (and its --database, if "
            "it had one), or set DESKFLEET_URL and DESKFLEET_TOKEN."
        )
    settings: dict[str, object] = {
        "DESKFLEET_BROKER": None,
        "DESKFLEET_DATABASE": database,
        "DESKFLEET_HOST": None,
        "DESKFLEET_METRICS_PORT": None,
        "DESKFLEET_PURPOSE": purpose,
    }
    with ExitStack() as stack:
        log = None
        if purpose == "look":
            # This side removes it, so that a controller that was killed leaves no copy behind.
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-"))
            settings["TMPDIR"], log = scratch, Path(scratch, "controller.log")
        yield stack.enter_context(local_fleet(folder, settings, log=log)).client
