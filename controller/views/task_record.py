"""The whole record of a task: its attempts, with their steps, events and approvals."""

import json
from typing import Any

from controller.errors import NotFoundError
from controller.store import queries
from controller.store.queries.approvals import ApprovalWithTask
from controller.store.schema import AttemptRow, EventRow, TaskRow, to_datetime
from controller.store.transaction import Transaction
from controller.views.results import holder_of, read_result
from deskfleet.schema.api import Approval, AttemptRecord, TaskRecord


def read_record(tx: Transaction, task: TaskRow) -> TaskRecord:
    records = [_attempt(tx, attempt) for attempt in queries.attempts.of_task(tx, task.key)]
    row = queries.results.get(tx, task.key)
    is_running = row.running_steps is not None
    screenshots = [s.screenshot for s in records[-1].steps if s.screenshot] if is_running else []
    return TaskRecord(
        task=task.parse_spec(),
        result=read_result(row),
        attempts=records,
        screenshot=screenshots[-1] if screenshots else task.screenshot,
        files=_collected(task),
        taken_over=row.taken_over_until is not None,
        holder=holder_of(row),
    )


def require_file_of(tx: Transaction, task: TaskRow, digest: str) -> None:
    """Files are shared by content, so knowing a digest must not be enough to read one."""
    spec = task.parse_spec()
    given = [item.digest for item in (*spec.files, *spec.examples)]
    own = (task.screenshot, *given, *(file["digest"] for file in _collected(task)))
    if digest not in own and not queries.files.is_screenshot_of(tx, task.key, digest):
        raise NotFoundError(f"Task {task.id!r} has no such file.")


def read_approval(row: ApprovalWithTask) -> Approval:
    return Approval(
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


def _collected(task: TaskRow) -> list[Any]:
    return list(json.loads(task.outcome or "{}").get("files", []))


def _attempt(tx: Transaction, attempt: AttemptRow) -> AttemptRecord:
    steps = queries.attempts.steps_of(tx, attempt.key)
    recorded = {
        "steps": [_dated(step) | {"screenshot": step.screenshot} for step in steps],
        "events": [*map(_dated, queries.attempts.events_of(tx, attempt.key))],
        "approvals": [*map(read_approval, queries.approvals.of_attempt(tx, attempt.key))],
    }
    return AttemptRecord.model_validate(vars(attempt) | recorded)


def _dated(row: EventRow) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(row.body)
    return body | {"at": body.get("at") or row.at}
