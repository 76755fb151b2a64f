"""Operations on what needs a person. Each becomes a method of both clients."""

from collections.abc import Mapping

from deskfleet.client.transport import PagedList, Plan, Request, batch_path, fetch
from deskfleet.schema.api import Changed, Counted
from deskfleet.schema.inbox_api import (
    Inbox,
    InboxGroup,
    InboxRow,
    RowNeed,
    SetAsideRequest,
    Settlement,
)
from deskfleet.schema.result import Finding, Result

_ROWS_PER_PAGE = 500


def inbox(
    *, need: RowNeed | None = None, batch: str | None = None, after: int = 0, limit: int = 50
) -> Plan[Inbox]:
    """What needs a person, with one page of the rows. `need` and `batch` narrow only the rows."""
    query = {"need": need, "batch": batch, "after": after, "limit": limit}
    return fetch(Inbox, Request("GET", "/v1/inbox", query=query))


def iter_inbox_rows(
    *, need: RowNeed | None = None, batch: str | None = None, limit: int | None = None
) -> PagedList[InboxRow]:
    """Yields the rows that need a person, oldest first, and holds only a page in memory."""

    def read(after: int) -> Plan[tuple[list[InboxRow], int | None]]:
        most = min(limit or _ROWS_PER_PAGE, _ROWS_PER_PAGE)
        page = yield from inbox(need=need, batch=batch, after=after, limit=most)
        return page.rows, page.next

    return PagedList(read, limit)


def inbox_row(batch: str, task: str) -> Plan[InboxRow]:
    """Any task as the inbox would show it, with the `cursor` to settle it by."""
    return fetch(InboxRow, Request("GET", f"{batch_path(batch, task)}/settlement"))


def settle(
    batch: str,
    task: str,
    finding: Finding,
    *,
    cells: Mapping[str, str] | None = None,
    cursor: int | None = None,
) -> Plan[Result]:
    """Say that a row is `done`, `not_done` or `set_aside`. It runs again only if `not_done`."""
    body = Settlement(finding=finding, cells=dict(cells or {}), cursor=cursor)
    path = f"{batch_path(batch, task)}/settle"
    return fetch(Result, Request("POST", path, body, idempotent=False, is_slow=True))


def set_aside(group: InboxGroup) -> Plan[Changed]:
    """Take exactly the rows of one of the inbox's `groups` out of it. They stay failed."""
    body = SetAsideRequest(need=group.need, counted=Counted(count=group.count, cursor=group.cursor))
    path = f"{batch_path(group.batch)}/set-aside"
    return fetch(Changed, Request("POST", path, body, idempotent=False, is_slow=True))
