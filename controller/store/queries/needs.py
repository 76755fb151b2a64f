"""The rows that need a person, with their counts, and what else waits for one.

Each write to `needs` also updates the counts of the batch and its project.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import get_args

from sqlalchemy import bindparam, delete, func, insert, select, update

from controller.store import schema
from controller.store.queries import batches as batch_queries
from controller.store.schema import (
    BatchRow,
    NeedRow,
    RoutineRow,
    approvals,
    batches,
    jobs,
    leases,
    needs,
    project_counts,
    routines,
    tasks,
)
from controller.store.transaction import Transaction, pages
from deskfleet.schema.inbox_api import RowNeed

KINDS: tuple[RowNeed, ...] = get_args(RowNeed)
_OF_TASKS = select(needs).where(needs.c.task.in_(bindparam("keys", expanding=True)))
_DELETE = delete(needs).filter_by(task=bindparam("task"))
_COUNTS = select(*(func.coalesce(func.sum(project_counts.c[need]), 0) for need in KINDS))
_COUNTS_OF_PROJECT = _COUNTS.where(project_counts.c.project == bindparam("project"))
_QUESTIONS = select(func.count()).where(
    schema.APPROVAL_IS_OPEN,
    leases.c.attempt == approvals.c.attempt,
    leases.c.project == bindparam("project"),
)
_PROPOSED = select(routines).where(schema.ROUTINE_IS_PROPOSED).order_by(routines.c.job)
_PROPOSED_IN_PROJECT = _PROPOSED.where(
    select(jobs.c.project).filter_by(key=routines.c.job).scalar_subquery() == bindparam("project")
)


def of_tasks(tx: Transaction, keys: list[int]) -> dict[int, NeedRow]:
    found = (tx.all(NeedRow, _OF_TASKS, {"keys": page}) for page in pages(keys))
    return {row.task: row for page in found for row in page}


def put(tx: Transaction, wanted: Mapping[tuple[int, int], RowNeed | None]) -> None:
    """By the keys of each task's batch and of the task. None takes it off the list."""
    stored = of_tasks(tx, [task for _, task in wanted])
    moves: Counter[tuple[int, RowNeed]] = Counter()
    gone, come = [], []
    for (batch, task), need in wanted.items():
        old = stored[task].need if task in stored else None
        if old and old != need:
            gone.append({"task": task})
            moves[batch, old] -= 1
        if need and old != need:
            come.append((task, batch, need))
            moves[batch, need] += 1
    found = map(partial(batch_queries.get, tx), {batch for batch, _ in moves})
    projects = {batch.key: batch.project for batch in found}
    tx.run_many(_DELETE, gone)
    tx.run_many(insert(needs), [vars(NeedRow(t, projects[b], b, need)) for t, b, need in come])
    for (batch, need), count in moves.items():
        for column, this in ((batches.c.key, batch), (project_counts.c.project, projects[batch])):
            moved = {need: column.table.c[need] + count}
            tx.run(update(column.table).where(column == this).values(moved))


def counts(tx: Transaction, project: str | None = None) -> dict[RowNeed, int]:
    """Of a project, or else of the fleet."""
    found = tx.run(_COUNTS_OF_PROJECT, {"project": project}) if project else tx.run(_COUNTS)
    return dict(zip(KINDS, map(int, found.one()), strict=True))


def page(
    tx: Transaction, project: str, batch: int | None, need: RowNeed, after: int, most: int
) -> list[NeedRow]:
    """In the order of submission."""
    within = needs.c.batch == batch if batch else needs.c.project == project
    query = select(needs).where(within, needs.c.need == need, needs.c.task > after)
    return tx.all(NeedRow, query.order_by(needs.c.task).limit(most))


def batches_with(tx: Transaction, project: str, need: RowNeed | None, most: int) -> list[BatchRow]:
    query = select(batches).where(schema.BATCH_HAS_NEEDS, batches.c.project == project)
    query = query.where(batches.c[need] > 0) if need else query
    return tx.all(BatchRow, query.order_by(batches.c.key).limit(most))


def ended_by(tx: Transaction, batch: int, need: RowNeed, last_finish: int) -> list[int]:
    finish = select(tasks.c.finish).filter_by(key=needs.c.task).scalar_subquery()
    query = select(needs.c.task).filter_by(batch=batch, need=need).where(finish <= last_finish)
    return tx.column(query.order_by(needs.c.task))


def count_questions(tx: Transaction, project: str) -> int:
    return tx.number(_QUESTIONS, {"project": project})


def proposed(tx: Transaction, project: str | None = None) -> list[RoutineRow]:
    """Of a project, or else of the fleet."""
    query = _PROPOSED_IN_PROJECT if project else _PROPOSED
    return tx.all(RoutineRow, query, {"project": project} if project else None)


def corrected_by_hand(tx: Transaction, batch: int) -> dict[int, str]:
    """The `by_hand` of a batch's tasks. It reads them all."""
    query = select(tasks.c.key, tasks.c.by_hand).filter_by(batch=batch)
    return tx.mapping(query.where(tasks.c.by_hand.is_not(None)))
