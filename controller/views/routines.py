"""Jobs' routines: their versions, their steps, and what they have done."""

from collections import Counter

from controller.errors import NotFoundError
from controller.routines import loading, policy, standing
from controller.store import queries
from controller.store.queries import row_costs
from controller.store.schema import BatchRow, JobRow, RoutineRow, to_datetime
from controller.store.transaction import Transaction
from controller.views.routine_pictures import pictures
from deskfleet.routines.describing import describe
from deskfleet.schema.routine_api import (
    CostPeriod,
    DescribedVersion,
    JobRoutine,
    ReplayTotals,
    RoutineHistory,
    RoutinePage,
    RoutineState,
    RoutineVersion,
    RowCosts,
)

_VERSIONS_SHOWN = 100
_WIDEST_TRIAL_SHOWN = 1024
_PERIODS = 40
_VERSIONS_CUT_AT = 5


def job_of(tx: Transaction, batch: BatchRow) -> JobRow:
    if not batch.job:
        raise NotFoundError(f"Batch {batch.name!r} has no job, so it has no routine.")
    return queries.jobs.get(tx, batch.job)


def list_routines(tx: Transaction, project: str, after: int, limit: int) -> RoutinePage:
    """A page is `limit` jobs, less those that are left out."""
    jobs = queries.routine_listings.jobs_before(tx, project, after, limit + 1)
    found = (_worth_showing(tx, job, None) for job in jobs[:limit])
    return RoutinePage(
        # Nothing reaches a job that has neither a name nor a batch.
        routines=[each for each in found if each and (each.job or each.batch)],
        next=jobs[limit - 1].key if len(jobs) > limit else None,
    )


def routine_of_batch(tx: Transaction, batch: BatchRow) -> JobRoutine | None:
    return _worth_showing(tx, job_of(tx, batch), batch) if batch.job else None


def _worth_showing(tx: Transaction, job: JobRow, batch: BatchRow | None) -> JobRoutine | None:
    has_check = loading.newest_facts(tx, job, batch.version if batch else job.version).has_check
    if not (has_check or queries.routines.last_number(tx, job.key)):
        return None
    return JobRoutine.model_validate(dict(read_history(tx, job, batch)))


def read_history(tx: Transaction, job: JobRow, batch: BatchRow | None) -> RoutineHistory:
    """The batches of a job with no name may have different routines, so `batch` says whose."""
    batch = batch or queries.batches.newest_of_job(tx, job.key)
    now = standing.of_job(tx, job, None if job.name else batch)
    versions = [*map(_version, queries.routines.versions(tx, job.key)[:_VERSIONS_SHOWN])]
    return RoutineHistory(
        job=job.name,
        batch=batch.name if batch else None,
        replay=now.facts.replay,
        active=_version(now.active) if now.active else None,
        proposed=_version(now.proposed) if now.proposed else None,
        newest=versions[0] if versions else None,
        lessons=now.lessons,
        why_none=now.why_none,
        why_stopped=now.why_stopped,
        versions=versions,
        finishes=row_costs.finishes(tx, job.key),
    )


def describe_version(
    tx: Transaction, job: JobRow, batch: BatchRow | None, row: RoutineRow
) -> DescribedVersion:
    batch = batch or queries.batches.newest_of_job(tx, job.key)
    routine = loading.routine_of(tx, row)
    return DescribedVersion(
        **dict(_version(row)),
        job=job.name,
        batch=batch.name if batch else None,
        branches=describe(routine),
        pictures=pictures(tx, row, routine),
    )


def read_costs(tx: Transaction, job: JobRow) -> RowCosts:
    # Without the cuts, the few rows that taught would vanish in a mean of thousands.
    versions = queries.routines.versions(tx, job.key)
    marked = [*versions[:_VERSIONS_CUT_AT], *versions[-1:]]
    cuts = sorted({at for row in marked for at in (row.created_at, row.changed_at)})
    periods = [
        CostPeriod(
            start=to_datetime(part.start),
            end=to_datetime(part.end),
            rows=part.rows,
            replayed=part.replayed,
            partly=part.begun - part.replayed,
            cost_usd=part.cost_usd,
            mean_usd=part.cost_usd / part.rows,
        )
        for part in row_costs.in_parts(tx, job.key, _PERIODS, cuts)
    ]
    return RowCosts(periods=periods, finishes=row_costs.finishes(tx, job.key))


def totals_of_batch(tx: Transaction, batch: BatchRow) -> ReplayTotals:
    groups = queries.routine_listings.replays_in(tx, batch.key) if batch.job else []
    begun, causes = [group for group in groups if group.was_begun], Counter[str]()
    for group in groups:
        if group.hand_over:
            causes[group.hand_over] += group.tasks
    whole = sum(group.tasks for group in begun if group.verified and not group.hand_over)
    totals = {
        "whole": whole,
        "part": sum(group.tasks for group in begun) - whole,
        "verified": sum(group.tasks for group in begun if group.verified),
        "hand_overs": causes,
        "saved_usd": sum(group.saved_usd for group in begun),
        "saved_s": sum(group.saved_s for group in begun),
    }
    return ReplayTotals.model_validate(totals)


def _version(row: RoutineRow) -> RoutineVersion:
    width = policy.trial_width(row.passed)
    is_on_trial = row.state == RoutineState.ACTIVE and width <= _WIDEST_TRIAL_SHOWN
    shown = {
        "version": row.number,
        "learned_at": row.created_at,
        "changed_at": None if row.changed_at == row.created_at else row.changed_at,
        "at_once": width if is_on_trial else None,
        "rows": vars(row) | {"hand_overs": row.hand_overs or {}},
    }
    return RoutineVersion.model_validate(vars(row) | shown)
