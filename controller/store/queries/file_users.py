"""Which tasks and jobs name each kept file. Files are shared by content, so a deletion has to know.

Whatever writes a task's columns or a job's version calls `note_columns` or `add`. A task stays a
user until it is deleted, so a file that it named before a retry or a correction goes with it too.
"""

import re
from collections.abc import Iterable, Mapping

from sqlalchemy import bindparam, select

from controller.store.schema import batches, file_users, tasks
from controller.store.transaction import Transaction, Values, pages

JOBS = 0
"""In place of a task: a version of one of the project's jobs. Those are never deleted."""
_JSON_COLUMNS = ("spec", "produced", "row_files", "correction")
# In any field, also of JSON within JSON. Taking other text for a digest only keeps a file longer.
_DIGEST = re.compile(r'"([0-9a-f]{64})["\\]')
_PROJECTS = select(tasks.c.key, batches.c.project).where(
    tasks.c.key.in_(bindparam("keys", expanding=True)), batches.c.key == tasks.c.batch
)


def digests_in(json_text: str) -> list[str]:
    return _DIGEST.findall(json_text)


def add(tx: Transaction, project: str, task: int, digests: Iterable[str]) -> None:
    tx.upsert(file_users, [{"digest": d, "project": project, "task": task} for d in digests])


def note_columns(tx: Transaction, written: Mapping[int, Values]) -> None:
    """Takes the columns that were just written, by the task's key."""
    named = {key: found for key, columns in written.items() if (found := _named_in(columns))}
    for page in pages(list(named)):
        rows = [
            {"digest": digest, "project": project, "task": key}
            for key, project in tx.tuples(_PROJECTS, {"keys": page})
            for digest in named[key]
        ]
        tx.upsert(file_users, rows)


def _named_in(columns: Values) -> set[str]:
    texts = filter(None, map(columns.get, _JSON_COLUMNS))
    found = {digest for text in texts for digest in digests_in(text)}
    return found | {columns["screenshot"]} if columns.get("screenshot") else found
