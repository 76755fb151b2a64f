"""Holds and histories by scope, lanes of queued tasks, and counts by project."""

import json
import time

import sqlalchemy as sa
from alembic import op

from deskfleet.schema.hosts import host_of_url

revision = "0004"
down_revision = "0003"

_ZERO = sa.text("0")
_STATUSES = ("queued", "running", "waiting", "succeeded", "failed", "cancelled")
_FLEET_HOLDS = {
    "manual": "The fleet was paused by hand. Resume it to start its queued tasks.",
    "restored": (
        "The store was restored from a backup, so its tasks may have been done since. None starts "
        "until the operator has decided, on the console's fleet page or with: "
        "deskfleet restored list"
    ),
}


def upgrade() -> None:
    _add_hosts()
    _add_lanes()
    _add_project_counts()
    _add_holds(now=_start_clock())
    _add_loose_files()
    _move_histories()
    op.add_column("leases", sa.Column("provisional", sa.Text))
    _add_bulk_changes()
    op.add_column("tasks", sa.Column("setbacks", sa.Integer, nullable=False, server_default=_ZERO))


def _add_hosts() -> None:
    for table in ("tasks", "leases"):
        op.add_column(table, sa.Column("host", sa.Text, nullable=False, server_default=""))
    connection, after = op.get_bind(), 0
    # A task that has succeeded never starts again.
    page = sa.text(
        "SELECT key, spec FROM tasks WHERE key > :after AND status != 'succeeded'"
        " ORDER BY key LIMIT 2000"
    )
    while rows := connection.execute(page, {"after": after}).all():
        hosts = [{"k": key, "h": host_of_url(json.loads(s).get("start_url"))} for key, s in rows]
        connection.execute(sa.text("UPDATE tasks SET host = :h WHERE key = :k"), hosts)
        after = rows[-1].key
    op.execute("UPDATE leases SET host = (SELECT host FROM tasks WHERE tasks.key = leases.task)")


