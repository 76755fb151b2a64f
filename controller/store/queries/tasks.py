"""Tasks: by key, by id, and as results by the page. No page costs more for lying deep in a batch.

Each change of status also updates the counts of the batch, its project and its lanes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    Boolean,
    Column,
    Executable,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    true,
    update,
)

from controller.errors import NotFoundError
from controller.store import schema
from controller.store.queries import file_users, lanes, used_keys
from controller.store.queries.attempts import note_old_row
from controller.store.queries.batches import Counters, recount
from controller.store.queries.batches import get as get_batch
from controller.store.records import select_for
from controller.store.schema import (
    BatchRow,
    TaskLabelRow,
    TaskRow,
    batches,
    leases,
    task_labels,
    tasks,
)
from controller.store.transaction import Transaction, pages
from deskfleet.schema.pools import DEFAULT_POOL
from deskfleet.schema.result import Reason, Status

_LARGEST_KEY = 2**63 - 1
_BY_KEY = select(tasks).where(tasks.c.key == bindparam("key"))
_BY_KEYS = (
    select(tasks).where(tasks.c.key.in_(bindparam("keys", expanding=True))).order_by(tasks.c.key)
)
_BY_ID = select(tasks).filter_by(batch=bindparam("batch"), id=bindparam("id"))
_DELETE_LABEL = delete(task_labels).filter_by(**{c.key: bindparam(c.key) for c in task_labels.c})
_UNFINISHED = [status for status in Status if not status.is_final]
_PAGE = 2000
_CHANGE = update(tasks).where(tasks.c.key == bindparam("this"))


class NewTask(NamedTuple):
    """The columns that a task has from its row. Their order is stored data, as in `correction`."""

    id: str
    spec: str
    model: str
    host: str
    priority: int
    max_cost_usd: float | None
    lookup_wait_s: float | None = None
    row_key: str | None = None
    key_digest: str | None = None
    value_digests: str | None = None
    row_files: str | None = None
    job: int = 0
    version: int | None = None
    account: str = ""
    pool: str = DEFAULT_POOL
    is_remote: bool = False

    @classmethod
    def of(cls, task: TaskRow) -> "NewTask":
        return cls(*(getattr(task, name) for name in cls._fields))


class NamedTask(schema.TaskSpec):
    status: Status
    acted: bool
    is_void: bool
    host: str
    job: int
    version: int | None
    row_key: str | None
    key_digest: str | None
    value_digests: str | None


def _blank(column: Column[Any]) -> Any:
    kind = column.type
    return (
        None
        if column.nullable
        else ""
        if isinstance(kind, Text)
        else False
        if isinstance(kind, Boolean)
        else 0
    )


BLANK = replace(TaskRow(*map(_blank, tasks.c)), status=Status.QUEUED, pool=DEFAULT_POOL)
"""What a new task starts from."""


class ResultRow(TaskRow, schema.TakeoverColumns):
    batch_name: str
    running_steps: int | None
    """A running attempt's steps are on its lease until it ends."""
    running_replayed_steps: int | None


class ResultFilter(NamedTuple):
    status: Status | None = None
    reason: Reason | None = None
    labels: Sequence[tuple[str, str]] = ()
    outcome: str | None = None


_RESULTS = (
    select_for(
        ResultRow,
        tasks,
        leases,
        batch_name=batches.c.name,
        running_steps=leases.c.steps,
        running_replayed_steps=leases.c.replayed_steps,
    )
    .join_from(tasks, batches, batches.c.key == tasks.c.batch)
    .outerjoin(leases, leases.c.task == tasks.c.key)
)
_FINISHED = (
    _RESULTS.where(tasks.c.batch == bindparam("of_batch"), tasks.c.finish > bindparam("after"))
    .order_by(tasks.c.finish)
    .limit(bindparam("most"))
)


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
    for part in pages(list(dict.fromkeys(ids))):
        found = {task.id: task for task in with_ids(tx, batch, part)}
        yield from (found.get(task_id) or find(tx, batch, task_id) for task_id in part)


