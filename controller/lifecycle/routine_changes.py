"""What people do to a job's routine. Both are idempotent."""

from dataclasses import replace

from controller.errors import ConflictError, NotFoundError
from controller.metrics import recording
from controller.routines import policy, standing, states
from controller.store import queries
from controller.store.schema import JobRow, RoutineRow
from controller.store.transaction import Transaction
from deskfleet.schema.routine_api import RoutineState


def find(tx: Transaction, job: JobRow, number: int) -> RoutineRow:
    if row := queries.routines.version(tx, job.key, number):
        return row
    raise NotFoundError(f"The job's routine has no version {number}.")


def approve(tx: Transaction, job: JobRow, number: int, by: str) -> RoutineRow:
    """Make it the active one, and let the job learn again."""
    row = find(tx, job, number)
    if row.state == RoutineState.RETIRED or not _is_wanted(tx, job, row):
        raise ConflictError(
            f"Version {number} was learned before the job was edited, so it cannot be approved."
            " The job learns another from its next verified rows."
        )
    if row.state == RoutineState.ACTIVE:
        queries.routines.change(tx, row, approved_by=row.approved_by or by)
    else:
        states.activate(tx, row, by)
    if row.state != RoutineState.ACTIVE or row.approved_by is None:
        recording.routine_changed(tx, "approved")
    learning = queries.routines.learning(tx, job.key, row.behaviour)
    queries.routines.put_learning(tx, policy.without_caps(learning))
    return find(tx, job, number)


def withdraw(tx: Transaction, job: JobRow, number: int, by: str) -> RoutineRow:
    """The job stops learning."""
    row = find(tx, job, number)
    if row.state != RoutineState.WITHDRAWN:
        states.withdraw(tx, row, f"{by} withdrew it.", by)
    learning = queries.routines.learning(tx, job.key, row.behaviour)
    if learning.stopped_by is None:
        queries.routines.put_learning(tx, replace(learning, stopped_by=by))
    queries.routines.remove_lessons(tx, job.key, row.behaviour)
    return find(tx, job, number)


def _is_wanted(tx: Transaction, job: JobRow, row: RoutineRow) -> bool:
    """Rows from before an edit may keep their version, and so learn a routine of their own."""
    return row.state in states.IN_USE or row.behaviour == standing.of_job(tx, job).facts.behaviour
