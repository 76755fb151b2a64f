"""Attempts, and what each has recorded: steps, events, and whether it has acted."""

import json
from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, func, insert, select, update

from controller.store import schema
from controller.store.queries import used_keys
from controller.store.schema import AttemptRow, EventRow, StepRow, attempts, events, steps
from controller.store.transaction import Transaction

_IS_THIS = attempts.c.key == bindparam("this")
_ADD = insert(attempts)
_CLOSE = update(attempts).where(_IS_THIS).returning(attempts.c.pod)
_WAS_LOST = select(attempts.c.lost).where(_IS_THIS)
_PROJECT = select(schema.batches.c.project).where(
    _IS_THIS, schema.batches.c.key == attempts.c.batch
)
_ACTED = [
    update(schema.leases).where(schema.leases.c.attempt == bindparam("this")).values(acted=True),
    update(attempts).where(_IS_THIS).values(acted=True),
    update(schema.tasks).where(schema.tasks.c.key == bindparam("task_key")).values(acted=True),
]
_LAST_SCREENSHOT = (
    select(steps.c.screenshot)
    .where(steps.c.attempt == bindparam("this"), steps.c.screenshot.is_not(None))
    .order_by(steps.c.index.desc())
    .limit(1)
)
_TARGET_SCREENSHOTS = select(steps.c.screenshot).where(
    steps.c.attempt == bindparam("this"), steps.c.index < 0
)


def last_key(tx: Transaction) -> int:
    return used_keys.highest(tx, attempts)


def note_old_row(tx: Transaction, task: schema.TaskRow) -> None:
    """The task is about to get other values. Its attempts keep those that they acted with."""
    these = update(attempts).filter_by(task=task.key, acted=True, old_row=None)
    tx.run(these.values(old_row=json.dumps(task.spec_field("row")), old_version=task.version))


def of_task(tx: Transaction, task: int) -> list[AttemptRow]:
    return tx.all(AttemptRow, select(attempts).filter_by(task=task).order_by(attempts.c.number))


def add(tx: Transaction, key: int, task: schema.TaskRow, number: int, pod: str) -> None:
    whose = {"task": task.key, "batch": task.batch, "number": number, "pod": pod}
    tx.run(_ADD, whose | {"key": key, "started_at": tx.wall})


def close(tx: Transaction, key: int, **columns: object) -> str:
    """Gives the name of its pod."""
    return str(tx.run(_CLOSE, {"this": key, "ended_at": tx.wall} | columns).scalar_one())


def was_ended_by_pod(tx: Transaction, key: int) -> bool:
    """Of an attempt that has no lease."""
    return tx.run(_WAS_LOST, {"this": key}).scalar() is False


def project_of(tx: Transaction, key: int) -> str | None:
    """None once it has been deleted."""
    return tx.run(_PROJECT, {"this": key}).scalar()


def mark_acted(tx: Transaction, acting: Iterable[schema.LeaseRow]) -> None:
    first_time = [{"this": row.attempt, "task_key": row.task} for row in acting if not row.acted]
    for statement in _ACTED:
        tx.run_many(statement, first_time)


def steps_of(tx: Transaction, key: int, first: int = 0) -> list[StepRow]:
    query = select(steps).where(steps.c.attempt == key, steps.c.index >= first)
    return tx.all(StepRow, query.order_by(steps.c.index))


def put_steps(tx: Transaction, new: Sequence[StepRow]) -> None:
    tx.upsert(steps, [*map(vars, new)], replace=("body", "seconds", "screenshot"))


def target_screenshots(tx: Transaction, key: int) -> list[str | None]:
    """None in place of each that is no longer stored."""
    return tx.column(_TARGET_SCREENSHOTS, {"this": key})


def add_target_screenshots(tx: Transaction, key: int, digests: set[str]) -> None:
    known = target_screenshots(tx, key)
    new = enumerate(digests.difference(known), start=len(known) + 1)
    put_steps(tx, [StepRow(key, -number, tx.wall, "", None, digest) for number, digest in new])


def last_screenshot(tx: Transaction, key: int) -> str | None:
    return tx.run(_LAST_SCREENSHOT, {"this": key}).scalar()


def events_of(tx: Transaction, key: int) -> list[EventRow]:
    query = select(events).filter_by(attempt=key).order_by(events.c.at, events.c.index)
    return tx.all(EventRow, query)


def add_events(tx: Transaction, new: Sequence[EventRow]) -> None:
    tx.upsert(events, [*map(vars, new)])


def lowest_event_index(tx: Transaction, key: int) -> int:
    return tx.number(select(func.min(events.c.index)).where(events.c.attempt == key))
