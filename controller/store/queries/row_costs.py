"""What a job's rows have cost, in the order in which they ended."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import case, func, literal, select

from controller.store.schema import Date, batches, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status

_FINAL = [status for status in Status if status.is_final]
# A row that was found done, or failed in its set-up, would lower the mean with no work done.
_HAS_RUN = (
    tasks.c.status.in_(_FINAL),
    tasks.c.duplicate_of.is_(None),
    ~tasks.c.is_void,
    (tasks.c.steps > 0) | (tasks.c.cost_usd > 0),
)
_WAS_BEGUN = tasks.c.routine.is_not(None)
_WAS_WHOLE = _WAS_BEGUN & tasks.c.verified & tasks.c.hand_over.is_(None)


class CostSums(NamedTuple):
    start: Date
    end: Date
    rows: int
    replayed: int
    begun: int
    cost_usd: float


def finishes(tx: Transaction, job: int) -> int:
    return tx.number(select(func.sum(batches.c.finishes)).filter_by(job=job))


def in_parts(tx: Transaction, job: int, parts: int, cuts: Sequence[Date]) -> list[CostSums]:
    """In parts of equal size, which are also divided at the `cuts`. It reads every row."""
    ended = tasks.c.finished_at
    era = sum((case((ended > cut, 1), else_=0) for cut in cuts), start=literal(0))
    rows = select(
        func.ntile(parts).over(order_by=(ended, tasks.c.key)).label("part"),
        era.label("era"),
        ended,
        case((_WAS_WHOLE, 1), else_=0).label("whole"),
        case((_WAS_BEGUN, 1), else_=0).label("begun"),
        tasks.c.cost_usd,
    )
    of_job = tasks.c.batch.in_(select(batches.c.key).filter_by(job=job))
    row = rows.where(of_job, *_HAS_RUN).subquery().c
    sums = map(func.sum, (row.whole, row.begun, row.cost_usd))
    query = select(func.min(row.finished_at), func.max(row.finished_at), func.count(), *sums)
    return tx.all(CostSums, query.group_by(row.part, row.era).order_by(row.part, row.era))
