"""Whether the `no` of an `already_done` command can be trusted.

A command that looks in the wrong place always says `no`. So after an attempt that acted, `no` is
believed only if the same command has said `yes` for a row whose check passed.
"""

from pathlib import PurePosixPath
from typing import Literal

from controller.store import queries
from controller.store.schema import LookupRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.hosts import site_of
from deskfleet.schema.pod_protocol import Lookup
from deskfleet.taskfiles.keys import digest_of

_PATIENT_MISSES = 3
"""After so many, a row no longer waits for the command to say `yes`."""


def _record(tx: Transaction, project: str, task: TaskRow) -> LookupRow:
    command = task.spec_field("already_done") or ""
    files = task.spec_field("files")
    scripts = [file for file in files if PurePosixPath(file["path"]).name in command]
    digest = digest_of(command, scripts, task.job, site_of(task.host))
    return queries.jobs.lookup(tx, project, digest)


def terms(tx: Transaction, project: str, task: TaskRow) -> tuple[bool, float | None]:
    """A claim's `trust_no` and `prove_for_s`."""
    if task.lookup_wait_s is None or (record := _record(tx, project, task)).said_yes:
        return True, None
    return not task.in_doubt, task.lookup_wait_s if record.missed < _PATIENT_MISSES else 0


def note(
    tx: Transaction, project: str, task: TaskRow, lookup: Lookup
) -> Literal["may_be_trusted", "hopeless"] | None:
    """For a `no` that was not trusted, whether asking again later can help."""
    record = _record(tx, project, task)
    if lookup != Lookup.UNTRUSTED_NO:
        said_yes = lookup == Lookup.YES
        queries.jobs.add_to_lookup(
            tx, LookupRow(project, record.digest, +said_yes, +(not said_yes))
        )
        return None
    may_say_yes = record.missed < _PATIENT_MISSES and queries.tasks.has_fresh_work(tx, task.batch)
    return "may_be_trusted" if record.said_yes or may_say_yes else "hopeless"
