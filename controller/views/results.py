"""Results, one at a time and by the page. No page costs more for lying deep in a large batch."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from controller.store.queries import tasks as rows
from controller.store.schema import batches, leases, moment, task_labels, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.api import Holder, LivePage, LiveResult, ResultPage
from deskfleet.schema.result import TOKEN_KINDS, Reason, Result, Status

# A running attempt's steps are on its lease until it ends.
RESULTS = (
    select(tasks, batches.c.name.label("batch_name"), leases.c.steps.label("running_steps"))
    .join(batches, batches.c.key == tasks.c.batch)
    .outerjoin(leases, leases.c.task == tasks.c.key)
)


def read_result(row: Row[Any]) -> Result:
    spec, outcome = json.loads(row.spec), json.loads(row.outcome or "{}")
    return Result.model_validate(
        row._asdict()
        | {
            "batch": row.batch_name,
            "steps": row.steps + (row.running_steps or 0),
            "tokens": {kind: getattr(row, f"{kind}_tokens") for kind in TOKEN_KINDS},
            "answer": outcome.get("answer"),
            "output": outcome.get("output"),
            "labels": spec.get("labels", {}),
            "row": spec.get("row", {}),
        }
    )


def result_of(tx: Transaction, task: Row[Any]) -> Result:
    return read_result(tx.run(RESULTS.where(tasks.c.key == task.key)).one())


def list_results(
    tx: Transaction,
    batch: Row[Any],
    *,
    status: Status | None = None,
    reason: Reason | None = None,
    labels: Sequence[tuple[str, str]] = (),
    after: int = 0,
    limit: int = 100,
) -> ResultPage:
    query, order = RESULTS.where(tasks.c.batch == batch.key), tasks.c.key
    if status is not None:
        query = query.where(tasks.c.status == status.value)
    if reason is not None:
        # The status follows from the reason. Naming it keeps the search off the queued tasks.
        ended = Status.CANCELLED if reason == Reason.CANCELLED else Status.FAILED
        query = query.where(tasks.c.reason == reason.value, tasks.c.status == ended.value)
    for name, value in labels:
        label = task_labels.alias()
        query = query.join(label, label.c.task == tasks.c.key).where(
            label.c.batch == batch.key, label.c.name == name, label.c.value == value
        )
        # The same order, but read from the label's own index, so a rare label is found at once.
        order = label.c.task
    found = tx.all(query.where(order > after).order_by(order).limit(limit + 1))
    more = len(found) > limit
    return ResultPage(results=_results(found[:limit]), next=found[limit - 1].key if more else None)


def finished_after(
    tx: Transaction, batch: Row[Any], after: int, limit: int
) -> tuple[list[Result], int, bool]:
    """Results in the order they came, the cursor for later ones, and whether more are ready."""
    query = RESULTS.where(tasks.c.batch == batch.key, tasks.c.finish > after)
    found = tx.all(query.order_by(tasks.c.finish).limit(limit + 1))
    page = found[:limit]
    return _results(page), page[-1].finish if page else after, len(found) > limit


def list_running(tx: Transaction, project: str, limit: int) -> ResultPage:
    running = select(leases.c.task).where(leases.c.project == project)
    first = running.order_by(leases.c.attempt).limit(limit).correlate(None)
    query = RESULTS.where(tasks.c.key.in_(first)).order_by(leases.c.attempt)
    return ResultPage(results=_results(tx.all(query)))


def _results(found: Sequence[Row[Any]]) -> list[Result]:
    return [read_result(row) for row in found]


COLUMNS = (leases.c.taken_over_until, leases.c.taken_over_at, leases.c.holder)
_HELD = (
    select(batches.c.name, tasks.c.id, *COLUMNS)
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .join(batches, batches.c.key == leases.c.batch)
    .where(leases.c.taken_over_until.is_not(None))
)


def holder_of(lease: Row[Any] | None) -> Holder | None:
    """`lease` needs only `COLUMNS`."""
    if lease is None or lease.taken_over_until is None:
        return None
    # A takeover that began before an upgrade has no name and no start.
    return Holder(
        name=lease.holder or "somebody",
        since=None if lease.taken_over_at is None else moment(lease.taken_over_at),
    )


def live_result(tx: Transaction, task: Row[Any]) -> LiveResult:
    holder = holder_of(rows.lease_of(tx, task))
    return LiveResult(**dict(result_of(tx, task)), holder=holder)


def list_live(tx: Transaction, project: str, limit: int) -> LivePage:
    held = tx.all(_HELD.where(leases.c.project == project))
    holders = {(row.name, row.id): holder_of(row) for row in held}
    return LivePage(
        results=[
            LiveResult(**dict(result), holder=holders.get((result.batch, result.id)))
            for result in list_running(tx, project, limit).results
        ]
    )
