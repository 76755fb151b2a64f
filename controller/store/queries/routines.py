"""Routines' versions, the lessons that they are learned from, and the leases that replay them."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import bindparam, delete, exists, func, insert, select, update

from controller.store import schema
from controller.store.queries.leases import signal_where
from controller.store.records import remembered, select_for
from controller.store.schema import (
    JobRow,
    LearningRow,
    LessonRow,
    RoutineBodyRow,
    RoutineRow,
    attempts,
    batches,
    jobs,
    lanes,
    leases,
    lessons,
    routine_bodies,
    routines,
    tasks,
)
from controller.store.transaction import Transaction
from deskfleet.schema.routine import HandOverCause
from deskfleet.schema.routine_api import RoutineState

_OF_BEHAVIOUR: dict[str, Any] = {name: bindparam(name) for name in ("job", "behaviour")}
_LEARNING = remembered(select(schema.learning).filter_by(**_OF_BEHAVIOUR))
_LEARNED = tuple(column.key for column in schema.learning.c if not column.primary_key)
_VERSION = select(routines).filter_by(job=bindparam("job"), number=bindparam("number"))
_IN_STATE = remembered(select(routines).filter_by(**_OF_BEHAVIOUR, state=bindparam("state")))
_CHANGE = update(routines).filter_by(job=bindparam("of_job"), number=bindparam("of_number"))
_IS_REPLAYING = leases.c.branch.is_not(None) & leases.c.hand_over.is_(None)
_WITH_QUEUED = select(jobs).where(
    schema.JOB_HAS_ROUTINE,
    select(lanes.c.job).filter_by(job=jobs.c.key).limit(1).scalar_subquery().is_not(None),
)
_LARGEST_NUMBER = 2**31 - 1


class ShownAttempt(schema.TaskSpec):
    """An attempt that still has its screenshots, with its task."""

    batch_name: str
    attempt_key: int
    number: int
    started_at: schema.Date


_SHOWN = (
    select_for(
        ShownAttempt,
        tasks,
        attempts,
        batch_name=batches.c.name,
        attempt_key=attempts.c.key,
        started_at=attempts.c.started_at,
    )
    .join_from(tasks, attempts, attempts.c.task == tasks.c.key)
    .join(batches, batches.c.key == tasks.c.batch)
    .where(~attempts.c.trimmed)
)


def learning(tx: Transaction, job: int, behaviour: str) -> LearningRow:
    found = tx.first(LearningRow, _LEARNING, {"job": job, "behaviour": behaviour})
    return found or LearningRow(job, behaviour)


def put_learning(tx: Transaction, row: LearningRow) -> None:
    tx.upsert(schema.learning, [vars(row)], replace=_LEARNED)


def lessons_of(tx: Transaction, job: int, behaviour: str) -> list[LessonRow]:
    """Oldest first."""
    query = select(lessons).filter_by(job=job, behaviour=behaviour)
    return tx.all(LessonRow, query.order_by(lessons.c.attempt))


def count_lessons(tx: Transaction, job: int, behaviour: str) -> int:
    query = select(func.count()).select_from(lessons)
    return tx.number(query.filter_by(job=job, behaviour=behaviour))


def add_lesson(tx: Transaction, row: LessonRow) -> None:
    tx.run(insert(lessons), vars(row))


def remove_lessons(tx: Transaction, job: int, behaviour: str, but: Collection[int] = ()) -> None:
    """All but those of some attempts."""
    own = delete(lessons).filter_by(job=job, behaviour=behaviour)
    tx.run(own.where(lessons.c.attempt.not_in(but)))


def version(tx: Transaction, job: int, number: int) -> RoutineRow | None:
    if not 0 < number <= _LARGEST_NUMBER:
        return None
    return tx.first(RoutineRow, _VERSION, {"job": job, "number": number})


def versions(tx: Transaction, job: int) -> list[RoutineRow]:
    """Of every behaviour, newest first."""
    query = select(routines).filter_by(job=job)
    return tx.all(RoutineRow, query.order_by(routines.c.number.desc()))


def in_state(tx: Transaction, job: int, behaviour: str, state: RoutineState) -> RoutineRow | None:
    """A behaviour has at most one active version, and one that is proposed."""
    return tx.first(RoutineRow, _IN_STATE, {"job": job, "behaviour": behaviour, "state": state})


def last_number(tx: Transaction, job: int) -> int:
    return tx.number(select(func.max(routines.c.number)).filter_by(job=job))


def body(tx: Transaction, row: RoutineRow) -> str:
    query = select(routine_bodies).filter_by(job=row.job, number=row.number)
    return tx.one(RoutineBodyRow, query).body


def add(tx: Transaction, row: RoutineRow, body: str) -> None:
    tx.run(insert(routines), vars(row))
    tx.run(insert(routine_bodies), vars(RoutineBodyRow(row.job, row.number, body)))


def change(tx: Transaction, row: RoutineRow, **columns: object) -> None:
    tx.run(_CHANGE, {"of_job": row.job, "of_number": row.number, **columns})


def note_states(tx: Transaction, job: int) -> None:
    """Call this when a version has become active, or is so no longer."""
    is_active = exists().where(routines.c.job == job, routines.c.state == RoutineState.ACTIVE)
    tx.run(update(jobs).filter_by(key=job).values(has_routine=is_active))
    judged = update(tasks).where(schema.TASK_WAITS_FOR_MODEL, tasks.c.job == job)
    tx.run(judged.values(needs_model=False))


def restart_trials(tx: Transaction) -> None:
    tx.run(update(routines).filter_by(state=RoutineState.ACTIVE).values(passed=0))


def shown_attempt(tx: Transaction, key: int) -> ShownAttempt | None:
    return tx.first(ShownAttempt, _SHOWN.where(attempts.c.key == key))


def newest_replays(tx: Transaction, row: RoutineRow, most: int) -> list[ShownAttempt]:
    """The verified ones among the last that it replayed, with the cells that they have now."""
    own = select(tasks.c.key).filter_by(job=row.job, routine=row.number)
    newest = own.order_by(tasks.c.key.desc()).limit(most).correlate(None)
    as_planned = func.coalesce(tasks.c.hand_over, HandOverCause.UNLEARNED.value)
    query = _SHOWN.where(
        tasks.c.key.in_(newest),
        tasks.c.verified,
        as_planned == HandOverCause.UNLEARNED.value,
        attempts.c.number == tasks.c.attempts,
        attempts.c.old_row.is_(None),
    )
    return tx.all(ShownAttempt, query.order_by(tasks.c.key.desc()))


def has_free_lease(tx: Transaction, batch: int) -> bool:
    return bool(tx.column(select(leases.c.attempt).filter_by(batch=batch, is_free=True).limit(1)))


def jobs_with_queued_tasks(tx: Transaction) -> list[JobRow]:
    """Of those with an active version."""
    return tx.all(JobRow, _WITH_QUEUED)


def signal_withdrawal(tx: Transaction, row: RoutineRow) -> None:
    its = (leases.c.job == row.job) & (leases.c.routine == row.number)
    signal_where(tx, its & _IS_REPLAYING, routine_withdrawn=True)
