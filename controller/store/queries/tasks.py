"""Tasks, one at a time or by id. Each change of status also updates the batch's counts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from sqlalchemy import ARRAY, Executable, Text, bindparam, func, insert, select, true, update

from controller.errors import NotFoundError
from controller.store.queries import batches
from controller.store.records import select_for
from controller.store.schema import BatchRow, TaskRow, TaskSpec, task_labels, tasks
from controller.store.transaction import Transaction, pages
from deskfleet.schema.result import Status
from deskfleet.schema.task import Task

_LARGEST_KEY = 2**63 - 1
_BY_KEY = select(tasks).where(tasks.c.key == bindparam("key"))
_BY_ID = select(tasks).filter_by(batch=bindparam("batch"), id=bindparam("id"))
_CHANGE = update(tasks).where(tasks.c.key == bindparam("this"))


class NamedTask(TaskSpec):
    status: Status


def get(tx: Transaction, key: int) -> TaskRow:
    return tx.one(TaskRow, _BY_KEY, {"key": key})


def get_if_exists(tx: Transaction, key: int) -> TaskRow | None:
    return tx.first(TaskRow, _BY_KEY, {"key": key}) if 0 < key <= _LARGEST_KEY else None


def find(tx: Transaction, batch: BatchRow, task_id: str) -> TaskRow:
    if task := tx.first(TaskRow, _BY_ID, {"batch": batch.key, "id": task_id}):
        return task
    raise NotFoundError(f"Batch {batch.name!r} has no task {task_id!r}.")


def find_all(tx: Transaction, batch: BatchRow, ids: Sequence[str]) -> Iterator[NamedTask | TaskRow]:
    """Each once, in the order named. Refuses an unknown id."""
    for page in pages(list(dict.fromkeys(ids))):
        found = {task.id: task for task in with_ids(tx, batch, page)}
        yield from (found.get(task_id) or find(tx, batch, task_id) for task_id in page)


def with_ids(tx: Transaction, batch: BatchRow, ids: Sequence[str]) -> list[NamedTask]:
    statement = _with_ids(tx.connection.dialect.name)
    return tx.all(NamedTask, statement, {"batch": batch.key, "ids": list(ids)})


@cache
def _with_ids(dialect: str) -> Executable:
    in_batch = select_for(NamedTask, tasks).where(tasks.c.batch == bindparam("batch"))
    if dialect == "sqlite":
        return in_batch.where(tasks.c.id.in_(bindparam("ids", expanding=True)))
    # Given a list, PostgreSQL reads the whole of a batch that it takes for small. The limit holds
    # it to one lookup for each id.
    wanted = func.unnest(bindparam("ids", type_=ARRAY(Text))).table_valued("id").render_derived()
    found = in_batch.where(tasks.c.id == wanted.c.id).limit(1).lateral()
    return select(found).select_from(wanted.join(found, true()))


def add(tx: Transaction, batch: int, new: Sequence[Task], specs: Mapping[str, str]) -> None:
    """Queues the tasks. `specs` has the JSON of each, by its id."""
    shared = {"batch": batch, "status": Status.QUEUED, "created_at": tx.now, "queued_at": tx.now}
    for page in pages(new):
        # Keys chosen here keep the order of submission, and tie labels on with no second query.
        first = (tx.run(select(func.max(tasks.c.key))).scalar() or 0) + 1
        rows = [
            shared
            | {"key": key, "id": task.id, "spec": specs[str(task.id)], "model": task.model}
            | {"priority": task.priority, "max_cost_usd": task.max_cost_usd}
            for key, task in enumerate(page, first)
        ]
        labels = [
            {"batch": batch, "task": key, "name": name, "value": value}
            for key, task in enumerate(page, first)
            for name, value in task.labels.items()
        ]
        tx.run_many(insert(tasks), rows)
        tx.run_many(insert(task_labels), labels)
    batches.recount(tx, batch, None, Status.QUEUED, len(new))


def change(tx: Transaction, task: TaskRow, status: Status, **columns: object) -> None:
    tx.run(_CHANGE, {"this": task.key, "status": status, **columns})
    batches.recount(tx, task.batch, task.status, status)


def fresh_start(tx: Transaction) -> dict[str, object]:
    """The columns of an ended task that is queued again."""
    cleared = dict.fromkeys(("reason", "message", "outcome", "finished_at", "finish"))
    return cleared | {"queued_at": tx.now, "losses": 0, "repeats": 0}
