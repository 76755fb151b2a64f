"""Tasks, attempts, pods and their records."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, autoincrement=False)


def _defaulted(name: str, kind: Any, default: str) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default))


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "approvals",
        _required("attempt", sa.BigInteger),
        _required("ordinal", sa.Integer),
        _required("asked_at", sa.Double),
        _required("expires_at", sa.Double),
        _required("body", sa.Text),
        sa.Column("screenshot", sa.Text()),
        sa.Column("decision", sa.Text()),
        sa.PrimaryKeyConstraint("attempt", "ordinal"),
    )
    op.create_index(
        "approvals_by_screenshot", "approvals", ["screenshot"], **_where("screenshot IS NOT NULL")
    )
    op.create_index("approvals_open", "approvals", ["expires_at"], **_where("decision IS NULL"))
    op.create_table(
        "attempts",
        sa.Column("key", _KEY, nullable=False),
        _required("task", sa.BigInteger),
        _required("batch", sa.BigInteger),
        _required("number", sa.Integer),
        _required("pod", sa.Text),
        _required("started_at", sa.Double),
        sa.Column("ended_at", sa.Double()),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        _defaulted("acted", sa.Boolean, "false"),
        _defaulted("lost", sa.Boolean, "false"),
        _defaulted("trimmed", sa.Boolean, "false"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("attempts_by_batch", "attempts", ["batch"])
    op.create_index("attempts_by_task", "attempts", ["task", "number"], unique=True)
    op.create_index("attempts_untrimmed", "attempts", ["ended_at"], **_where("NOT trimmed"))
    op.create_table(
        "batches",
        sa.Column("key", _KEY, nullable=False),
        _required("project", sa.Text),
        _required("name", sa.Text),
        _required("created_at", sa.Double),
        sa.Column("max_cost_usd", sa.Double()),
        sa.Column("max_running", sa.Integer()),
        _defaulted("queued", sa.BigInteger, "0"),
        _defaulted("running", sa.BigInteger, "0"),
        _defaulted("waiting", sa.BigInteger, "0"),
        _defaulted("succeeded", sa.BigInteger, "0"),
        _defaulted("failed", sa.BigInteger, "0"),
        _defaulted("cancelled", sa.BigInteger, "0"),
        _defaulted("finishes", sa.BigInteger, "0"),
        _defaulted("cost_usd", sa.Double, "0"),
        _defaulted("unconfirmed_usd", sa.Double, "0"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("batches_by_age", "batches", ["project", "key"])
    op.create_index("batches_by_name", "batches", ["project", "name"], unique=True)
    op.create_index("batches_open", "batches", ["key"], **_where("queued + running + waiting > 0"))
    op.create_table(
        "deliveries",
        _required("id", sa.Text),
        _required("webhook", sa.BigInteger),
        _required("body", sa.Text),
        _required("due_at", sa.Double),
        _defaulted("tries", sa.Integer, "0"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("deliveries_by_due", "deliveries", ["webhook", "due_at"])
    op.create_table(
        "duties",
        _required("name", sa.Text),
        _required("holder", sa.Text),
        _required("until", sa.Double),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "events",
        _required("attempt", sa.BigInteger),
        _required("ordinal", sa.Integer),
        _required("at", sa.Double),
        _required("body", sa.Text),
        sa.PrimaryKeyConstraint("attempt", "ordinal"),
    )
    op.create_table(
        "facts",
        _required("name", sa.Text),
        _required("value", sa.JSON),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "frames",
        _required("attempt", sa.BigInteger),
        _required("jpeg", sa.LargeBinary),
        sa.PrimaryKeyConstraint("attempt"),
    )
    op.create_table(
        "inputs",
        _required("attempt", sa.BigInteger),
        _required("ordinal", sa.Integer),
        _required("body", sa.Text),
        sa.PrimaryKeyConstraint("attempt", "ordinal"),
    )
    op.create_table(
        "kept_files",
        _required("digest", sa.Text),
        _required("project", sa.Text),
        sa.PrimaryKeyConstraint("digest", "project"),
    )
    op.create_table(
        "leases",
        _required("attempt", sa.BigInteger),
        _required("task", sa.BigInteger),
        _required("batch", sa.BigInteger),
        _required("project", sa.Text),
        _required("model", sa.Text),
        _required("priority", sa.Integer),
        _required("labels", sa.JSON),
        _required("started_at", sa.Double),
        _required("until", sa.Double),
        _defaulted("acted", sa.Boolean, "false"),
        _defaulted("steps", sa.Integer, "0"),
        sa.Column("complete", sa.Integer()),
        sa.Column("errors", sa.JSON()),
        _defaulted("version", sa.Integer, "0"),
        sa.Column("stop", sa.Text()),
        sa.Column("watched_until", sa.Double()),
        sa.Column("taken_over_until", sa.Double()),
        _defaulted("questions", sa.Integer, "0"),
        _defaulted("inputs", sa.Integer, "0"),
        sa.PrimaryKeyConstraint("attempt"),
    )
    op.create_index("leases_by_task", "leases", ["task"], unique=True)
    op.create_table(
        "minutes",
        _required("project", sa.Text),
        _required("minute", sa.BigInteger),
        _defaulted("succeeded", sa.BigInteger, "0"),
        _defaulted("failed", sa.BigInteger, "0"),
        _defaulted("steps", sa.BigInteger, "0"),
        _defaulted("cost_usd", sa.Double, "0"),
        _defaulted("step_seconds", sa.Double, "0"),
        sa.PrimaryKeyConstraint("project", "minute"),
    )
    op.create_table(
        "offers",
        _required("task", sa.BigInteger),
        _required("at", sa.Double),
        sa.PrimaryKeyConstraint("task"),
    )
    op.create_table(
        "pods",
        _required("name", sa.Text),
        _required("token_digest", sa.Text),
        sa.Column("pool", sa.Text()),
        sa.Column("revision", sa.Text()),
        _required("state", sa.Text),
        sa.Column("failure", sa.Text()),
        sa.Column("attempt", sa.BigInteger()),
        _required("created_at", sa.Double),
        sa.Column("ready_at", sa.Double()),
        _required("seen_at", sa.Double),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("pods_by_token", "pods", ["token_digest"], unique=True)
    op.create_table(
        "projects",
        _required("name", sa.Text),
        sa.Column("daily_budget_usd", sa.Double()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "steps",
        _required("attempt", sa.BigInteger),
        _required("ordinal", sa.Integer),
        _required("at", sa.Double),
        _required("body", sa.Text),
        sa.Column("seconds", sa.Text()),
        sa.Column("screenshot", sa.Text()),
        sa.PrimaryKeyConstraint("attempt", "ordinal"),
    )
    op.create_index(
        "steps_by_screenshot", "steps", ["screenshot"], **_where("screenshot IS NOT NULL")
    )
    op.create_table(
        "task_labels",
        _required("task", sa.BigInteger),
        _required("name", sa.Text),
        _required("value", sa.Text),
        _required("batch", sa.BigInteger),
        sa.PrimaryKeyConstraint("batch", "name", "value", "task"),
    )
    op.create_table(
        "tasks",
        sa.Column("key", _KEY, nullable=False),
        _required("batch", sa.BigInteger),
        _required("id", sa.Text),
        _required("spec", sa.Text),
        _required("model", sa.Text),
        _required("priority", sa.Integer),
        sa.Column("max_cost_usd", sa.Double()),
        _required("status", sa.Text),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        _defaulted("acted", sa.Boolean, "false"),
        _defaulted("verified", sa.Boolean, "false"),
        sa.Column("outcome", sa.Text()),
        sa.Column("screenshot", sa.Text()),
        _defaulted("attempts", sa.Integer, "0"),
        _defaulted("losses", sa.Integer, "0"),
        _defaulted("repeats", sa.Integer, "0"),
        _defaulted("steps", sa.Integer, "0"),
        _defaulted("duration_s", sa.Double, "0"),
        _defaulted("input_tokens", sa.BigInteger, "0"),
        _defaulted("output_tokens", sa.BigInteger, "0"),
        _defaulted("cache_read_tokens", sa.BigInteger, "0"),
        _defaulted("cache_write_tokens", sa.BigInteger, "0"),
        _defaulted("cache_write_1h_tokens", sa.BigInteger, "0"),
        _defaulted("cost_usd", sa.Double, "0"),
        _defaulted("unconfirmed_usd", sa.Double, "0"),
        _required("created_at", sa.Double),
        _required("queued_at", sa.Double),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("finish", sa.BigInteger()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("tasks_by_finish", "tasks", ["batch", "finish"])
    op.create_index("tasks_by_id", "tasks", ["batch", "id"], unique=True)
    op.create_index("tasks_by_status", "tasks", ["batch", "status", "key"])
    op.create_index("tasks_in_order", "tasks", ["batch", "key"])
    op.create_table(
        "tokens",
        _required("project", sa.Text),
        _required("name", sa.Text),
        _required("digest", sa.Text),
        _required("roles", sa.JSON),
        _required("created_at", sa.Double),
        sa.PrimaryKeyConstraint("project", "name"),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_table(
        "totals",
        _required("name", sa.Text),
        _required("labels", sa.Text),
        _required("value", sa.Double),
        sa.PrimaryKeyConstraint("name", "labels"),
    )
    op.create_table(
        "webhooks",
        sa.Column("key", _KEY, nullable=False),
        _required("project", sa.Text),
        _required("url", sa.Text),
        _required("events", sa.JSON),
        _required("secret", sa.Text),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(
        "tasks_queued",
        "tasks",
        ["batch", sa.text("priority DESC"), "key"],
        **_where("status = 'queued'"),
    )
    op.create_index("tasks_by_wait", "tasks", ["queued_at"], **_where("status = 'queued'"))
    if op.get_bind().dialect.name == "postgresql":
        # Statistics always lack the newest batch. Taken for one row, it would be read whole to find
        # one task; with no statistics, it is taken for many.
        op.execute("ALTER TABLE tasks ALTER batch SET STATISTICS 0")
