"""The commands `backup` and `restore`, which work on the store itself and not through a fleet."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from deskfleet.cli.connection import data_dir_flag, resolve_data_dir
from deskfleet.cli.local import data_folder
from deskfleet.cli.output.terminal import SetupError, say, show

StoreDir = Annotated[
    Path | None, Option("--data-dir", metavar="DIR", help="The fleet's data folder.")
]
StoreDatabase = Annotated[
    str | None,
    Option(
        "--database",
        envvar="DESKFLEET_DATABASE",
        metavar="URL",
        help="The fleet's PostgreSQL. Give a URL with a password in the variable.",
    ),
]
AllowMissing = Annotated[
    bool, Option("--allow-missing-files", metavar="", help="Go on without files that are lost.")
]


def backup(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new folder for the backup.")],
    data_dir: StoreDir = None,
    database: StoreDatabase = None,
    database_only: Annotated[
        bool, Option("--database-only", metavar="", help="For files that have their own backup.")
    ] = False,
    allow_missing_files: AllowMissing = False,
) -> None:
    """Copy a fleet's database and files, while it runs or not."""
    flags = {"--database-only": database_only, "--allow-missing-files": allow_missing_files}
    show(_on_store("backup", folder, flags, data_dir, database))


def restore(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="What `backup` made.")],
    data_dir: StoreDir = None,
    database: StoreDatabase = None,
    allow_missing_files: AllowMissing = False,
) -> None:
    """Put a backup into an empty store, and hold it until you have said what was done since."""
    flags = {"--allow-missing-files": allow_missing_files}
    show(_on_store("restore", folder, flags, data_dir, database))
    where = data_dir_flag(data_dir) if data_dir else ""
    if database and database != os.environ.get("DESKFLEET_DATABASE"):
        where += " --database URL"
    say(
        "The fleet is held: no task starts, and the backup's tokens and webhooks do not work.\n"
        f"See what is in doubt, and how to decide: deskfleet restored list{where}",
        "yellow",
    )


def _on_store(
    order: str, folder: Path, flags: dict[str, bool], data_dir: Path | None, database: str | None
) -> str:
    from deskfleet.cli.local.controller_process import PYTHON, environment

    if sys.platform != "linux":
        raise SetupError(
            f"Run `{order}` where the controller runs: see docs/how-to/back-up-and-restore.md."
        )
    if not database:
        _refuse_other_store(order, data_dir)
    settings = {
        "DESKFLEET_DATA_DIR": resolve_data_dir(data_dir),
        "DESKFLEET_DATABASE": database,
        "DESKFLEET_LOG_LEVEL": "error",
    }
    given = [flag for flag, is_given in flags.items() if is_given]
    with subprocess.Popen(
        [*PYTHON, "controller.backup", *given, "--", order, folder],
        env=environment(settings),
        stdout=subprocess.PIPE,
        text=True,
        # So that it gets one signal, from here, and can clear up undisturbed.
        start_new_session=True,
    ) as process:
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        before = {n: signal.getsignal(n) for n in stops if signal.getsignal(n) != signal.SIG_IGN}
        for number in before:
            signal.signal(number, lambda *_: process.terminate())
        try:
            said = process.communicate()[0].strip()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    if process.returncode == 2:
        raise SetupError(said)
    if process.returncode:
        say(f"The {order} did not finish.", "red")
        raise Exit(1)
    return said


def _refuse_other_store(order: str, data_dir: Path | None) -> None:
    """A folder can hold an old SQLite store beside the fleet that is meant."""
    folder = resolve_data_dir(data_dir)
    live, url = data_folder.look_up(folder), os.environ.get("DESKFLEET_URL", "").rstrip("/")
    is_named = data_dir or os.environ.get("DESKFLEET_DATA_DIR")
    if url and not is_named and not (live and live.url == url):
        raise SetupError(
            f"`{order}` works on the store itself, not through DESKFLEET_URL. Run it where the "
            "controller runs, and give the fleet's --data-dir or set its DESKFLEET_DATABASE."
        )
    # SQLite keeps this file for as long as a controller has the database open.
    if live and not (folder / "deskfleet.db-wal").exists():
        raise SetupError(
            f"The fleet that runs in {folder} keeps its records elsewhere. "
            "Set DESKFLEET_DATABASE as it has it."
        )
