"""The program behind `deskfleet backup` and `deskfleet restore`.

It finds the store by a controller's own variables, so no password is among its arguments.
"""

import argparse
import os
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psycopg
from pydantic import ValidationError

from controller.backup.restore import restore
from controller.backup.save import back_up
from controller.config.settings import Settings, explain_settings
from controller.errors import FatalError, StoreUnavailableError
from controller.store.database import Database, DriverError, cause_of
from deskfleet.logs import configure_logs


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["backup", "restore"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--database-only", action="store_true")
    parser.add_argument("--allow-missing-files", action="store_true")
    arguments = parser.parse_args()
    configure_logs()
    os.umask(0o077)
    # As an exception, so that a half-made backup is removed. The command passes Ctrl-C on as this.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        print(_carry_out(arguments))
    except* (FatalError, StoreUnavailableError, ValidationError, OSError) as found:
        _refuse(found.exceptions[0])
    except* (sqlite3.Error, psycopg.Error, DriverError) as found:
        cause = cause_of(found.exceptions[0])
        _refuse(FatalError(f"The database could not be copied: {cause}."))


def _carry_out(arguments: argparse.Namespace) -> str:
    settings = Settings()
    folder, allow_missing = arguments.folder, arguments.allow_missing_files
    read_only = arguments.command == "backup"
    with closing(Database(settings.database_url, read_only=read_only)) as store:
        if read_only:
            files = not arguments.database_only
            return back_up(folder, settings, store, with_files=files, allow_missing=allow_missing)
        return restore(folder, settings, store, allow_missing=allow_missing)


def _refuse(error: BaseException) -> None:
    print(explain_settings(error) if isinstance(error, ValidationError) else error)
    sys.exit(2)
