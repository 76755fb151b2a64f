"""Jobs and their versions, the keys of rows, and what a task knows of its row."""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from deskfleet.schema.hosts import host_of_url

revision = "0005"
down_revision = "0004"

_ZERO = sa.text("0")
_IN_A_LANE = "status = 'queued' AND duplicate_of IS NULL"
_REHEARSED = "%I am a stand-in, not Claude.%did not attempt the task.%"


def upgrade() -> None:
    _add_jobs()
    _change_batches()
    _change_tasks()
    _add_hosts_of_successes()
    _add_job_scope()
    op.add_column("attempts", sa.Column("old_row", sa.Text))
    op.add_column("attempts", sa.Column("old_version", sa.Integer))
    _add_file_users()
    _add_subjects_of_deliveries()
    op.create_table(
        "used_keys", _primary("name"), sa.Column("highest", sa.BigInteger, nullable=False)
    )


def _add_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("key_template", sa.Text),
        sa.Column("hours", sa.JSON, nullable=False),
        sa.Column("timezone", sa.Text),
        sa.Column("max_running", sa.Integer),
        sa.Column("column_sets", sa.JSON, nullable=False),
        _flag("has_keyless_rows"),
    )
    op.create_index("jobs_by_name", "jobs", ["project", "name"], unique=True)
    op.create_table(
        "job_versions",
        _primary("job", sa.BigInteger),
        _primary("number", sa.Integer),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
    )
    op.create_table(
        "job_clues",
        _primary("project"),
        _primary("clue"),
        _primary("job", sa.BigInteger),
    )
    op.create_table(
        "row_keys",
        _primary("digest"),
        _primary("job", sa.BigInteger),
        _primary("host"),
        sa.Column("task", sa.BigInteger),
        sa.Column("deleted", sa.Text),
    )
    op.create_table(
        "lookups", _primary("project"), _primary("digest"), _counted("said_yes"), _counted("missed")
    )


def _change_batches() -> None:
    op.drop_index("batches_open", "batches")
    op.add_column("batches", _counted("job"))
    op.add_column("batches", sa.Column("version", sa.Integer))
    for name in ("source", "job_file"):
        op.add_column("batches", sa.Column(name, sa.Text))
    op.create_index("batches_by_job", "batches", ["job", "key"])
    op.create_index("batches_by_source", "batches", ["project", "source"])


def _change_tasks() -> None:
    op.add_column("tasks", _counted("job"))
    op.add_column("tasks", sa.Column("version", sa.Integer))
    texts = ("row_key", "key_digest", "value_digests", "row_files", "duplicate_of", "outcome_code")
    for name in (*texts, "correction"):
        op.add_column("tasks", sa.Column(name, sa.Text))
    op.add_column("tasks", sa.Column("lookup_wait_s", sa.Double))
    for name in ("in_doubt", "is_void"):
        op.add_column("tasks", _flag(name))
    for name in ("tasks_by_lane", "tasks_by_wait"):
        op.drop_index(name, "tasks")
    _index_tasks("tasks_by_lane", ["batch", "priority", "model", "host", "key"], _IN_A_LANE)
    _index_tasks("tasks_by_wait", ["queued_at"], _IN_A_LANE)
    _index_tasks("tasks_by_key", ["key_digest"], "key_digest IS NOT NULL")
    rehearsed = "UPDATE tasks SET is_void = true WHERE NOT acted AND outcome LIKE :answer"
    op.get_bind().execute(sa.text(rehearsed), {"answer": _REHEARSED})


def _add_hosts_of_successes() -> None:
    """A row is done for one host."""
    connection, after = op.get_bind(), 0
    page = sa.text(
        "SELECT key, spec FROM tasks WHERE key > :after AND status = 'succeeded' AND host = ''"
        " ORDER BY key LIMIT 2000"
    )
    while rows := connection.execute(page, {"after": after}).all():
        hosts = [{"k": key, "h": host_of_url(json.loads(s).get("start_url"))} for key, s in rows]
        connection.execute(sa.text("UPDATE tasks SET host = :h WHERE key = :k"), hosts)
        after = rows[-1].key


def _add_file_users() -> None:
    op.add_column("kept_files", _flag("released"))
    op.create_index("loose_files_by_attempt", "loose_files", ["attempt", "digest"])
    # These would spare an upload for a day, also from a deletion.
    op.execute(
        "DELETE FROM loose_files WHERE attempt = 0 AND digest IN (SELECT digest FROM kept_files)"
    )
    users = op.create_table(
        "file_users", _primary("digest"), _primary("project"), _primary("task", sa.BigInteger)
    )
    connection, after = op.get_bind(), 0
    page = sa.text(
        "SELECT key, (SELECT project FROM batches WHERE batches.key = tasks.batch), spec, outcome,"
        " screenshot FROM tasks WHERE key > :after ORDER BY key LIMIT 500"
    )
    while rows := connection.execute(page, {"after": after}).all():
        named = [
            {"digest": digest, "project": project, "task": key}
            for key, project, spec, produced, screen in rows
            for digest in set(re.findall('"([0-9a-f]{64})"', f'{spec} {produced} "{screen}"'))
        ]
        if named:
            connection.execute(users.insert(), named)
        after = rows[-1].key
    op.create_index("file_users_by_task", "file_users", ["task"])


def _add_subjects_of_deliveries() -> None:
    for name in ("batch", "task"):
        op.add_column("deliveries", sa.Column(name, sa.Text))
    connection, after = op.get_bind(), ""
    page = sa.text("SELECT id, body FROM deliveries WHERE id > :after ORDER BY id LIMIT 500")
    change = sa.text("UPDATE deliveries SET batch = :batch, task = :task WHERE id = :id")
    while rows := connection.execute(page, {"after": after}).all():
        connection.execute(change, [{"id": row.id} | _subject(row.body) for row in rows])
        after = rows[-1].id
    op.create_index("deliveries_by_task", "deliveries", ["webhook", "batch", "task"])


def _subject(body: str) -> dict[str, str | None]:
    message = json.loads(body)
    data = message["data"]
    batch = data["name"] if message["type"] == "batch.finished" else data.get("batch")
    return {"batch": batch, "task": data.get("task", data.get("id"))}


def _add_job_scope() -> None:
    for table in ("lanes", "leases"):
        op.add_column(table, _counted("job"))
    order = ["rank", "batch", "first_task"]
    op.drop_index("lanes_in_order", "lanes")
    op.create_index("lanes_in_order", "lanes", ["project", *order, "model", "host", "job"])
    op.create_index("lanes_by_job", "lanes", ["job", *order, "queued"])
    op.add_column("holds", sa.Column("opens_at", sa.Double))
    for name, table, column, condition in (
        ("holds_by_opening", "holds", "opens_at", "opens_at IS NOT NULL"),
        ("jobs_with_hours", "jobs", "key", "CAST(hours AS TEXT) <> '[]'"),
    ):
        where = sa.text(condition)
        op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)


def _primary(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _counted(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default=_ZERO)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.text("false"))


def _index_tasks(name: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, "tasks", columns, sqlite_where=where, postgresql_where=where)