def with_ids(tx: Transaction, batch: BatchRow, ids: Sequence[str]) -> list[NamedTask]:
    statement = _with_ids(tx.dialect)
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


def by_keys(tx: Transaction, keys: Iterable[int]) -> list[TaskRow]:
    """With no other condition, so that no plan can read the whole of a batch."""
    return tx.all(TaskRow, _BY_KEYS, {"keys": list(keys)})


def first_of(tx: Transaction, batch: int) -> TaskRow | None:
    return tx.first(TaskRow, select(tasks).filter_by(batch=batch).order_by(tasks.c.key).limit(1))


def without_keys(tx: Transaction, batch: int) -> Iterator[NamedTask]:
    """All of a batch's, in the order of submission."""
    query = select_for(NamedTask, tasks).where(tasks.c.batch == batch, tasks.c.row_key.is_(None))
    query, after = query.order_by(tasks.c.key).limit(_PAGE), 0
    while found := tx.all(NamedTask, query.where(tasks.c.key > after)):
        yield from found
        after = found[-1].key


def unfinished_ids(tx: Transaction, batch: int, *, started: bool) -> Sequence[tuple[int, str]]:
    """With each one's key. Those that are queued, and if asked those that have `started`."""
    statuses = _UNFINISHED if started else [Status.QUEUED]
    query = select(tasks.c.key, tasks.c.id).filter_by(batch=batch).order_by(tasks.c.key)
    return tx.tuples(query.where(tasks.c.status.in_(statuses)))


def queued_after(tx: Transaction, batch: int, key: int, most: int) -> list[TaskRow]:
    query = select(tasks).filter_by(batch=batch, status=Status.QUEUED).where(tasks.c.key > key)
    return tx.all(TaskRow, query.order_by(tasks.c.key).limit(most))


def has_fresh_work(tx: Transaction, batch: int) -> bool:
    """Whether a task that is not in doubt has yet to end."""
    fresh = tasks.c.status.in_(_UNFINISHED), ~tasks.c.in_doubt, tasks.c.duplicate_of.is_(None)
    return bool(tx.column(select(tasks.c.key).filter_by(batch=batch).where(*fresh).limit(1)))


def last_key(tx: Transaction) -> int:
    return used_keys.highest(tx, tasks)


def save(tx: Transaction, changes: Sequence[tuple[TaskRow | None, TaskRow]]) -> list[TaskRow]:
    """Writes each task whole, over what this transaction has read of it, or as a new one.

    Gives them as they are stored. One that has ended and has no `finish` gets the next.
    """
    # Keys chosen here keep the order of submission, and tie labels on with no second query.
    keys = count(last_key(tx) + 1) if any(old is None for old, _ in changes) else count()
    by_batch: defaultdict[int, list[tuple[TaskRow | None, TaskRow]]] = defaultdict(list)
    for old, new in changes:
        by_batch[new.batch].append((old, new if old else replace(new, key=next(keys))))
    return [task for batch, each in by_batch.items() for task in _save(tx, batch, each)]


def _save(
    tx: Transaction, batch: int, changes: list[tuple[TaskRow | None, TaskRow]]
) -> list[TaskRow]:
    moves: Counter[tuple[Counters | None, Counters]] = Counter()
    finishes = count(get_batch(tx, batch).finishes + 1)
    for at, (old, new) in enumerate(changes):
        before = Counters.of(old) if old else None
        if new.status.is_final and new.finish is None:
            changes[at] = old, replace(new, finish=next(finishes))
            if before and before.status == new.status:
                # Only a change of status counts as a finish.
                moves[before, Counters(Status.QUEUED)] += 1
                before = Counters(Status.QUEUED)
        moves[before, Counters.of(new)] += 1
    rows = {new.key: vars(new) for _, new in changes}
    tx.run_many(insert(tasks), [rows[new.key] for old, new in changes if old is None])
    tx.run_many(_CHANGE, [_but_key(new) for old, new in changes if old])
    file_users.note_columns(tx, rows)
    respecified = [(old, new) for old, new in changes if not old or old.spec != new.spec]
    remove_labels(tx, (old for old, _ in respecified if old))
    tx.run_many(insert(task_labels), _label_rows(new for _, new in respecified))
    for old, new in changes:
        if old and old.acted and old.spec != new.spec:
            note_old_row(tx, old)
    members = [
        (old and lanes.member(old, old.status), lanes.member(new, new.status))
        for old, new in changes
    ]
    lanes.leave(tx, batch, [was for was, now in members if was and was != now])
    lanes.enter(tx, batch, [now for was, now in members if now and was != now])
    for (before, after), moved in moves.items():
        recount(tx, batch, before, after, moved)
    return [new for _, new in changes]


