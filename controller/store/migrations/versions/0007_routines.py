"""Routines, the lessons that they are learned from, and what they did for each task."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _add_learning()
    _add_routines()
    op.add_column("jobs", _flag("has_routine"))
    _index("jobs_with_routine", "jobs", [], "has_routine")
    for table in ("tasks", "leases"):
        op.add_column(table, sa.Column("routine", sa.Integer))
        op.add_column(table, _counted("replayed_steps", sa.Integer))
        op.add_column(table, sa.Column("hand_over", sa.Text))
    for name in ("saved_usd", "saved_s"):
        op.add_column("tasks", _counted(name, sa.Double))
    op.add_column("tasks", _flag("needs_model"))
    _index("tasks_by_routine", "tasks", ["job", "routine"], "routine IS NOT NULL")
    waits = "needs_model AND status = 'queued' AND duplicate_of IS NULL"
    lane = ["batch", "priority", "model", "host", "account"]
    _index("tasks_for_model", "tasks", [*lane, "needs_model"], waits)
    op.add_column("leases", sa.Column("behaviour", sa.Text))
    op.add_column("leases", sa.Column("branch", sa.Integer))
    for name in ("routine_withdrawn", "teaches", "is_free"):
        op.add_column("leases", _flag(name))


def _add_learning() -> None:
    op.create_table(
        "learning",
        _primary("job", sa.BigInteger),
        _primary("behaviour", sa.Text),
        *(sa.Column(name, sa.Text) for name in ("why_not", "no_lesson", "stopped_by")),
        *(_counted(name, sa.Integer) for name in ("versions", "failed_checks", "fruitless")),
    )
    op.create_table(
        "lessons",
        _primary("attempt", sa.BigInteger),
        *(_required(name, sa.BigInteger) for name in ("task", "job")),
        _required("behaviour", sa.Text),
        *(_required(name, sa.Double) for name in ("cost_usd", "duration_s")),
        sa.Column("routine", sa.Integer),
        _required("body", sa.Text),
    )
    op.create_index("lessons_by_job", "lessons", ["job", "behaviour", "attempt"])
    op.create_index("lessons_by_task", "lessons", ["task"])


def _add_routines() -> None:
    op.create_table(
        "routines",
        _primary("job", sa.BigInteger),
        _primary("number", sa.Integer),
        *(_required(name, sa.Text) for name in ("behaviour", "digest", "state")),
        _required("lessons", sa.Integer),
        *(_required(name, sa.Double) for name in ("baseline_usd", "baseline_s")),
        *(_required(name, sa.Double) for name in ("created_at", "changed_at")),
        *(sa.Column(name, sa.Text) for name in ("changed_by", "why", "approved_by")),
        *(_counted(name, sa.BigInteger) for name in ("whole", "part", "verified", "passed")),
        *(_counted(name, sa.Double) for name in ("saved_usd", "saved_s")),
        *(sa.Column(name, sa.JSON) for name in ("hand_overs", "mismatches")),
    )
    op.create_table(
        "routine_bodies",
        _primary("job", sa.BigInteger),
        _primary("number", sa.Integer),
        _required("body", sa.Text),
    )


def _primary(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _counted(name: str, kind: Any) -> sa.Column[Any]:
    return _required(name, kind, server_default=sa.text("0"))


def _flag(name: str) -> sa.Column[Any]:
    return _required(name, sa.Boolean, server_default=sa.text("false"))


def _index(name: str, table: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, table, [*columns, "key"], sqlite_where=where, postgresql_where=where)
