"""An edit of a job reaches its rows that have not started: each is made anew at its claim.

An edit of `desktop` cannot wait for that, since the old pool may have no pod to claim anything. A
background job moves those rows.
"""

from contextlib import suppress
from dataclasses import replace

from controller.errors import InvalidError
from controller.jobs import corrections, versions
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.queries.tasks import NewTask
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.hosts import site_of

_MOVING = "moving_jobs"
"""By job, the keys of the batch and of the task that the move has got to."""
_MOVED_AT_ONCE = 20


def up_to_date(tx: Transaction, batch: BatchRow, task: TaskRow) -> TaskRow:
    """Raises InvalidError if the newest version cannot make a task of its row."""
    if task.row_files is None or task.acted or task.job != batch.job:
        return task
    number = versions.newest_for(tx, batch)
    if number is None or number <= (task.version or 0):
        return task
    definition = versions.definition_of(tx, batch.job, number)
    if versions.site_in(definition) != versions.site_in(
        versions.definition_of(tx, task.job, task.version)
    ):
        # Rows that were meant for a test system must not reach the real one, nor the reverse.
        return task
    advice = f"Version {number} of its job does not fit its row. Submit its file again"
    try:
        made, _, contents, _ = corrections.remake(tx, NewTask.of(task), number, {})
    except InvalidError as error:
        raise InvalidError(f"{advice}: {error}") from None
    if site_of(made.host) != site_of(task.host):
        return task
    if contents.keys() - queries.files.kept_among(tx, batch.project, list(contents)):
        raise InvalidError(f"{advice}: a file with its cells in it has changed.")
    return queries.tasks.save(tx, [(task, replace(task, **made._asdict()))])[0]


def note_pool(tx: Transaction, job: int, version: int | None) -> None:
    """Call this when rows of this version may be queued. It takes 0 for no job."""
    newest = queries.jobs.get(tx, job).version if job and version else version
    if newest != version:
        old, new = (versions.definition_of(tx, job, n).get("desktop") for n in (version, newest))
        if old != new:
            queries.fleet_state.put(tx, _MOVING, moving(tx) | {str(job): [0, 0]})


def moving(tx: Transaction) -> dict[str, list[int]]:
    return queries.fleet_state.get(tx, _MOVING) or {}


def move_rows(tx: Transaction) -> bool:
    """Brings a few up to date, and says whether any may be left."""
    if not (jobs := moving(tx)):
        return False
    job, (batch, after) = jobs.popitem()
    if tasks := queries.tasks.queued_after(tx, batch, after, _MOVED_AT_ONCE):
        owner = queries.batches.get(tx, batch)
        for task in (task for task in tasks if not task.duplicate_of):
            # Such a row fails at its claim, which says why.
            with suppress(InvalidError):
                up_to_date(tx, owner, task)
        jobs[job] = [batch, tasks[-1].key]
        tx.topics.add(DEMAND)
    elif following := queries.backlog.next_batch(tx, int(job), batch):
        jobs[job] = [following, 0]
    queries.fleet_state.put(tx, _MOVING, jobs)
    return bool(jobs)
