"""A version becomes active, or is replaced, withdrawn or retired."""

from dataclasses import replace
from functools import partial

import structlog

from controller.metrics import recording
from controller.routines import loading, policy
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import JobRow, RoutineRow
from controller.store.transaction import Transaction
from deskfleet.schema.routine_api import RoutineState

log = structlog.get_logger()

IN_USE = (RoutineState.PROPOSED, RoutineState.ACTIVE)


def activate(tx: Transaction, row: RoutineRow, by: str | None = None) -> None:
    """In place of the active one, and of an older one that is proposed. Its trial starts."""
    for state in IN_USE:
        other = queries.routines.in_state(tx, row.job, row.behaviour, state)
        if other and (state == RoutineState.ACTIVE or other.number < row.number):
            move(tx, other, RoutineState.REPLACED)
    move(tx, row, RoutineState.ACTIVE, by, approved_by=by, passed=0, mismatches=[])


def withdraw(tx: Transaction, row: RoutineRow, why: str, by: str | None = None) -> None:
    """Also from the rows under way."""
    move(tx, row, RoutineState.WITHDRAWN, by, why=why)
    queries.routines.signal_withdrawal(tx, row)
    recording.routine_changed(tx, "withdrawn")


def note_edit(tx: Transaction, job: JobRow) -> None:
    """The job has a new version. Rows under way finish as they began."""
    if job.version == 1:
        return
    old, new = (loading.facts_of(tx, job.key, number) for number in (job.version - 1, job.version))
    if old.behaviour != new.behaviour and old.has_check:
        _retire(tx, job, old.behaviour)
    if not new.has_check:
        return
    learning = queries.routines.learning(tx, job.key, new.behaviour)
    if old.behaviour != new.behaviour:
        queries.routines.put_learning(tx, learning := policy.without_caps(learning))
    proposed, active = (queries.routines.in_state(tx, job.key, new.behaviour, s) for s in IN_USE)
    if new.replay == "auto" and proposed and learning.stopped_by is None:
        activate(tx, proposed)
    elif new.replay == "approve" and active and active.approved_by is None:
        move(tx, active, RoutineState.REPLACED if proposed else RoutineState.PROPOSED)


def _retire(tx: Transaction, job: JobRow, behaviour: str) -> None:
    for state in IN_USE:
        if row := queries.routines.in_state(tx, job.key, behaviour, state):
            move(tx, row, RoutineState.RETIRED)
            recording.routine_changed(tx, "retired")
    queries.routines.remove_lessons(tx, job.key, behaviour)
    learning = queries.routines.learning(tx, job.key, behaviour)
    queries.routines.put_learning(tx, replace(learning, why_not=None, no_lesson=None))


def move(
    tx: Transaction, row: RoutineRow, state: RoutineState, by: str | None = None, **more: object
) -> None:
    columns = {"state": state, "changed_at": tx.wall, "changed_by": by, "why": None} | more
    queries.routines.change(tx, row, **columns)
    job = queries.jobs.get(tx, row.job)
    if RoutineState.ACTIVE in (row.state, state):
        queries.holds.make_budgets_due(tx, job.project)
        queries.routines.note_states(tx, row.job)
        tx.topics.add(DEMAND)
    fields = {"project": job.project, "job": job.name or job.key, "version": row.number, "by": by}
    tx.on_commit.append(partial(log.info, f"routine {state}", **fields))
