"""An edit of a job reaches its rows that have not started: each is made anew at its claim."""

import json
from dataclasses import replace

from controller.errors import InvalidError, TooLargeError
from controller.jobs import keys, versions
from controller.jobs.entries import EntryMaker, refusing
from controller.store import queries
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.job import Row
from deskfleet.taskfiles.allowance import Allowance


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
    files = {path: {"digest": digest} for path, digest in json.loads(task.row_files).items()}
    cells, types = task.spec_field("row"), task.spec_field("row_types")
    advice = f"Version {number} of its job does not fit its row. Submit its file again"
    try:
        with refusing():
            maker = EntryMaker(definition, Allowance(0))
            entry = maker.of_row(
                Row.model_validate({"cells": cells, "types": types, "files": files}), 1
            )
    except (InvalidError, TooLargeError) as error:
        raise InvalidError(f"{advice}: {str(error).removeprefix('row 1: ')}") from None
    new = entry.task
    if keys.site_of(new.host) != keys.site_of(task.host):
        return task
    if maker.contents.keys() - queries.files.kept_among(tx, batch.project, list(maker.contents)):
        raise InvalidError(f"{advice}: a file with its cells in it has changed.")
    sets = queries.jobs.get(tx, batch.job).column_sets
    made = new._replace(
        id=task.id,
        job=task.job,
        version=number,
        row_key=task.row_key,
        key_digest=task.key_digest,
        value_digests=keys.value_digests(cells, entry.value_columns, sets),
    )
    return queries.tasks.save(tx, [(task, replace(task, **made._asdict()))])[0]
