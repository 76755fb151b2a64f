"""Tasks: their results, one at a time and by the page, their approvals, and their whole record."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from controller.errors import NotFoundError
from controller.store import queries, schema
from controller.store.queries.approvals import ApprovalWithTask
from controller.store.queries.tasks import ResultFilter, ResultRow
from controller.store.schema import BatchRow, EventRow, RoutineRow, TaskRow, to_datetime
from controller.store.transaction import Transaction
from controller.views.batches import read_batch
from deskfleet import limits
from deskfleet.schema import api
from deskfleet.schema.record import ActionTarget, EventKind, Step
from deskfleet.schema.result import TOKEN_KINDS, Result, Status
from deskfleet.schema.routine import HandOver, HandOverCause
from deskfleet.schema.routine_api import ReplayedRow, ReplayedRowPage

# One output may be 1 MiB, and takes ten times that once it is parsed.
_PAGE_CHARS = 2 * limits.MIB
_READ_AT_ONCE = 64


def read_result(row: ResultRow) -> Result:
    spec, produced = json.loads(row.spec), json.loads(row.produced or "{}")
    shown = {
        "batch": row.batch_name,
        "steps": row.steps + (row.running_steps or 0),
        "replayed_steps": row.replayed_steps + (row.running_replayed_steps or 0),
        "tokens": {kind: getattr(row, f"{kind}_tokens") for kind in TOKEN_KINDS},
        "answer": produced.get("answer"),
        "output": produced.get("output"),
        "files": [file["path"] for file in produced.get("files", [])],
        "labels": spec.get("labels", {}),
        "row": spec.get("row", {}),
        "row_types": spec.get("row_types", {}),
        "key": row.row_key,
        "rehearsal": row.is_void and row.status != Status.CANCELLED,
    }
    return Result.model_validate(vars(row) | shown)


def result_of(tx: Transaction, task: TaskRow) -> Result:
    return read_result(queries.tasks.result(tx, task.key))


def list_results(
    tx: Transaction, batch: BatchRow, only: ResultFilter, after: int, limit: int
) -> api.ResultPage:
    found, more = _page(partial(queries.tasks.page, tx, batch.key, only), "key", after, limit)
    return api.ResultPage(results=[*map(read_result, found)], next=found[-1].key if more else None)


def finished_after(tx: Transaction, batch: BatchRow, after: int, limit: int) -> api.Finished:
    """Results in the order they came, with the cursor for later ones."""
    found, more = _page(
        partial(queries.tasks.finished_after, tx, batch.key), "finish", after, limit
    )
    return api.Finished(
        results=[*map(read_result, found)],
        cursor=max((row.finish or 0 for row in found), default=after),
        more=more,
        batch=read_batch(tx, batch),
    )


def finished_if_any(
    tx: Transaction, batch: BatchRow, after: int, limit: int
) -> api.Finished | None:
    """None while there is no new result, and one may yet come."""
    if batch.is_open and batch.finishes <= after:
        return None
    page = finished_after(tx, batch, after, limit)
    return page if page.results or not batch.is_open else None


def list_replayed(tx: Transaction, version: RoutineRow, after: int, limit: int) -> ReplayedRowPage:
    read = partial(queries.tasks.of_routine, tx, version.job, version.number)
    found, more = _page(read, "key", after, limit)
    rows = [ReplayedRow(result=read_result(row), hand_over=_hand_over(tx, row)) for row in found]
    return ReplayedRowPage(rows=rows, next=found[-1].key if more else None)


def _hand_over(tx: Transaction, task: TaskRow) -> HandOver | None:
    """Its message quotes the row or the page, so it is kept only in the pod's event."""
    if task.hand_over is None:
        return None
    opening = HandOverCause(task.hand_over).opening
    said = [
        event["text"].removeprefix(opening)
        for attempt in queries.attempts.of_task(tx, task.key)
        for event in map(_dated, queries.attempts.events_of(tx, attempt.key))
        if event["kind"] == EventKind.ROUTINE and event["text"].startswith(opening)
    ]
    return HandOver(cause=HandOverCause(task.hand_over), message=said[-1] if said else "")


def _page(
    read: Callable[[int, int], list[ResultRow]], order: str, after: int, limit: int
) -> tuple[list[ResultRow], bool]:
    """Up to `limit` rows, but fewer if they are large, and whether more follow."""
    found: list[ResultRow] = []
    size = 0
    while True:
        wanted = min(_READ_AT_ONCE, limit + 1 - len(found))
        part = read(getattr(found[-1], order) if found else after, wanted)
        for row in part:
            if len(found) == limit or size >= _PAGE_CHARS:
                return found, True
            found.append(row)
            size += len(row.produced or "")
        if len(part) < wanted:
            return found, False


