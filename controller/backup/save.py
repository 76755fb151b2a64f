"""Makes a backup. It only reads the store, and takes no lock that a pod would wait for."""

import asyncio
import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from controller.backup import contents
from controller.backup.contents import FILES, MANIFEST, Manifest, sha256_of
from controller.config.settings import VERSION, Settings
from controller.errors import FatalError
from controller.store import database_copy
from controller.store.database import Database
from controller.store.file_store import FileStore, path_of
from controller.store.migrate import format_of
from controller.store.sqlite_snapshot import DATABASE, whole_folder


def back_up(
    backup: Path, settings: Settings, database: Database, *, with_files: bool, allow_missing: bool
) -> str:
    """Gives what to tell the user."""
    location = settings.files_location
    if os.path.lexists(backup):
        raise FatalError(f"{backup} exists, and a backup replaces nothing. Name a new folder.")
    if not backup.parent.is_dir():
        raise FatalError(f"There is no folder {backup.parent} to put the backup in.")
    if database.is_sqlite and not database.file.is_file():
        raise _no_records(database)
    made_at = datetime.now(UTC)
    with whole_folder(backup) as folder:
        database_copy.copy_database(database, folder / DATABASE)
        with database_copy.open_copy(folder / DATABASE) as copy:
            if format_of(copy.connection) is None:
                raise _no_records(database)
            tasks = database_copy.count_tasks(copy)
            named = database_copy.named_files(copy) if with_files else set()
            save = partial(_save_file, FileStore(location, read_only=True), folder)
            missing = asyncio.run(contents.failing(named, save))
            if not allow_missing:
                advice = "Check that DESKFLEET_FILES is as the fleet has it."
                lost = contents.lost_among(copy, _still_kept(database, missing))
                contents.refuse_lost(lost, location, advice)
            database_copy.forget_files(copy, missing)
        manifest = Manifest(
            deskfleet=VERSION,
            made_at=made_at,
            database_sha256=sha256_of(folder / DATABASE),
            with_files=with_files,
        )
        _write(folder / MANIFEST, f"{manifest.model_dump_json(indent=2)}\n".encode())

    said = f"Backed up {database_copy.describe(database)} to {backup}. Tasks: {tasks:,}."
    if not with_files:
        return f"{said} It holds no files: a restore needs those of {location}."
    said += f" Files: {len(named) - len(missing):,}."
    return said + (f" Left out, since the store lacks them: {len(missing):,}." if missing else "")


def _still_kept(database: Database, missing: set[str]) -> set[str]:
    """The others have been deleted with their tasks since the snapshot."""
    if not missing:
        return missing
    with database.reading() as tx:
        return missing & database_copy.kept_files(tx)


def _no_records(database: Database) -> FatalError:
    return FatalError(
        f"There are no records in {database_copy.describe(database)}. "
        "Give the fleet's --data-dir, or set its DESKFLEET_DATABASE."
    )


async def _save_file(files: FileStore, backup: Path, digest: str) -> bool:
    content = await contents.fetch(files, digest)
    if content is not None:
        await asyncio.to_thread(_write, backup / FILES / path_of(digest), content)
    return content is not None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
