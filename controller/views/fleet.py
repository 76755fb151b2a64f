"""The fleet at a glance, now and over time."""

import math
from importlib.metadata import version

from sqlalchemy import func, select

from controller.access import Caller
from controller.permits import ledger
from controller.rate_limits.shared_state import rate_limits
from controller.scheduling import holds
from controller.store.queries import pods
from controller.store.schema import batches, minutes, moment, projects
from controller.store.transaction import Transaction
from deskfleet.schema.api import Fleet, Interval
from deskfleet.schema.result import Status

VERSION = version("deskfleet")
HISTORY_MINUTES = 31 * 24 * 60
_SUMS = [name for name in Interval.model_fields if name != "start"]


def read_fleet(tx: Transaction, caller: Caller, queue_problem: str | None) -> Fleet:
    sums = select(*(func.coalesce(func.sum(batches.c[status.value]), 0) for status in Status))
    counts = tx.run(sums.where(batches.c.project == caller.project)).one()
    budget = select(projects.c.daily_budget_usd).where(projects.c.name == caller.project)
    pool = tx.fact("pool") or {}
    return Fleet(
        version=VERSION,
        project=caller.project,
        roles=sorted(caller.roles),
        hold=holds.fleet_hold(tx, caller.project),
        tasks=dict(zip(Status, map(int, counts), strict=True)),
        pods=pods.count_by_state(tx),
        pods_wanted=pool.get("wanted", 0),
        pod_problem=pool.get("problem") or queue_problem,
        cost_today_usd=ledger.cost_today(tx, caller.project),
        daily_budget_usd=tx.run(budget).scalar(),
        rate_limits=rate_limits(tx),
    )


def read_history(tx: Transaction, project: str, span: int, points: int) -> list[Interval]:
    """The last `span` minutes in at most `points` equal slices, empty ones included."""
    width = math.ceil(span / points)
    last = int(tx.now // 60) // width
    first = last - math.ceil(span / width) + 1
    slices = [Interval(start=moment(index * width * 60)) for index in range(first, last + 1)]
    within = minutes.c.minute.between(first * width, (last + 1) * width - 1)
    for row in tx.all(select(minutes).where(minutes.c.project == project, within)):
        into = slices[row.minute // width - first]
        for name in _SUMS:
            setattr(into, name, getattr(into, name) + getattr(row, name))
    return slices
