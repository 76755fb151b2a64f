"""Operations on batches, tasks and approvals. Each becomes a method of both clients."""

import errno
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from pydantic import RootModel

from deskfleet.client.transport import PagedList, Plan, Request, batch_path, fetch, segment
from deskfleet.filenames import file_name
from deskfleet.private_files import write_file
from deskfleet.schema import api
from deskfleet.schema.result import Reason, Result, Status

_PAGE = 500


def batch(batch: str) -> Plan[api.Batch]:
    """A batch's counts, cost and hold."""
    return fetch(api.Batch, Request("GET", batch_path(batch)))


def batches(*, limit: int | None = None) -> Plan[list[api.Batch]]:
    """The project's batches, newest first."""
    return iter_batches(limit=limit).whole()


def iter_batches(*, limit: int | None = None) -> PagedList[api.Batch]:
    """Yields what `batches` lists, and holds only a page of it in memory."""

    def read(after: int) -> Plan[tuple[list[api.Batch], int | None]]:
        query = {"limit": min(limit or 100, 100), "after": after}
        page = yield from fetch(api.BatchPage, Request("GET", "/v1/batches", query=query))
        return page.batches, page.next

    return PagedList(read, limit)


def tasks(
    batch: str,
    *,
    status: Status | None = None,
    reason: Reason | None = None,
    outcome: str | None = None,
    labels: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> Plan[list[Result]]:
    """The current state of a batch's tasks, in the order they were submitted."""
    return iter_tasks(
        batch, status=status, reason=reason, outcome=outcome, labels=labels, limit=limit
    ).whole()


def iter_tasks(
    batch: str,
    *,
    status: Status | None = None,
    reason: Reason | None = None,
    outcome: str | None = None,
    labels: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> PagedList[Result]:
    """Yields what `tasks` lists, and holds only a page of it in memory."""
    query: dict[str, object] = {
        "status": status,
        "reason": reason,
        "outcome": outcome,
        "label": [f"{name}={value}" for name, value in (labels or {}).items()],
        "limit": min(limit or _PAGE, _PAGE),
    }

    def read(after: int) -> Plan[tuple[list[Result], int | None]]:
        request = Request("GET", f"{batch_path(batch)}/tasks", query=query | {"after": after})
        page = yield from fetch(api.ResultPage, request)
        return page.results, page.next

    return PagedList(read, limit)


def finished(batch: str, *, after: int = 0, wait_s: float = 0) -> Plan[api.Finished]:
    """One page of the final results past a cursor, waiting up to `wait_s` for the first."""
    query = {"after": after, "wait_s": wait_s, "limit": _PAGE}
    return fetch(api.Finished, Request("GET", f"{batch_path(batch)}/results", query=query))


def result(batch: str, task: str) -> Plan[Result]:
    """A task's current state."""
    return fetch(Result, Request("GET", batch_path(batch, task)))


def record(batch: str, task: str) -> Plan[api.TaskRecord]:
    """Every attempt, step, event and approval of a task."""
    return fetch(api.TaskRecord, Request("GET", f"{batch_path(batch, task)}/record"))


def report(batch: str) -> Plan[api.BatchReport]:
    """A batch's cost, latency percentiles and failures by reason."""
    return fetch(api.BatchReport, Request("GET", f"{batch_path(batch)}/report"))


def file(batch: str, task: str, digest: str) -> Plan[bytes]:
    """A screenshot or a collected file of a task."""
    return (yield Request("GET", f"{batch_path(batch, task)}/files/{segment(digest)}"))


def download(
    batch: str, task: str, folder: str | Path, *, replace: bool = False
) -> Plan[list[Path]]:
    """Save a task's collected files under `folder`, and return their paths.

    If one exists with other content, raises FileExistsError and saves none, unless `replace`.
    """
    # These names come from the desktop, so they are not trusted.
    digests = {
        Path(folder, *map(file_name, PurePosixPath(collected.path).parts)): collected.digest
        for collected in (yield from record(batch, task)).files
    }
    missing = [target for target, digest in digests.items() if _digest_of(target) != digest]
    for target in missing:
        if not replace and (target.exists() or target.is_symlink()):
            raise FileExistsError(
                errno.EEXIST, "It has other content; pass replace=True", str(target)
            )
    for target in missing:
        write_file(target, (yield from file(batch, task, digests[target])))
    return list(digests)


def _digest_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def cancel(
    batch: str,
    task: str | None = None,
    *,
    status: Status | None = None,
    labels: Mapping[str, str] | None = None,
) -> Plan[api.Changed]:
    """Cancel a task, or every unfinished task of a batch that has the status and all the labels."""
    if status is None and not labels:
        return fetch(api.Changed, Request("POST", f"{batch_path(batch, task)}/cancel"))
    body = api.CancelRequest.model_validate(
        {"ids": None if task is None else [task], "status": status, "labels": labels}
    )
    return fetch(
        api.Changed, Request("POST", f"{batch_path(batch)}/cancel", body, idempotent=False)
    )


def interrupt(batch: str) -> Plan[api.Changed]:
    """Stop a batch's running tasks. Those that have not acted are queued again."""
    return fetch(api.Changed, Request("POST", f"{batch_path(batch)}/interrupt", idempotent=False))


def retry(
    batch: str,
    *,
    ids: Sequence[str] | None = None,
    reasons: Sequence[Reason] | None = None,
    outcomes: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    include_acted: bool = False,
    counted: api.RetryPreview | None = None,
) -> Plan[api.Changed]:
    """Queue failed tasks again. One that has acted needs `already_done` or `include_acted`.

    With `counted`, from `preview_retry`, it queues exactly those tasks or is refused.
    """
    filters = {"ids": ids, "reasons": reasons, "outcomes": outcomes, "labels": labels}
    exactly = {"counted": counted.model_dump(include={"count", "cursor"})} if counted else {}
    body = api.RetryRequest.model_validate(filters | {"include_acted": include_acted} | exactly)
    return fetch(api.Changed, Request("POST", f"{batch_path(batch)}/retry", body, idempotent=False))


def preview_retry(
    batch: str,
    *,
    ids: Sequence[str] | None = None,
    reasons: Sequence[Reason] | None = None,
    outcomes: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    include_acted: bool = False,
) -> Plan[api.RetryPreview]:
    """Count what `retry` would queue, and change nothing."""
    filters = {"ids": ids, "reasons": reasons, "outcomes": outcomes, "labels": labels}
    body = api.RetryRequest.model_validate(filters | {"include_acted": include_acted})
    return fetch(api.RetryPreview, Request("POST", f"{batch_path(batch)}/retry/preview", body))


def pause(batch: str) -> Plan[api.Batch]:
    """Start no more of a batch's tasks."""
    return fetch(api.Batch, Request("POST", f"{batch_path(batch)}/pause"))


def resume(batch: str, *, unattended: bool = False, machine: str | None = None) -> Plan[api.Batch]:
    """Lift a batch's holds. With `unattended`, none that needs a person to look at a machine.

    With `machine`, only that one's.
    """
    query = {"unattended": unattended, "machine": machine}
    return fetch(api.Batch, Request("POST", f"{batch_path(batch)}/resume", query=query))


def set_budget(batch: str, max_cost_usd: float | None) -> Plan[api.Batch]:
    """Set a batch's budget, or lift it with None."""
    change = api.BatchChange(max_cost_usd=max_cost_usd)
    return fetch(api.Batch, Request("PATCH", batch_path(batch), change))


def set_max_running(batch: str, max_running: int | None) -> Plan[api.Batch]:
    """Set how many of a batch's tasks may run at once, or lift the limit with None."""
    return fetch(
        api.Batch, Request("PATCH", batch_path(batch), api.BatchChange(max_running=max_running))
    )


def approvals() -> Plan[list[api.Approval]]:
    """The approvals and questions that the project's tasks are waiting on."""
    return (yield from fetch(RootModel[list[api.Approval]], Request("GET", "/v1/approvals"))).root


def approve(approval: api.Approval, note: str = "") -> Plan[api.Approval]:
    """Allow the action, or answer the question with `note`."""
    return _decide("approve", approval, note)


def deny(approval: api.Approval, note: str = "") -> Plan[api.Approval]:
    """Refuse the action. The model is shown `note`."""
    return _decide("deny", approval, note)


def _decide(verb: str, seen: api.Approval, note: str) -> Plan[api.Approval]:
    verdict = api.Verdict(note=note, index=seen.index, attempt=seen.attempt)
    path = f"{batch_path(seen.batch, seen.task)}/{verb}"
    return fetch(api.Approval, Request("POST", path, verdict, idempotent=False))
