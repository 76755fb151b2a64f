"""Results, one at a time and by the page, and who has a running task's mouse and keyboard."""

import json

from controller.store import queries
from controller.store.queries.results import ResultRow
from controller.store.schema import BatchRow, TakeoverColumns, TaskRow, to_datetime
from controller.store.transaction import Transaction
from controller.views.batches import read_batch
from deskfleet.models import ModelSpec
from deskfleet.schema.api import Finished, Holder, LivePage, LiveResult, ResultPage
from deskfleet.schema.result import TOKEN_KINDS, Result


def read_result(row: ResultRow) -> Result:
    spec, outcome = json.loads(row.spec), json.loads(row.outcome or "{}")
    shown = {
        "batch": row.batch_name,
        "steps": row.steps + (row.running_steps or 0),
        "tokens": {kind: getattr(row, f"{kind}_tokens") for kind in TOKEN_KINDS},
        "answer": outcome.get("answer"),
        "output": outcome.get("output"),
        "labels": spec.get("labels", {}),
        "row": spec.get("row", {}),
    }
    return Result.model_validate(vars(row) | shown)


def result_of(tx: Transaction, task: TaskRow) -> Result:
    return read_result(queries.results.get(tx, task.key))


def page_of(found: list[ResultRow], limit: int) -> ResultPage:
    """`found` has one row more than `limit` if there is a next page."""
    cursor = found[limit - 1].key if len(found) > limit else None
    return ResultPage(results=[read_result(row) for row in found[:limit]], next=cursor)


def finished_after(
    tx: Transaction, models: dict[str, ModelSpec], batch: BatchRow, after: int, limit: int
) -> Finished:
    """Results in the order they came, with the cursor for later ones."""
    found = queries.results.finished_after(tx, batch.key, after, limit + 1)
    return Finished(
        results=[read_result(row) for row in found[:limit]],
        cursor=max((row.finish or 0 for row in found[:limit]), default=after),
        more=len(found) > limit,
        batch=read_batch(tx, models, batch),
    )


def live_result(row: ResultRow) -> LiveResult:
    return LiveResult(**dict(read_result(row)), holder=holder_of(row))


def list_live(tx: Transaction, project: str, limit: int) -> LivePage:
    return LivePage(results=[*map(live_result, queries.results.running(tx, project, limit))])


def holder_of(lease: TakeoverColumns) -> Holder | None:
    if lease.taken_over_until is None:
        return None
    # A takeover that began before an upgrade has no name and no start.
    since = None if lease.taken_over_at is None else to_datetime(lease.taken_over_at)
    return Holder(name=lease.holder or "somebody", since=since)