def live_result_of(tx: Transaction, task: TaskRow) -> api.LiveResult:
    return _live_result(queries.tasks.result(tx, task.key))


def _live_result(row: ResultRow) -> api.LiveResult:
    return api.LiveResult(**dict(read_result(row)), holder=holder_of(row))


def list_live(tx: Transaction, project: str, limit: int) -> api.LivePage:
    return api.LivePage(results=[*map(_live_result, queries.tasks.running(tx, project, limit))])


def holder_of(lease: schema.TakeoverColumns) -> api.Holder | None:
    if lease.taken_over_until is None:
        return None
    # A takeover that began before an upgrade has no name and no start.
    since = None if lease.taken_over_at is None else to_datetime(lease.taken_over_at)
    return api.Holder(name=lease.holder or "somebody", since=since)


def read_record(tx: Transaction, task: TaskRow, since: tuple[int, int] = (0, 0)) -> api.TaskRecord:
    """`since` is an attempt's number and a step's index. The steps before it are left out."""
    attempts = queries.attempts.of_task(tx, task.key)
    row = queries.tasks.result(tx, task.key)
    lease = None if row.running_steps is None else queries.leases.of_task(tx, task)
    latest = last_screenshot(tx, lease) if lease else None
    return api.TaskRecord(
        task=task.parse_spec(),
        result=read_result(row),
        attempts=[_attempt(tx, attempt, *since) for attempt in attempts],
        screenshot=latest or task.screenshot,
        files=_collected(task),
        taken_over=row.taken_over_until is not None,
        holder=holder_of(row),
    )


def last_screenshot(tx: Transaction, lease: schema.LeaseRow) -> str | None:
    """Of an attempt's steps. A replayed step may have one only before an action."""
    if not lease.replayed_steps:
        return queries.attempts.last_screenshot(tx, lease.attempt)
    stored = {None, *queries.attempts.target_screenshots(tx, lease.attempt)}
    for row in reversed(queries.attempts.steps_of(tx, lease.attempt)):
        if row.screenshot:
            return row.screenshot
        if before_actions := _step(row, stored).target_screenshots():
            return before_actions[-1]
    return None


def require_file_of(tx: Transaction, task: TaskRow, digest: str) -> None:
    """Files are shared by content, so knowing a digest must not be enough to read one."""
    spec = task.parse_spec()
    given = [item.digest for item in (*spec.files, *spec.examples)]
    own = (task.screenshot, *given, *(file["digest"] for file in _collected(task)))
    if digest not in own and not queries.files.is_screenshot_of(tx, task.key, digest):
        raise NotFoundError(f"Task {task.id!r} has no such file.")


def read_approval(row: ApprovalWithTask) -> api.Approval:
    return api.Approval(
        **json.loads(row.body),
        screenshot=row.screenshot,
        batch=row.batch_name,
        task=row.task_id,
        attempt=row.number,
        asked_at=to_datetime(row.asked_at),
        expires_at=to_datetime(row.expires_at),
        taken_over=row.taken_over_until is not None,
        holder=holder_of(row),
        decision=json.loads(row.decision) if row.decision else None,
    )


def open_question(tx: Transaction, attempt: int) -> api.Approval | None:
    waiting = queries.approvals.first_open(tx, attempt)
    return read_approval(queries.approvals.with_task(tx, waiting)) if waiting else None


def _collected(task: TaskRow) -> list[Any]:
    return list(json.loads(task.produced or "{}").get("files", []))


def _attempt(
    tx: Transaction, attempt: schema.AttemptRow, number: int, index: int
) -> api.AttemptRecord:
    first = index if attempt.number == number else 0
    steps = queries.attempts.steps_of(tx, attempt.key, first) if attempt.number >= number else []
    stored = {None, *queries.attempts.target_screenshots(tx, attempt.key)}
    recorded = {
        "row": json.loads(attempt.old_row or "null"),
        "version": attempt.old_version,
        "steps": [_step(step, stored) for step in steps],
        "events": [*map(_dated, queries.attempts.events_of(tx, attempt.key))],
        "approvals": [*map(read_approval, queries.approvals.of_attempt(tx, attempt.key))],
    }
    return api.AttemptRecord.model_validate(vars(attempt) | recorded)


def _step(row: schema.StepRow, stored: set[str | None]) -> Step:
    apart = {"screenshot": row.screenshot, "seconds": json.loads(row.seconds or "{}")}
    step = Step.model_validate(apart | _dated(row))
    for action in step.actions:
        if action.target and action.target.screenshot not in stored:
            # Its places go too, or they would be taken for those of the screenshot before the step.
            action.target = ActionTarget(label=action.target.label)
    return step


def _dated(row: EventRow) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(row.body)
    return body | {"at": body.get("at") or row.at}
