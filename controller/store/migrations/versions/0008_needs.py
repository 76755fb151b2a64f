"""The rows that need a person, what people found, and finer counts of results."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_RESULTS = {
    "verified": "status = 'succeeded' AND NOT is_void AND duplicate_of IS NULL AND verified",
    "duplicates": "status = 'succeeded' AND NOT is_void AND duplicate_of IS NOT NULL",
    "rehearsed": "status = 'succeeded' AND is_void",
    "turned_down": "status = 'failed' AND outcome_code IS NOT NULL",
}
_NEEDS = ("in_doubt", "rejected")
_KEYS = "SELECT 1 FROM row_keys k WHERE k.digest = t.key_digest AND k.job = t.job"
_LIST_NEEDS = f"""
    INSERT INTO needs (task, project, batch, need)
    SELECT t.key, b.project, t.batch,
        CASE WHEN t.outcome_code IS NULL THEN 'in_doubt' ELSE 'rejected' END
    FROM tasks t JOIN batches b ON b.key = t.batch
    WHERE (t.status = 'cancelled' OR (t.status = 'failed' AND NOT t.is_void))
    AND (t.acted OR t.outcome_code IS NOT NULL) AND t.reason <> 'conflict'
    AND coalesce(t.message, '') NOT LIKE 'Its row has moved to %'
    AND coalesce(t.message, '') NOT LIKE 'A person found that it was done after the backup %'
    AND (EXISTS ({_KEYS} AND k.task = t.key) OR (t.duplicate_of IS NULL AND NOT EXISTS ({_KEYS})))
"""


def upgrade() -> None:
    op.add_column("tasks", sa.Column("settlements", sa.JSON))
    for name in ("by_hand", "last_result"):
        op.add_column("tasks", sa.Column(name, sa.Text))
    op.add_column("row_keys", sa.Column("alias_of", sa.Text))
    op.add_column("minutes", _counted("turned_down"))
    op.create_table(
        "needs",
        sa.Column("task", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("batch", sa.BigInteger, nullable=False),
        sa.Column("need", sa.Text, nullable=False),
    )
    op.execute(_LIST_NEEDS)
    op.create_index("needs_by_project", "needs", ["project", "need", "task"])
    op.create_index("needs_by_batch", "needs", ["batch", "need", "task"])
    _count("tasks", _RESULTS)
    _count("needs", {name: f"need = '{name}'" for name in _NEEDS})
    _index("batches_with_needs", "batches", ["project", "key"], "in_doubt + rejected > 0")
    _index("routines_proposed", "routines", ["job"], "state = 'proposed'")


def _count(source: str, conditions: dict[str, str]) -> None:
    for name, condition in conditions.items():
        for table in ("batches", "project_counts"):
            op.add_column(table, _counted(name))
        of_batch = f"SELECT count(*) FROM {source} WHERE batch = batches.key AND {condition}"
        op.execute(f"UPDATE batches SET {name} = ({of_batch})")
        of_project = f"SELECT sum({name}) FROM batches WHERE project = project_counts.project"
        op.execute(f"UPDATE project_counts SET {name} = coalesce(({of_project}), 0)")


def _counted(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default=sa.text("0"))


def _index(name: str, table: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)