def _but_key(task: TaskRow) -> dict[str, Any]:
    columns = vars(task) | {"this": task.key}
    del columns["key"]
    return columns


def remove_labels(tx: Transaction, these: Iterable[TaskRow]) -> None:
    """Each by its whole key, since no index begins with the task."""
    tx.run_many(_DELETE_LABEL, _label_rows(these))


def _label_rows(these: Iterable[TaskRow]) -> list[dict[str, Any]]:
    return [
        vars(TaskLabelRow(task.batch, name, value, task.key))
        for task in these
        if '"labels"' in task.spec
        for name, value in task.spec_field("labels").items()
    ]


def change(tx: Transaction, task: TaskRow, status: Status, **columns: object) -> None:
    """For columns that its lane does not depend on."""
    tx.run(_CHANGE, {"this": task.key, "status": status, **columns})
    file_users.note_columns(tx, {task.key: columns})
    recount(tx, task.batch, Counters.of(task), Counters.of(task, status=status, **columns))
    was, now = lanes.member(task, task.status), lanes.member(task, status)
    if was != now:
        lanes.leave(tx, task.batch, filter(None, [was]))
        lanes.enter(tx, task.batch, filter(None, [now]))


def result(tx: Transaction, task: int) -> ResultRow:
    return tx.one(ResultRow, _RESULTS.where(tasks.c.key == task))


def page(tx: Transaction, batch: int, only: ResultFilter, after: int, most: int) -> list[ResultRow]:
    """In the order of submission."""
    query, order = _RESULTS.where(tasks.c.batch == batch), tasks.c.key
    if only.status is not None:
        query = query.where(tasks.c.status == only.status)
    if only.reason is not None:
        # The status follows from the reason. Naming it keeps the search off the queued tasks.
        ended = Status.CANCELLED if only.reason == Reason.CANCELLED else Status.FAILED
        query = query.where(tasks.c.reason == only.reason, tasks.c.status == ended)
    if only.outcome is not None:
        query = query.where(tasks.c.outcome == only.outcome, tasks.c.status == Status.FAILED)
    for name, value in only.labels:
        label = task_labels.alias()
        query = query.join(label, label.c.task == tasks.c.key).where(
            label.c.batch == batch, label.c.name == name, label.c.value == value
        )
        # The same order, but read from the label's own index, so a rare label is found at once.
        order = label.c.task
    return tx.all(ResultRow, query.where(order > after).order_by(order).limit(most))


def of_routine(tx: Transaction, job: int, number: int, after: int, most: int) -> list[ResultRow]:
    """The rows that a version replayed or began to, in the order of submission."""
    own = tasks.c.job == job, tasks.c.routine == number
    query = _RESULTS.where(*own, tasks.c.key > after)
    return tx.all(ResultRow, query.order_by(tasks.c.key).limit(most))


def finished_after(tx: Transaction, batch: int, finish: int, limit: int) -> list[ResultRow]:
    """In the order in which they finished."""
    return tx.all(ResultRow, _FINISHED, {"of_batch": batch, "after": finish, "most": limit})


def running(tx: Transaction, project: str, limit: int) -> list[ResultRow]:
    leased = select(leases.c.task).where(leases.c.project == project)
    first = leased.order_by(leases.c.attempt).limit(limit).correlate(None)
    return tx.all(ResultRow, _RESULTS.where(tasks.c.key.in_(first)).order_by(leases.c.attempt))
