"""The table of holds, and the tasks that each one stops."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    FromClause,
    Text,
    and_,
    bindparam,
    case,
    delete,
    exists,
    func,
    or_,
    select,
    true,
    union,
    union_all,
    update,
)

from controller.store import schema, scopes
from controller.store.queries.histories import bound, is_any_of
from controller.store.records import remembered
from controller.store.schema import HoldRow, JobRow, batches, holds, jobs, lanes, leases, projects
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldKind, HoldScope

_KEY = tuple(column.key for column in holds.primary_key)
_REST = tuple(column.key for column in holds.c if not column.primary_key)
_DELETE = delete(holds).where(*(holds.c[name] == bindparam(name) for name in _KEY))
IN_FORCE = and_(
    holds.c.until.is_(None) | (holds.c.until > bindparam("now")),
    holds.c.opens_at.is_(None) | (holds.c.opens_at > bindparam("wall")),
)
"""Takes the values of `clocks`."""
_ALL = select(holds).where(IN_FORCE)
_PROBED_BY = _ALL.where(holds.c.prober == bindparam("attempt"))
_DUE = _ALL.where(holds.c.probe_at <= bindparam("now"), holds.c.prober.is_(None))
_DUE = _DUE.order_by(func.random()).limit(bindparam("most"))
_LAPSED = union_all(
    select(holds).where(holds.c.until <= bindparam("now")),
    select(holds).where(
        holds.c.opens_at.is_not(None),
        # If the wall clock has been set back, the hours may be open.
        (holds.c.opens_at <= bindparam("wall")) | (holds.c.placed_at > bindparam("wall")),
    ),
)
_SHARED = remembered(_ALL.where(holds.c.scope.in_([HoldScope.FLEET, HoldScope.MODEL])))
_WITH_CREDENTIALS = select(holds).where(schema.HOLD_HAS_CREDENTIALS)
_ON_LOGINS = _ALL.filter_by(scope=HoldScope.LOGIN)
# A batch that has nothing left to start keeps its hold for later tasks, but nobody need hear of it.
_MATTERS = case(
    (
        holds.c.kind == HoldKind.OUTSIDE_HOURS,
        exists().where(lanes.c.job == holds.c.name.cast(BigInteger)),
    ),
    (holds.c.batch == 0, true()),
    (
        holds.c.kind == HoldKind.MANUAL,
        exists().where(
            batches.c.key == holds.c.batch,
            batches.c.queued + batches.c.running + batches.c.waiting > 0,
        ),
    ),
    else_=exists().where(lanes.c.batch == holds.c.batch),
)
_OF_SCOPE = _ALL.where(_MATTERS).filter_by(scope=bindparam("scope"), project=bindparam("project"))
_OF_SCOPE = _OF_SCOPE.order_by(*holds.primary_key).limit(bindparam("most"))
_COUNTS = select(holds.c.scope, holds.c.kind, func.count()).where(IN_FORCE, _MATTERS)
_COUNTS = _COUNTS.group_by(holds.c.scope, holds.c.kind)
_COUNTS_BY_KIND = select(holds.c.kind, holds.c.never_answered, func.count()).where(
    IN_FORCE, _MATTERS
)
_COUNTS_BY_KIND = _COUNTS_BY_KIND.group_by(holds.c.kind, holds.c.never_answered)


def clocks(tx: Transaction) -> dict[str, Any]:
    return {"now": tx.now, "wall": tx.wall}


def covers(scope: HoldScope, work: FromClause, hold: FromClause = holds) -> ColumnElement[bool]:
    """Whether a hold of a narrow scope covers a row of the lanes or the leases."""
    project, name, batch = {
        HoldScope.MODEL: ("", work.c.model, 0),
        HoldScope.POOL: ("", work.c.pool, 0),
        HoldScope.HOST: (work.c.project, work.c.host, 0),
        HoldScope.LOGIN: (work.c.project, work.c.account, 0),
        HoldScope.JOB: (work.c.project, work.c.job.cast(Text), 0),
        HoldScope.BATCH: (work.c.project, "", work.c.batch),
    }[scope]
    return and_(
        hold.c.scope == scope,
        hold.c.project == project,
        hold.c.name == name,
        hold.c.batch == batch,
    )


@cache
def _on(count: int) -> Executable:
    return remembered(_ALL.where(is_any_of(holds, count)))


def on(tx: Transaction, these: Sequence[Scope]) -> list[HoldRow]:
    return tx.all(HoldRow, _on(len(these)), bound(these) | clocks(tx))


def on_logins(tx: Transaction) -> list[HoldRow]:
    return tx.all(HoldRow, _ON_LOGINS, clocks(tx))


def with_credentials(tx: Transaction) -> list[HoldRow]:
    return tx.all(HoldRow, _WITH_CREDENTIALS)


def read_ahead_on_fleet_and_models(tx: Transaction) -> None:
    tx.read_ahead(_SHARED, clocks(tx))


def on_fleet_and_models(tx: Transaction) -> list[HoldRow]:
    return tx.all(HoldRow, _SHARED, clocks(tx))


def of_scope(tx: Transaction, scope: HoldScope, project: str, most: int) -> list[HoldRow]:
    """Those that matter now."""
    values = {"scope": scope, "project": project, "most": most} | clocks(tx)
    return tx.all(HoldRow, _OF_SCOPE, values)


def wider_than_batches(tx: Transaction) -> list[HoldRow]:
    """And those on one controller, whatever their scope."""
    query = _ALL.where((holds.c.batch == 0) | (holds.c.controller != ""))
    return tx.all(HoldRow, query, clocks(tx))


def of_controller(tx: Transaction, controller: str) -> list[HoldRow]:
    mine = select(holds).where(holds.c.until.is_not(None), holds.c.controller == controller)
    return tx.all(HoldRow, mine)


def probed_by(tx: Transaction, attempt: int) -> list[HoldRow]:
    return tx.all(HoldRow, _PROBED_BY, {"attempt": attempt} | clocks(tx))


def due(tx: Transaction, most: int) -> list[HoldRow]:
    """Of those that may be probed now, a random choice: one that stays due crowds out no other."""
    found = tx.all(HoldRow, _DUE, {"most": most} | clocks(tx))
    return sorted(found, key=lambda hold: (hold.since, scopes.of_row(hold)))


def lapsed(tx: Transaction) -> list[HoldRow]:
    return tx.all(HoldRow, _LAPSED, clocks(tx))


def put(tx: Transaction, changed: Sequence[HoldRow]) -> None:
    tx.upsert(holds, [*map(vars, changed)], replace=_REST)


def remove(tx: Transaction, these: Sequence[HoldRow]) -> None:
    tx.run_many(_DELETE, [{name: getattr(row, name) for name in _KEY} for row in these])


def make_all_due(tx: Transaction) -> None:
    tx.run(update(holds).where(holds.c.probe_at > tx.now).values(probe_at=tx.now))


def make_budgets_due(tx: Transaction, project: str) -> None:
    """The upkeep then reviews each: rows that replay may have become affordable."""
    own = update(holds).filter_by(project=project, kind=HoldKind.BATCH_BUDGET)
    tx.run(own.values(probe_at=tx.now))


def counts(tx: Transaction) -> dict[tuple[HoldScope, HoldKind], int]:
    return {(scope, kind): n for scope, kind, n in tx.tuples(_COUNTS, clocks(tx))}


def counts_by_kind(tx: Transaction) -> Sequence[tuple[HoldKind, bool, int]]:
    """And by `never_answered`."""
    return tx.tuples(_COUNTS_BY_KIND, clocks(tx))


def columns_of(*within: Scope) -> dict[str, object]:
    """What a row of the lanes or the leases holds if it lies in all these scopes."""
    values: dict[str, object] = {}
    for scope in within:
        name = int(scope.name) if scope.scope == HoldScope.JOB else scope.name
        given = {scope.scope.value: name} | {"project": scope.project, "batch": scope.batch}
        if given.pop(HoldScope.LOGIN.value, None):
            given["account"] = scope.name.partition("/")[0]
        values |= {column: value for column, value in given.items() if value}
    if "batch" in values or "job" in values:
        # Either implies it, and with it a plan could walk through all the project's lanes.
        del values["project"]
    return values


def has_work(tx: Transaction, hold: HoldRow) -> bool:
    """Whether a task lies in its scope that is running, or queued within its job's hours."""
    values = columns_of(scopes.of_row(hold))
    queued, running = (select(work.c.batch).filter_by(**values) for work in (lanes, leases))
    closed = exists().where(covers(HoldScope.JOB, lanes), holds.c.opens_at > tx.wall)
    return bool(tx.run(select(or_(queued.where(~closed).exists(), running.exists()))).scalar())