def _add_lanes() -> None:
    op.drop_index("tasks_queued", "tasks")
    by_lane = ["batch", "priority", "model", "host", "key"]
    _partial_index("tasks_by_lane", "tasks", by_lane, "status = 'queued'")
    op.create_table(
        "lanes",
        sa.Column("batch", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("rank", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("first_task", sa.BigInteger, nullable=False),
        sa.Column("queued", sa.BigInteger, nullable=False),
    )
    order = ["rank", "batch", "first_task"]
    op.create_index("lanes_in_order", "lanes", ["project", *order, "model", "host"])
    op.create_index("lanes_by_batch", "lanes", ["batch", "rank", "first_task"])
    op.create_index("lanes_by_host", "lanes", ["project", "host", *order])
    op.create_index("lanes_by_model", "lanes", ["model", "project", *order])
    op.execute(
        "INSERT INTO lanes SELECT batch, -priority, model, host, project, min(tasks.key), count(*)"
        " FROM tasks JOIN batches ON batches.key = tasks.batch WHERE status = 'queued'"
        " GROUP BY batch, priority, model, host, project"
    )


def _add_project_counts() -> None:
    op.create_table(
        "project_counts",
        sa.Column("project", sa.Text, primary_key=True),
        *(
            sa.Column(name, sa.BigInteger, nullable=False, server_default=_ZERO)
            for name in (*_STATUSES, "last_attempt")
        ),
    )
    sums = ", ".join(f"sum({status})" for status in _STATUSES)
    op.execute(f"INSERT INTO project_counts SELECT project, {sums}, 0 FROM batches GROUP BY 1")


def _start_clock() -> float:
    """From the last sign of a controller, so that the time since then is an outage."""
    facts = sa.table("facts", sa.column("name"), sa.column("value", sa.JSON))
    connection, is_pulse = op.get_bind(), facts.c.name == "pulse"
    pulse = connection.execute(sa.select(facts.c.value).where(is_pulse)).scalar()
    connection.execute(facts.update().where(is_pulse).values(name="clock", value={"wall": pulse}))
    return float(pulse or time.time())


def _add_holds(now: float) -> None:
    op.create_table(
        "holds",
        *_scope_columns(),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("controller", sa.Text, primary_key=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("until", sa.Double),
        sa.Column("probe_at", sa.Double),
        sa.Column("call_probe_at", sa.Double),
        sa.Column("probes", sa.Integer, nullable=False),
        sa.Column("prober", sa.BigInteger),
        sa.Column("never_answered", sa.Boolean, nullable=False),
        sa.Column("placed_at", sa.Double, nullable=False),
    )
    for name, column in (("probe", "probe_at"), ("prober", "prober"), ("end", "until")):
        _partial_index(f"holds_by_{name}", "holds", [column], f"{column} IS NOT NULL")

    connection = op.get_bind()
    insert = (
        "INSERT INTO holds (scope, project, name, batch, kind, controller, message, since,"
        " placed_at, probes, never_answered) "
    )
    of_batches = (
        "SELECT 'batch', project, '', batch, hold_kind, '', coalesce(hold_message, ''), :now, :now,"
        " 0, false FROM histories JOIN batches ON batches.key = batch WHERE hold_kind IS NOT NULL"
    )
    connection.execute(sa.text(insert + of_batches), {"now": now})

    facts = sa.table("facts", sa.column("name"), sa.column("value", sa.JSON))
    stored = {row.name: row.value for row in connection.execute(sa.select(facts))}
    restore = stored.get("restored") or {}
    for kind, is_held in (("manual", stored.get("paused")), ("restored", restore.pop("held", 0))):
        if is_held:
            of_fleet = "VALUES ('fleet', '', '', 0, :kind, '', :message, :now, :now, 0, false)"
            values = {"kind": kind, "message": _FLEET_HOLDS[kind], "now": now}
            connection.execute(sa.text(insert + of_fleet), values)
    connection.execute(facts.update().where(facts.c.name == "restored").values(value=restore))
    # The next call finds an account problem again, at no cost to its task.
    connection.execute(facts.delete().where(facts.c.name.in_(["paused", "account_problem"])))


def _add_loose_files() -> None:
    op.create_table(
        "loose_files",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("deleting", sa.Boolean, nullable=False),
    )
    # If a running attempt is lost, it keeps only the screenshots that are noted here as sent.
    op.execute(
        "INSERT INTO loose_files SELECT DISTINCT screenshot, attempt, 0, false FROM steps"
        " WHERE screenshot IS NOT NULL AND attempt IN (SELECT attempt FROM leases)"
    )


def _move_histories() -> None:
    op.create_table(
        "scope_histories",
        *_scope_columns(),
        sa.Column("finished", sa.BigInteger, nullable=False, server_default=_ZERO),
        sa.Column("sum_usd", sa.Double, nullable=False, server_default=_ZERO),
        sa.Column("sum_of_squares", sa.Double, nullable=False, server_default=_ZERO),
        sa.Column("call_usd", sa.Double, nullable=False, server_default=_ZERO),
        sa.Column("failures_in_a_row", sa.Integer, nullable=False, server_default=_ZERO),
        sa.Column("failing_since", sa.Double),
        sa.Column("worked_at", sa.Double),
    )
    kept = "batch, finished, sum_usd, sum_of_squares, call_usd, failures_in_a_row"
    op.execute(
        f"INSERT INTO scope_histories (scope, project, name, {kept})"
        f" SELECT 'batch', project, '', {kept} FROM histories JOIN batches ON batches.key = batch"
    )
    op.drop_table("histories")
    _note_what_has_worked()


def _note_what_has_worked() -> None:
    """So that an outage after the upgrade is not taken for an address that never answered."""
    one_of_each_batch = sa.text(
        "SELECT project, model, spec FROM tasks JOIN batches ON batches.key = batch WHERE tasks.key"
        " IN (SELECT max(key) FROM tasks WHERE status = 'succeeded' GROUP BY batch)"
    )
    connection, worked = op.get_bind(), set()
    for project, model, spec in connection.execute(one_of_each_batch):
        host = host_of_url(json.loads(spec).get("start_url"))
        worked |= {("model", "", model), ("host", project, host)}
    insert = sa.text(
        "INSERT INTO scope_histories (scope, project, name, batch, worked_at)"
        " VALUES (:scope, :project, :name, 0, 0)"
    )
    for scope, project, name in worked:
        if name:
            connection.execute(insert, {"scope": scope, "project": project, "name": name})


def _add_bulk_changes() -> None:
    op.create_table(
        "bulk_changes",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("batch", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("touched_at", sa.Double, nullable=False),
        sa.Column("accepted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "bulk_parts",
        sa.Column("change", sa.Text, primary_key=True),
        sa.Column("ordinal", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
    )


def _scope_columns() -> list[sa.Column[str] | sa.Column[int]]:
    return [
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("scope", "project", "name")),
        sa.Column("batch", sa.BigInteger, primary_key=True, autoincrement=False),
    ]


def _partial_index(name: str, table: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)
