"""Stores what running attempts report, many at a time. Storing a report is idempotent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from controller.config.task_resources import Rules
from controller.errors import LeaseLostError
from controller.holds import machines, outages
from controller.metrics import recording
from controller.permits import ledger
from controller.routines import tally
from controller.store import queries
from controller.store.schema import EventRow, LeaseRow, StepRow
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Report
from deskfleet.schema.record import Step

# A lease is read with every report, so it holds no lesson.
_NOT_KEPT = {"report", "lesson"}


@dataclass
class _Progress:
    """How far an attempt's reports have been counted."""

    steps: int
    complete: int | None
    errors: dict[str, int]
    replayed_steps: int
    read_back_steps: int
    read_back_usd: float


def store(
    tx: Transaction, rules: Rules, reports: Sequence[tuple[int, Report]]
) -> list[LeaseLostError | None]:
    if calling := [attempt for attempt, report in reports for _ in report.calls]:
        queries.permits.read_ahead_to_settle(tx, calling)
    held = queries.leases.by_attempt(tx, (attempt for attempt, _ in reports))
    live = [(held[attempt], report) for attempt, report in reports if attempt in held]
    if calls := [(lease, call) for lease, report in live for call in report.calls]:
        ledger.settle_calls(tx, rules.models, calls)
    starting = (lease for lease, report in live if report.steps and _has_no_step(lease))
    outages.note_started(tx, list(starting))
    for lease, report in live:
        if report.host_wait:
            outages.note_host_wait(tx, lease, report.host_wait)
        if report.machine and lease.machine:
            machines.note_news(tx, lease, report.machine)
        if report.voided:
            queries.approvals.void(tx, lease.attempt, report.voided)
    queries.attempts.mark_acted(tx, [lease for lease, report in live if report.acted])

    progress = {attempt: _progress(lease) for attempt, lease in held.items()}
    step_rows, event_rows = [], []
    for lease, report in live:
        so_far = progress[lease.attempt]
        for step in sorted(report.steps, key=lambda step: step.index):
            if _count_step(tx, lease, so_far, step):
                step_rows.append(_step_row(tx, lease.attempt, step))
        if shown := {digest for step in report.steps for digest in step.target_screenshots()}:
            queries.attempts.add_target_screenshots(tx, lease.attempt, shown)
        for kind, total in report.errors.items():
            if (new := total - so_far.errors.get(kind, 0)) > 0:
                recording.error(tx, kind, new)
                so_far.errors[kind] = total
        for event in report.events:
            body = event.model_dump_json()
            event_rows.append(EventRow(lease.attempt, event.index, tx.wall, body))
    queries.attempts.put_steps(tx, step_rows)
    queries.attempts.add_events(tx, event_rows)
    for lease, report in live:
        queries.files.forget_missing(tx, lease.attempt, report.not_stored)
    moved = {key: vars(now) for key, now in progress.items() if now != _progress(held[key])}
    queries.leases.change(tx, moved)
    # Reversed, so that an attempt's first is kept.
    handed = {lease.attempt: r.hand_over.cause for lease, r in reversed(live) if r.hand_over}
    for attempt, cause in handed.items():
        tally.note_hand_over(tx, held[attempt], cause)
    provisional = {
        lease.attempt: {"provisional": report.provisional.model_dump_json(exclude=_NOT_KEPT)}
        for lease, report in live
        if report.provisional
    }
    queries.leases.change(tx, provisional)
    return [None if attempt in held else LeaseLostError() for attempt, _ in reports]


def _has_no_step(lease: LeaseRow) -> bool:
    return not lease.steps and lease.complete is None


def _progress(lease: LeaseRow) -> _Progress:
    shares = lease.replayed_steps, lease.read_back_steps, lease.read_back_usd
    return _Progress(lease.steps, lease.complete, dict(lease.errors or {}), *shares)


def _count_step(tx: Transaction, lease: LeaseRow, so_far: _Progress, step: Step) -> bool:
    """Count what is new in a step. False for a late copy that must not replace the final one."""
    if so_far.complete is not None and step.index <= so_far.complete:
        return step.complete
    if step.index > so_far.steps:
        recording.steps_taken(tx, step.index - so_far.steps)
        so_far.steps = step.index
        if step.routine is not None and lease.branch is not None:
            recording.steps_replayed(tx, 1)
            so_far.replayed_steps += 1
    if step.complete:
        so_far.complete = step.index
        if step.index > 0:
            recording.step_completed(tx, lease, step)
        if step.read_back:
            so_far.read_back_steps += 1
            so_far.read_back_usd += step.cost_usd
    return True


def _step_row(tx: Transaction, attempt: int, step: Step) -> StepRow:
    body = step.model_dump_json(exclude={"screenshot", "seconds"}, exclude_defaults=True)
    seconds = json.dumps(step.seconds) if step.complete and step.index > 0 else None
    return StepRow(attempt, step.index, tx.wall, body, seconds, step.screenshot)