def _of_batch(work: FromClause) -> Executable:
    """Driven by the holds, which are few: a batch can have a lane for each task."""
    mine = exists().where(work.c.batch == bindparam("key"))
    by_model = (holds.c.scope == HoldScope.MODEL, mine.where(work.c.model == holds.c.name))
    by_pool = (holds.c.scope == HoldScope.POOL, mine.where(work.c.pool == holds.c.name))
    by_host = (
        holds.c.scope == HoldScope.HOST,
        holds.c.project == bindparam("owner"),
        mine.where(work.c.project == holds.c.project, work.c.host == holds.c.name),
    )
    start = func.substr(holds.c.name + "/", 1, func.length(work.c.account) + 1)
    by_login = (
        holds.c.scope == HoldScope.LOGIN,
        holds.c.project == bindparam("owner"),
        mine.where(start == work.c.account + "/"),
    )
    parts = (_ALL.where(*each) for each in (by_model, by_pool, by_host, by_login))
    return union_all(*parts).limit(bindparam("most"))


_OF_QUEUED, _OF_RUNNING = _of_batch(lanes), _of_batch(leases)
_FREE_LANE = select(lanes.c.batch).where(lanes.c.batch == bindparam("key")).limit(1)
_FREE_LANE = _FREE_LANE.where(
    lanes.c.account.not_in(bindparam("accounts", expanding=True)),
    *(
        ~exists().where(covers(each, lanes), IN_FORCE)
        for each in (HoldScope.MODEL, HoldScope.POOL, HoldScope.HOST, HoldScope.LOGIN)
    ),
)


