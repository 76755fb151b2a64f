"""An edit of a job reaches its rows that have not started: each is made anew at its claim."""

from dataclasses import replace

from controller.errors import InvalidError
from controller.jobs import corrections, keys, versions
from controller.store import queries
from controller.store.queries.tasks import NewTask
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction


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
    if keys.site_of(made.host) != keys.site_of(task.host):
        return task
    if contents.keys() - queries.files.kept_among(tx, batch.project, list(contents)):
        raise InvalidError(f"{advice}: a file with its cells in it has changed.")
    return queries.tasks.save(tx, [(task, replace(task, **made._asdict()))])[0]
