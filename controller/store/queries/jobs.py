"""Jobs, their versions, and what their `already_done` commands have said."""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import bindparam, insert, select, update

from controller.errors import NotFoundError
from controller.store.queries import file_users
from controller.store.records import remembered
from controller.store.schema import (
    JobClueRow,
    JobRow,
    JobVersionRow,
    LookupRow,
    job_clues,
    job_versions,
    jobs,
    lookups,
)
from controller.store.transaction import Transaction

_BY_KEY = remembered(select(jobs).where(jobs.c.key == bindparam("key")))
_VERSION = remembered(
    select(job_versions).filter_by(job=bindparam("job"), number=bindparam("number"))
)
_LOOKUP = select(lookups).filter_by(project=bindparam("project"), digest=bindparam("digest"))


def get(tx: Transaction, key: int) -> JobRow:
    return tx.one(JobRow, _BY_KEY, {"key": key})


def named(tx: Transaction, project: str, name: str) -> JobRow | None:
    return tx.first(JobRow, select(jobs).filter_by(project=project, name=name))


def find(tx: Transaction, project: str, name: str) -> JobRow:
    if job := named(tx, project, name):
        return job
    raise NotFoundError(f"There is no job {name!r}.")


def add(tx: Transaction, project: str, **columns: object) -> JobRow:
    new = insert(jobs).values(project=project, created_at=tx.wall, **columns)
    return tx.one(JobRow, new.returning(jobs))


def change(tx: Transaction, key: int, **columns: object) -> None:
    tx.run(update(jobs).where(jobs.c.key == key), columns)


def version(tx: Transaction, job: int, number: int) -> JobVersionRow | None:
    return tx.first(JobVersionRow, _VERSION, {"job": job, "number": number})


def add_version(tx: Transaction, job: int, number: int, definition: str) -> None:
    tx.run(insert(job_versions), vars(JobVersionRow(job, number, tx.wall, definition)))
    file_users.add(tx, get(tx, job).project, file_users.JOBS, file_users.digests_in(definition))


def by_clues(tx: Transaction, project: str, clues: Sequence[str], most: int) -> list[JobRow]:
    """In the order of the clues, and for each the newest first."""
    query = select(job_clues.c.job).filter_by(project=project).order_by(job_clues.c.job.desc())
    found = (tx.column(query.filter_by(clue=clue).limit(most)) for clue in clues)
    return [get(tx, key) for key in dict.fromkeys(chain.from_iterable(found))]


def put_clues(tx: Transaction, job: JobRow, clues: Sequence[str]) -> None:
    rows = [vars(JobClueRow(job.project, clue, job.key)) for clue in clues]
    tx.upsert(job_clues, rows)


def lookup(tx: Transaction, project: str, digest: str) -> LookupRow:
    found = tx.first(LookupRow, _LOOKUP, {"project": project, "digest": digest})
    return found or LookupRow(project, digest, 0, 0)


def add_to_lookup(tx: Transaction, more: LookupRow) -> None:
    tx.upsert(lookups, [vars(more)], add=("said_yes", "missed"))
