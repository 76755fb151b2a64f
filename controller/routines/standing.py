"""A job's routine as it is now, or why it has none."""

from typing import NamedTuple

from controller.routines import loading, policy
from controller.routines.loading import JobFacts
from controller.store import queries
from controller.store.schema import BatchRow, JobRow, LearningRow, RoutineRow
from controller.store.transaction import Transaction
from deskfleet.schema.routine_api import RoutineState


class Standing(NamedTuple):
    facts: JobFacts
    active: RoutineRow | None
    """The version that its next rows replay."""
    proposed: RoutineRow | None
    lessons: int
    why_none: str | None
    """Sentences with no row's data, unless there is an `active` version."""
    why_stopped: str | None
    """It learns no more, whether or not it has a routine. `why_none` includes this."""


def of_job(tx: Transaction, job: JobRow, batch: BatchRow | None = None) -> Standing:
    """For its newest version, or for the rows of one of its batches."""
    facts = loading.newest_facts(tx, job, batch.version if batch else job.version)
    address = (job.key, facts.behaviour)
    learning = queries.routines.learning(tx, *address)
    lessons = queries.routines.count_lessons(tx, *address)
    active = usable(tx, job, facts)
    proposed = queries.routines.in_state(tx, *address, RoutineState.PROPOSED)
    why = None if active else _ruled_out(job, facts) or _not_yet(tx, learning, lessons)
    return Standing(facts, active, proposed, lessons, why, policy.why_stopped(learning))


def usable(tx: Transaction, job: JobRow, facts: JobFacts) -> RoutineRow | None:
    """The active version, if the job's `replay` allows it."""
    if not job.has_routine or facts.replay == "off":
        return None
    row = queries.routines.in_state(tx, job.key, facts.behaviour, RoutineState.ACTIVE)
    # The batches of a job with no name may differ in `replay`.
    return row if row and (facts.replay == "auto" or row.approved_by is not None) else None


def _ruled_out(job: JobRow, facts: JobFacts) -> str | None:
    if not facts.has_check:
        return "It has no `check`, and only rows that a check has verified can teach a routine."
    if facts.replay == "off":
        return "Its `replay` is `off`."
    if not job.column_sets:
        return "It has had no rows of a sheet, and only those teach and replay."
    return None


def _not_yet(tx: Transaction, learning: LearningRow, lessons: int) -> str:
    every = queries.routines.versions(tx, learning.job)
    own = [row for row in every if row.behaviour == learning.behaviour]
    for row in own:
        if row.state in (RoutineState.PROPOSED, RoutineState.ACTIVE):
            return f"Version {row.number} waits for a person's approval."
    said = []
    last = max(own or every, key=lambda row: row.changed_at, default=None)
    if last and last.state == RoutineState.RETIRED:
        said.append(f"Version {last.number} was retired when the job was edited.")
    elif own and (gone := [row for row in own if row.state == RoutineState.WITHDRAWN]):
        last = max(gone, key=lambda row: row.changed_at)
        said.append(f"Version {last.number} was withdrawn.")
        said += [last.why] if last.why and learning.stopped_by is None else []
    if stopped := policy.why_stopped(learning):
        said.append(stopped)
    if learning.stopped_by is None:
        said += filter(None, [learning.why_not if lessons else None])
        if learning.no_lesson:
            said.append(f"The last verified row taught nothing. {learning.no_lesson}")
        elif not (lessons or stopped):
            said.append(f"No verified row has taught it {'since' if said else 'yet'}.")
    return " ".join(said) or "The next verified row that teaches may give it one."
