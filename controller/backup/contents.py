"""The files that a copy of the database names, and what to do about those that are not found."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection, text

from controller.errors import FatalError, NotFoundError
from controller.store.file_store import FileStore, digest_of

_AT_ONCE = 8
# Plain SQL, since the copy may be of any format.
_SHOWING = ("steps", "approvals", "tasks")
_KEPT = "SELECT digest FROM kept_files"
_ATTACHED_OR_COLLECTED = """
    SELECT part.value FROM tasks, json_tree(tasks.{}) AS part WHERE part.key = 'digest'
"""
_CUT_SHORT = "SELECT count(*) FROM attempts WHERE reason IS NOT NULL"


def named_in(copy: Connection) -> set[str]:
    shown = (f"SELECT screenshot FROM {table} WHERE screenshot IS NOT NULL" for table in _SHOWING)
    return _values(copy, " UNION ".join([_KEPT, *shown]))


def lost_among(copy: Connection, missing: set[str]) -> set[str]:
    """Those of the missing files that a sound store would have.

    Such a store names some screenshots that it lacks: retention deletes a file before it forgets
    it, and a pod reports a step before it sends the screenshot, and may end in between.
    """
    kept = missing & _values(copy, _KEPT)
    if not kept:
        return kept
    queries = (_ATTACHED_OR_COLLECTED.format(column) for column in ("spec", "outcome"))
    if needed := kept & _values(copy, " UNION ".join(queries)):
        return needed
    # Each attempt that was cut short can explain one last screen.
    return kept if len(kept) > copy.execute(text(_CUT_SHORT)).scalar_one() else set()


def refuse_lost(lost: Collection[str], where: str, advice: str) -> None:
    if lost:
        more = f", and {len(lost) - 1:,} more" if len(lost) > 1 else ""
        raise FatalError(
            f"A file that the database names is missing or damaged in {where}: {min(lost)}{more}."
            f" {advice} To go on without what is lost, add --allow-missing-files."
        )


def forget(copy: Connection, missing: Collection[str]) -> None:
    if not missing:
        return
    copy.execute(text("CREATE TEMP TABLE missing (digest TEXT PRIMARY KEY)"))
    copy.execute(text("INSERT INTO missing VALUES (:digest)"), [{"digest": d} for d in missing])
    for table in _SHOWING:
        copy.execute(text(f"UPDATE {table} SET screenshot = NULL WHERE screenshot IN missing"))
    copy.execute(text("DELETE FROM kept_files WHERE digest IN missing"))


async def fetch(files: FileStore, digest: str) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        content = await files.get(digest)
    except NotFoundError:
        return None
    return content if digest_of(content) == digest else None


async def failing(digests: Collection[str], attempt: Callable[[str], Awaitable[bool]]) -> set[str]:
    """Tries each, a few at once, and gives those for which `attempt` said no."""
    left, failed = iter(digests), set()

    async def work() -> None:
        for digest in left:
            if not await attempt(digest):
                failed.add(digest)

    async with asyncio.TaskGroup() as group:
        for _ in range(_AT_ONCE):
            group.create_task(work())
    return failed


def _values(copy: Connection, query: str) -> set[str]:
    return set(copy.execute(text(query)).scalars())


MANIFEST = "backup.json"
FILES = "files"


class Manifest(BaseModel):
    deskfleet: str
    made_at: datetime
    """Just before the snapshot: whatever was stored earlier is in it."""
    database_sha256: str
    with_files: bool


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
