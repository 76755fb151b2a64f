"""What a restored store cannot know, and a person's decisions about it."""

from typing import Any

from sqlalchemy import Row, func, select, update

from controller import access
from controller.config.rules import Rules
from controller.errors import ConflictError, NotFoundError
from controller.lifecycle import cancellation, endings
from controller.permits import ledger
from controller.scheduling import holds
from controller.store.queries import backlog
from controller.store.queries import tasks as rows
from controller.store.schema import batches, deliveries, moment, tasks, webhooks
from controller.store.transaction import Transaction
from controller.webhooks import outbox
from deskfleet.schema.api import CancelRequest
from deskfleet.schema.restore_api import (
    DoneTasks,
    Doubts,
    Findings,
    Release,
    Released,
    TaskInDoubt,
    WebhookInDoubt,
)
from deskfleet.schema.result import Reason, Status

_DONE = "A person found that it was done after the backup that this store was restored from."
_DONE_WITHOUT_OUTPUT = f"{_DONE} Its output and files were lost."
_MAY_BE_DONE = " The store was then restored from a backup, so it may have been done since."

_IS_QUEUED = tasks.c.status == Status.QUEUED.value
_ENDED_UNDONE = tasks.c.status.in_([Status.FAILED.value, Status.CANCELLED.value]) & (
    tasks.c.message.is_distinct_from(_DONE_WITHOUT_OUTPUT)
)
_TASKS = select(
    batches.c.project,
    batches.c.name.label("batch"),
    *(tasks.c[name] for name in ("key", "id", "status", "reason", "acted")),
).join_from(tasks, batches, batches.c.key == tasks.c.batch)


def read_doubts(tx: Transaction, after: int, limit: int, with_ended: bool) -> Doubts:
    """Tasks that were submitted or retried since the restore are in doubt like the others."""
    restore = _require_hold(tx)
    ended_before = _ENDED_UNDONE & (tasks.c.finished_at < restore.at)
    listed = _IS_QUEUED | (_ENDED_UNDONE if with_ended else _ENDED_UNDONE & ~ended_before)
    found = tx.all(_TASKS.where(listed, tasks.c.key > after).order_by(tasks.c.key).limit(limit + 1))
    return Doubts(
        backup_at=moment(restore.backup_at),
        restored_at=moment(restore.at),
        queued=rows.count_tasks(tx, _IS_QUEUED),
        ended_before=rows.count_tasks(tx, ended_before),
        tasks=[TaskInDoubt.model_validate(row, from_attributes=True) for row in found[:limit]],
        next=found[limit - 1].key if len(found) > limit else None,
        tokens=access.suspended_tokens(tx),
        webhooks=_webhooks(tx, restore),
    )


def note_findings(tx: Transaction, rules: Rules, findings: Findings) -> None:
    """Noting the same again changes nothing."""
    restore = _require_hold(tx)
    for token in findings.keep_tokens:
        access.keep_token(tx, token.project, token.name)
    if unknown := set(findings.keep_webhooks) - set(tx.run(select(webhooks.c.key)).scalars()):
        raise NotFoundError(f"There is no webhook {min(unknown)}.")
    left = [key for key in restore.webhooks if key not in findings.keep_webhooks]
    holds.save_restore(tx, restore._replace(webhooks=left))
    for done in findings.done:
        _note_done(tx, rules, done)


def release(tx: Transaction, rules: Rules, request: Release) -> Released:
    restore = _require_hold(tx)
    queued = rows.count_tasks(tx, _IS_QUEUED)
    if request.run not in (0, queued):
        raise ConflictError(
            f"The queue holds {queued:,}, not {request.run:,}. Look at what is in doubt again, "
            "and mark what was done. Then run all that is queued, or none."
        )
    tokens, hooks = access.suspended_tokens(tx), _webhooks(tx, restore)
    if (tokens or hooks) and not request.revoke_rest:
        raise ConflictError(
            f"Tokens ({len(tokens):,}) and webhooks ({len(hooks):,}) are still in doubt. Keep "
            "those that are still wanted, and add --revoke-rest (revoke_rest) to delete the others."
        )
    for token in tokens:
        access.revoke_token(tx, token.project, token.name)
    for hook in hooks:
        outbox.remove_webhook(tx, hook.project, hook.id)
    if not request.run:
        for batch in tx.all(select(batches).where(batches.c.queued > 0)):
            cancellation.cancel(tx, rules, batch, CancelRequest())
    # Any of them may have run since the backup, so a retry has to ask for those that acted.
    explained = func.coalesce(tasks.c.message, "") + _MAY_BE_DONE
    tx.run(update(tasks).where(_ENDED_UNDONE, ~tasks.c.acted).values(acted=True, message=explained))
    holds.save_restore(tx, restore._replace(held=False, webhooks=[]))
    return Released(
        queued=request.run,
        cancelled=queued - request.run,
        revoked_tokens=len(tokens),
        removed_webhooks=len(hooks),
    )


def _require_hold(tx: Transaction) -> holds.Restore:
    restore = holds.last_restore(tx)
    if restore is None or not restore.held:
        raise ConflictError("Nothing is in doubt: this fleet is not held after a restore.")
    return restore


def _webhooks(tx: Transaction, restore: holds.Restore) -> list[WebhookInDoubt]:
    unsent = select(func.count()).where(deliveries.c.webhook == webhooks.c.key).scalar_subquery()
    query = select(webhooks, unsent.label("unsent")).where(webhooks.c.key.in_(restore.webhooks))
    return [
        WebhookInDoubt(
            id=hook.key, project=hook.project, url=hook.url, events=hook.events, unsent=hook.unsent
        )
        for hook in tx.all(query.order_by(webhooks.c.key))
    ]


def _note_done(tx: Transaction, rules: Rules, done: DoneTasks) -> None:
    batch = rows.find_batch(tx, done.project, done.batch)
    # Read once, so that what these tasks add to it does not move the estimate.
    history = backlog.one_batch(tx, batch.key)
    for named in rows.find_tasks(tx, batch, done.ids):
        task = rows.task_by_key(tx, named.key)
        if task.status == Status.SUCCEEDED or task.message == _DONE_WITHOUT_OUTPUT:
            continue
        # A success would promise an output that nobody has any more.
        if rows.field_of(task, "output_schema") is not None or rows.field_of(task, "collect"):
            ending = Status.FAILED, Reason.INTERRUPTED, _DONE_WITHOUT_OUTPUT
            endings.conclude(tx, rules, _requeued(tx, task), *ending, acted=True)
        else:
            columns = {"acted": True, "verified": False, "outcome": None}
            endings.conclude(tx, rules, task, Status.SUCCEEDED, None, _DONE, **columns)
        # Its calls were paid for, and the budgets have not heard of them.
        likely_usd = backlog.task_forecast(rules.models, history, task).mean_usd
        ledger.add_unconfirmed(tx, done.project, task, likely_usd)


def _requeued(tx: Transaction, task: Row[Any]) -> Row[Any]:
    """A result gets its place among the batch's only with a change of status."""
    rows.change_task(tx, task, Status.QUEUED)
    return rows.task_by_key(tx, task.key)
