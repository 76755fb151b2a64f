"""Finds tasks to delete, and deletes them and their batch with every row that belongs to them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, delete, exists, func, select

from controller.store import schema, scopes
from controller.store.queries import batches, files, lanes, used_keys, webhooks
from controller.store.queries.tasks import remove_labels
from controller.store.records import Record, select_for, stored_size
from controller.store.schema import BatchRow, TaskRow, attempts, deliveries, tasks
from controller.store.transaction import Transaction, pages
from deskfleet.schema.result import Status

_OF_ATTEMPTS = (
    schema.steps,
    schema.events,
    schema.approvals,
    schema.inputs,
    schema.frames,
    schema.permits,
)


class ChosenTask(Record):
    key: int
    id: str
    status: Status
    acted: bool
    steps: int
    has_key: bool
    chars: int


def describe(tx: Transaction, keys: Sequence[int]) -> Iterator[ChosenTask]:
    query = select_for(
        ChosenTask,
        tasks,
        has_key=tasks.c.key_digest.is_not(None),
        chars=stored_size(tasks.c.spec) + func.coalesce(stored_size(tasks.c.produced), 0),
    ).order_by(tasks.c.key)
    for page in pages(keys):
        yield from tx.all(ChosenTask, query.where(tasks.c.key.in_(page)))


def _is_older(cutoff: float) -> ColumnElement[bool]:
    # A duplicate has the `finished_at` of its owner, however new it is.
    return (tasks.c.finished_at < cutoff) & (tasks.c.created_at < cutoff)


def ended_before(tx: Transaction, batch: int, cutoff: float) -> list[int]:
    query = select(tasks.c.key).where(tasks.c.batch == batch, _is_older(cutoff))
    return tx.column(query.order_by(tasks.c.key))


def batches_older_than(tx: Transaction, cutoff: float, after: int, limit: int) -> list[BatchRow]:
    """Those that have a task which is as old, or none at all."""
    table = schema.batches
    own = exists().where(tasks.c.batch == table.c.key)
    query = select(table).where(table.c.key > after, table.c.created_at < cutoff)
    query = query.where(own.where(_is_older(cutoff)) | ~own)
    return tx.all(BatchRow, query.order_by(table.c.key).limit(limit))


def remove_tasks(tx: Transaction, batch: BatchRow, gone: Sequence[TaskRow]) -> None:
    """None of them may be running. What they cost stays with the batch and the project."""
    keys = [task.key for task in gone]
    tx.erases = True
    used_keys.remember(tx, tasks, attempts)
    for page in pages(tx.column(select(attempts.c.key).where(attempts.c.task.in_(keys)))):
        files.release_of_attempts(tx, page)
        for table in _OF_ATTEMPTS:
            tx.run(delete(table).where(table.c.attempt.in_(page)))
    files.release_of_tasks(tx, batch.project, keys)
    remove_labels(tx, gone)
    _remove_messages(tx, batch, deliveries.c.task.in_([task.id for task in gone]))
    for column in (attempts.c.task, schema.offers.c.task, schema.lessons.c.task, tasks.c.key):
        tx.run(delete(column.table).where(column.in_(keys)))
    lanes.leave(tx, batch.key, filter(None, (lanes.member(task, task.status) for task in gone)))
    for counters, count in Counter(map(batches.Counters.of, gone)).items():
        batches.recount(tx, batch.key, counters, None, count)


def _remove_messages(tx: Transaction, batch: BatchRow, *which: ColumnElement[bool]) -> None:
    for hook in webhooks.of_project(tx, batch.project):
        tx.run(delete(deliveries).filter_by(webhook=hook.key, batch=batch.name).where(*which))


def remove_batch(tx: Transaction, batch: BatchRow) -> None:
    """It must have no task left."""
    tx.erases = True
    used_keys.remember(tx, schema.batches)
    _remove_messages(tx, batch)
    for table in (schema.holds, schema.histories):
        tx.run(delete(table).filter_by(**scopes.batch(batch.project, batch.key)._asdict()))
    tx.run(delete(schema.batches).filter_by(key=batch.key))
    tx.topics.add(("batch", batch.key))