def on_models_and_hosts(
    tx: Transaction, project: str, batch: int, most: int, *, running: bool
) -> list[HoldRow]:
    """Those that cover any of a batch's queued tasks, or of its running ones."""
    values = {"key": batch, "owner": project, "most": most} | clocks(tx)
    return tx.all(HoldRow, _OF_RUNNING if running else _OF_QUEUED, values)


def has_free_lane(tx: Transaction, batch: int, held_accounts: Sequence[str] = ()) -> bool:
    """Whether a queued task of the batch has none of its model, pool, host and account held."""
    return bool(tx.column(_FREE_LANE, {"key": batch, "accounts": list(held_accounts)} | clocks(tx)))


_MAY_CLOSE = select(jobs).where(
    schema.JOB_HAS_HOURS,
    ~exists().where(
        holds.c.scope == HoldScope.JOB,
        holds.c.project == jobs.c.project,
        holds.c.name == jobs.c.key.cast(Text),
        holds.c.kind == HoldKind.OUTSIDE_HOURS,
    ),
    select(lanes.c.job).filter_by(job=jobs.c.key).limit(1).scalar_subquery().is_not(None),
)
_DAILY = union(
    select(projects.c.name.label("project")).where(projects.c.daily_budget_usd.is_not(None)),
    select(holds.c.project).filter_by(scope=HoldScope.PROJECT, kind=HoldKind.DAILY_BUDGET),
)


def jobs_that_may_close(tx: Transaction) -> list[JobRow]:
    """Those with hours and queued tasks, unless they are held for their hours already."""
    return tx.all(JobRow, _MAY_CLOSE)


def projects_with_daily_budget(tx: Transaction) -> list[str]:
    """And those that are still held for one that they had."""
    return tx.column(_DAILY)
