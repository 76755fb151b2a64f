"""Operations on routines. Each becomes a method of both clients.

A job is given as `job`, its name, or as `batch`, the name of any of its batches.
"""

from deskfleet.client.transport import PagedList, Plan, Request, fetch, segment
from deskfleet.schema.routine_api import (
    DescribedVersion,
    JobRoutine,
    ReplayedRow,
    ReplayedRowPage,
    RoutineHistory,
    RoutinePage,
    RowCosts,
)

_ROWS_PER_PAGE = 1000


def routines() -> Plan[list[JobRoutine]]:
    """The project's jobs that have a `check`, each with its routine or why it has none."""

    def read(after: int) -> Plan[tuple[list[JobRoutine], int | None]]:
        page = yield from fetch(RoutinePage, Request("GET", "/v1/routines", query={"after": after}))
        return page.routines, page.next

    return PagedList(read, None).whole()


def routine(job: str | None = None, *, batch: str | None = None) -> Plan[RoutineHistory]:
    """The versions of a job's routine, and what each has done."""
    return fetch(RoutineHistory, Request("GET", _path(job, batch)))


def routine_version(
    job: str | None = None, *, version: int, batch: str | None = None
) -> Plan[DescribedVersion]:
    """One version, as steps that a person can read. Their text comes from web pages."""
    return fetch(DescribedVersion, Request("GET", f"{_path(job, batch)}/{version:d}"))


def routine_rows(
    job: str | None = None, *, version: int, batch: str | None = None, limit: int | None = None
) -> Plan[list[ReplayedRow]]:
    """The rows that a version did, whole or in part, in all of the job's batches."""
    return iter_routine_rows(job, version=version, batch=batch, limit=limit).whole()


def iter_routine_rows(
    job: str | None = None, *, version: int, batch: str | None = None, limit: int | None = None
) -> PagedList[ReplayedRow]:
    """Yields what `routine_rows` lists, and holds only a page of it in memory."""
    path = f"{_path(job, batch)}/{version:d}/rows"

    def read(after: int) -> Plan[tuple[list[ReplayedRow], int | None]]:
        query = {"limit": min(limit or _ROWS_PER_PAGE, _ROWS_PER_PAGE), "after": after}
        page = yield from fetch(ReplayedRowPage, Request("GET", path, query=query))
        return page.rows, page.next

    return PagedList(read, limit)


def row_costs(job: str | None = None, *, batch: str | None = None) -> Plan[RowCosts]:
    """What the job's rows have cost over time, with a routine or without."""
    return fetch(RowCosts, Request("GET", f"{_path(job, batch)}/costs"))


def approve_routine(
    job: str | None = None, *, version: int, batch: str | None = None
) -> Plan[RoutineHistory]:
    """Make a version the active one. It starts with one row at a time."""
    return fetch(RoutineHistory, _post(f"{_path(job, batch)}/{version:d}/approve"))


def withdraw_routine(
    job: str | None = None, *, version: int, batch: str | None = None
) -> Plan[RoutineHistory]:
    """Stop a version, also in rows under way. The job learns no other until one is approved."""
    return fetch(RoutineHistory, _post(f"{_path(job, batch)}/{version:d}/withdraw"))


def _path(job: str | None, batch: str | None) -> str:
    if job and not batch:
        return f"/v1/jobs/{segment(job)}/routine"
    if batch and not job:
        return f"/v1/batches/{segment(batch)}/routine"
    raise ValueError("give either a job's name or batch=")


def _post(path: str) -> Request:
    # Sent again later, it could undo what the fleet or somebody else has decided meanwhile.
    return Request("POST", path, idempotent=False)
