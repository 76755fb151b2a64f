"""The tables of tasks, attempts and pods. Times are seconds since 1970 on the database's clock."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from deskfleet.schema.result import TOKEN_KINDS, Status

metadata = MetaData()

# SQLite numbers rows by itself only for the exact type INTEGER.
Key = BigInteger().with_variant(Integer, "sqlite")


def key() -> Column[int]:
    return Column("key", Key, primary_key=True)


def required(name: str, kind: Any, *, primary_key: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, primary_key=primary_key, autoincrement=False)


def counter(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text("0"))


def flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=text("false"))


def partial_index(name: str, *columns: Any, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


# Small facts about the whole fleet, by name.
facts = Table(
    "facts",
    metadata,
    required("name", Text, primary_key=True),
    required("value", JSON),
)

# Work that one controller does for all, until its term runs out.
duties = Table(
    "duties",
    metadata,
    required("name", Text, primary_key=True),
    required("holder", Text),
    required("until", Double),
)

projects = Table(
    "projects",
    metadata,
    required("name", Text, primary_key=True),
    Column("daily_budget_usd", Double),
)

tokens = Table(
    "tokens",
    metadata,
    required("project", Text, primary_key=True),
    required("name", Text, primary_key=True),
    required("digest", Text),
    required("roles", JSON),
    required("created_at", Double),
    Index("tokens_by_digest", "digest", unique=True),
)

batches = Table(
    "batches",
    metadata,
    key(),
    required("project", Text),
    required("name", Text),
    required("created_at", Double),
    Column("max_cost_usd", Double),
    Column("max_running", Integer),
    # How many tasks have each status, kept up so that nothing has to count them.
    *(counter(status.value) for status in Status),
    counter("finishes"),
    # The ledger keeps these two.
    counter("cost_usd", Double),
    counter("unconfirmed_usd", Double),
    Index("batches_by_name", "project", "name", unique=True),
    Index("batches_by_age", "project", "key"),
    partial_index("batches_open", "key", where="queued + running + waiting > 0"),
)

tasks = Table(
    "tasks",
    metadata,
    key(),
    required("batch", BigInteger),
    required("id", Text),
    # A `Task` as JSON without its defaults.
    required("spec", Text),
    required("model", Text),
    required("priority", Integer),
    Column("max_cost_usd", Double),
    required("status", Text),
    Column("reason", Text),
    Column("message", Text),
    flag("acted"),
    flag("verified"),
    # The answer, the output and the collected files, as JSON.
    Column("outcome", Text),
    Column("screenshot", Text),
    counter("attempts", Integer),
    # Since it was submitted or retried by hand: attempts lost before acting, and repeats after.
    counter("losses", Integer),
    counter("repeats", Integer),
    counter("steps", Integer),
    counter("duration_s", Double),
    # The ledger keeps tokens and dollars.
    *(counter(f"{kind}_tokens") for kind in TOKEN_KINDS),
    counter("cost_usd", Double),
    counter("unconfirmed_usd", Double),
    required("created_at", Double),
    required("queued_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    # Its place among the batch's `finishes`.
    Column("finish", BigInteger),
    Index("tasks_by_id", "batch", "id", unique=True),
    Index("tasks_in_order", "batch", "key"),
    Index("tasks_by_status", "batch", "status", "key"),
    Index("tasks_by_finish", "batch", "finish"),
    # A query must spell out this condition, not bind it, for SQLite to use the index.
    partial_index("tasks_queued", "batch", text("priority DESC"), "key", where="status = 'queued'"),
    partial_index("tasks_by_wait", "queued_at", where="status = 'queued'"),
)

task_labels = Table(
    "task_labels",
    metadata,
    required("batch", BigInteger, primary_key=True),
    required("name", Text, primary_key=True),
    required("value", Text, primary_key=True),
    required("task", BigInteger, primary_key=True),
)

# Tasks whose address is in the queue.
offers = Table(
    "offers",
    metadata,
    required("task", BigInteger, primary_key=True),
    required("at", Double),
)

pods = Table(
    "pods",
    metadata,
    required("name", Text, primary_key=True),
    required("token_digest", Text),
    # The pool that started it; null for a pod started by hand.
    Column("pool", Text),
    Column("revision", Text),
    required("state", Text),
    Column("failure", Text),
    Column("attempt", BigInteger),
    required("created_at", Double),
    Column("ready_at", Double),
    required("seen_at", Double),
    Index("pods_by_token", "token_digest", unique=True),
)

attempts = Table(
    "attempts",
    metadata,
    key(),
    required("task", BigInteger),
    required("batch", BigInteger),
    required("number", Integer),
    required("pod", Text),
    required("started_at", Double),
    Column("ended_at", Double),
    Column("reason", Text),
    Column("message", Text),
    flag("acted"),
    # Ended by the controller, not by its pod.
    flag("lost"),
    # Retention has let its screenshots go.
    flag("trimmed"),
    Index("attempts_by_task", "task", "number", unique=True),
    Index("attempts_by_batch", "batch"),
    partial_index("attempts_untrimmed", "ended_at", where="NOT trimmed"),
)

# One row for each attempt that is running now, with all that a step needs to know of its task.
leases = Table(
    "leases",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("task", BigInteger),
    required("batch", BigInteger),
    required("project", Text),
    required("model", Text),
    required("priority", Integer),
    # The task's labels that the operator splits cost by.
    required("labels", JSON),
    required("started_at", Double),
    required("until", Double),
    flag("acted"),
    counter("steps", Integer),
    # The last step known to be complete.
    Column("complete", Integer),
    Column("errors", JSON),
    # Goes up whenever the pod has something new to hear.
    counter("version", Integer),
    Column("stop", Text),
    Column("watched_until", Double),
    Column("taken_over_until", Double),
    counter("questions", Integer),
    counter("inputs", Integer),
    # Of a takeover: its start, the token's name, and what tells that token's users apart.
    Column("taken_over_at", Double),
    Column("holder", Text),
    Column("holder_id", Text),
    # Public keys: the pod's, and those of the controllers that are asked for its frames.
    Column("input_key", Text),
    Column("frame_keys", JSON),
    Index("leases_by_task", "task", unique=True),
)

steps = Table(
    "steps",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("ordinal", Integer, primary_key=True),
    required("at", Double),
    required("body", Text),
    # The body's time by phase again, so that a report need not read bodies.
    Column("seconds", Text),
    # Null once retention has let it go.
    Column("screenshot", Text),
    partial_index("steps_by_screenshot", "screenshot", where="screenshot IS NOT NULL"),
)

events = Table(
    "events",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("ordinal", Integer, primary_key=True),
    required("at", Double),
    required("body", Text),
)

approvals = Table(
    "approvals",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("ordinal", Integer, primary_key=True),
    required("asked_at", Double),
    required("expires_at", Double),
    required("body", Text),
    Column("screenshot", Text),
    Column("decision", Text),
    partial_index("approvals_open", "expires_at", where="decision IS NULL"),
    partial_index("approvals_by_screenshot", "screenshot", where="screenshot IS NOT NULL"),
)

# What a person who took over has done with the mouse and keyboard, until the pod has done it too.
inputs = Table(
    "inputs",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("ordinal", Integer, primary_key=True),
    required("sealed", LargeBinary),
)

frames = Table(
    "frames",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    required("sealed", LargeBinary),
)

# Stored files that retention never deletes, and the project that may read each.
kept_files = Table(
    "kept_files",
    metadata,
    required("digest", Text, primary_key=True),
    required("project", Text, primary_key=True),
)

# The sums behind the metrics. `labels` is a JSON object with sorted keys.
totals = Table(
    "totals",
    metadata,
    required("name", Text, primary_key=True),
    required("labels", Text, primary_key=True),
    required("value", Double),
)

# The sums behind the console's charts.
minutes = Table(
    "minutes",
    metadata,
    required("project", Text, primary_key=True),
    required("minute", BigInteger, primary_key=True),
    *(counter(name) for name in ("succeeded", "failed", "steps")),
    *(counter(name, Double) for name in ("cost_usd", "step_seconds")),
)

webhooks = Table(
    "webhooks",
    metadata,
    key(),
    required("project", Text),
    required("url", Text),
    required("events", JSON),
    required("secret", Text),
)

deliveries = Table(
    "deliveries",
    metadata,
    required("id", Text, primary_key=True),
    required("webhook", BigInteger),
    required("body", Text),
    required("due_at", Double),
    counter("tries", Integer),
    Index("deliveries_by_due", "webhook", "due_at"),
)


class PermitState(StrEnum):
    WAITING = "waiting"
    OPEN = "open"
    SETTLED = "settled"


# The latest permit of each running attempt: a pod makes one call at a time.
permits = Table(
    "permits",
    metadata,
    required("attempt", BigInteger, primary_key=True),
    # The `index` of its request.
    required("number", Integer),
    required("state", Text),
    required("rate_group", Text),
    required("asked_at", Double),
    # When a waiting pod was last known to be there.
    required("seen_at", Double),
    Column("granted_at", Double),
    # As asked for while it waits, then as granted.
    required("max_tokens", BigInteger),
    required("uncached_tokens", BigInteger),
    # The prompt as a full cache miss, and one token of output.
    required("prompt_usd", Double),
    required("token_usd", Double),
    # What was taken from the buckets, to be corrected by the real usage.
    required("input_estimate", Double),
    required("output_estimate", Double),
    partial_index("permits_waiting", "seen_at", where="state = 'waiting'"),
)

# A `AdaptiveLimiter` as JSON for each group of models that share limits.
rate_limiters = Table(
    "paces",
    metadata,
    required("rate_group", Text, primary_key=True),
    required("pace", Text),
)

# Days are counted from 1970, in UTC.
spending = Table(
    "spending",
    metadata,
    required("day", Integer, primary_key=True),
    required("project", Text, primary_key=True),
    counter("cost_usd", Double),
    counter("unconfirmed_usd", Double),
)

# What a batch's finished tasks say of those to come.
histories = Table(
    "histories",
    metadata,
    required("batch", BigInteger, primary_key=True),
    # Of tasks that ran their course: how many, their costs, and the squares of their costs.
    counter("finished"),
    counter("sum_usd", Double),
    counter("sum_of_squares", Double),
    # The most that any one call needed to be permitted at all.
    counter("call_usd", Double),
    counter("failures_in_a_row", Integer),
    Column("hold_kind", Text),
    Column("hold_message", Text),
)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
