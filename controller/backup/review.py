"""The review after a restore: what is in doubt, what the operator found, and the release."""

from collections.abc import Sequence
from dataclasses import replace

from controller.budgets.forecast import Forecaster
from controller.config.task_resources import Rules
from controller.errors import ConflictError, NotFoundError
from controller.holds import table
from controller.lifecycle import cancellation, row_needs, settling
from controller.lifecycle.bulk_changes import BulkChanges
from controller.permits import ledger
from controller.store import queries, scopes
from controller.store.queries import backlog, restores
from controller.store.queries.restores import LAST_RESTORE, LastRestore
from controller.store.schema import TokenRow, to_datetime
from controller.store.transaction import Transaction, pages
from controller.webhooks import outbox
from deskfleet.schema.api import CancelRequest, HoldKind, Token
from deskfleet.schema.restore_api import Doubts, Findings, Release, Released, WebhookInDoubt
from deskfleet.schema.result import Status

_MAY_BE_DONE = " The store was then restored from a backup, so it may have been done since."


def read_doubts(tx: Transaction, after: int, limit: int, with_ended: bool) -> Doubts:
    """Tasks that were submitted or retried since the restore are in doubt like the others."""
    restore = _require_hold(tx)
    found = restores.tasks_in_doubt(tx, None if with_ended else restore.at, after, limit + 1)
    return Doubts(
        backup_at=to_datetime(restore.backup_at),
        restored_at=to_datetime(restore.at),
        queued=restores.count_queued(tx),
        ended_before=restores.count_ended_undone(tx, before=restore.at),
        tasks=list(found.values())[:limit],
        next=list(found)[limit - 1] if len(found) > limit else None,
        tokens=[Token(**vars(token)) for token in queries.access.suspended_tokens(tx)],
        webhooks=restores.webhooks_in_doubt(tx, restore),
    )


async def note_findings(changes: BulkChanges, findings: Findings) -> None:
    """Idempotent. All of it is checked before any is stored."""
    database, rules = changes.database, changes.rules
    await changes.wait_for_all()
    done = await database.read(_find_done, rules, findings)
    await database.write(_keep, findings)
    await database.write_each(lambda tx, each: _note_done(tx, rules, *each), done)


async def release(changes: BulkChanges, request: Release) -> Released:
    """The hold is lifted last, so a release that is cut short can be sent again."""
    database, cancelled = changes.database, 0
    await changes.wait_for_all()
    tokens, hooks = await database.read(_left_in_doubt, request)
    for hook in hooks:
        await outbox.remove_webhook(database, hook.project, hook.id)
    for batch in [] if request.run else await database.read(restores.batches_with_queued):
        cancel = cancellation.Cancel(batch.key, CancelRequest())
        cancelled += (await changes.make(batch.project, batch.name, cancel)).count
    # Any of them may have run since the backup, so a retry has to ask for those that acted.
    undone = await database.read(restores.undone_without_acting)
    await database.write_each(_mark_as_acted, pages(undone))
    await database.write(_lift, request)
    return Released(
        queued=request.run,
        cancelled=cancelled,
        revoked_tokens=len(tokens),
        removed_webhooks=len(hooks),
    )


def _keep(tx: Transaction, findings: Findings) -> None:
    restore = _require_hold(tx)
    for token in findings.keep_tokens:
        queries.access.reinstate_token(tx, token.project, token.name)
    if unknown := set(findings.keep_webhooks) - set(queries.webhooks.keys(tx)):
        raise NotFoundError(f"There is no webhook {min(unknown)}.")
    left = [key for key in restore.webhooks if key not in findings.keep_webhooks]
    LAST_RESTORE.put(tx, replace(restore, webhooks=left))


def _left_in_doubt(
    tx: Transaction, request: Release
) -> tuple[Sequence[TokenRow], Sequence[WebhookInDoubt]]:
    """Refuses a release that does not account for everything."""
    restore = _require_hold(tx)
    if request.run:
        _require_queue(tx, request)
    tokens, hooks = queries.access.suspended_tokens(tx), restores.webhooks_in_doubt(tx, restore)
    if (tokens or hooks) and not request.revoke_rest:
        raise ConflictError(
            f"Tokens ({len(tokens):,}) and webhooks ({len(hooks):,}) are still in doubt. Keep "
            "those that are still wanted, and add --revoke-rest (revoke_rest) to delete the others."
        )
    return tokens, hooks


def _require_queue(tx: Transaction, request: Release) -> None:
    if (queued := restores.count_queued(tx)) != request.run or queries.bulk.under_way(tx):
        raise ConflictError(
            f"The queue holds {queued:,}, not {request.run:,}. Look at what is in doubt again, "
            "and mark what was done. Then run all that is queued, or none."
        )


def _lift(tx: Transaction, request: Release) -> None:
    restore = _require_hold(tx)
    _require_queue(tx, request)
    for token in queries.access.suspended_tokens(tx):
        queries.access.revoke_token(tx, token.project, token.name)
    LAST_RESTORE.put(tx, replace(restore, webhooks=[]))
    table.lift_kinds(tx, scopes.FLEET, [HoldKind.RESTORED])


def _require_hold(tx: Transaction) -> LastRestore:
    restore = LAST_RESTORE.get(tx)
    if restore is None or not table.is_restored(tx):
        raise ConflictError("Nothing is in doubt: this fleet is not held after a restore.")
    return restore


def _find_done(tx: Transaction, rules: Rules, findings: Findings) -> list[tuple[str, int, float]]:
    """Each task's project, key and likely cost, before any of them adds to the history."""
    _require_hold(tx)
    forecaster, found = Forecaster(tx, rules.models), []
    for done in findings.done:
        batch = queries.batches.find(tx, done.project, done.batch)
        for named in queries.tasks.find_all(tx, batch, done.ids):
            task = queries.tasks.get(tx, named.key)
            likely_usd = forecaster.of_queued(None, backlog.lane_of(tx, task), task).mean_usd
            found.append((done.project, task.key, likely_usd))
    return found


def _note_done(tx: Transaction, rules: Rules, project: str, key: int, likely_usd: float) -> None:
    _require_hold(tx)
    task = queries.tasks.get(tx, key)
    is_done = task.status == Status.SUCCEEDED and not task.is_void
    if is_done or task.message == restores.DONE_WITHOUT_OUTPUT:
        return
    # A success would promise an output that nobody has any more.
    is_lost = task.spec_field("output_schema") is not None or task.spec_field("collect")
    said = restores.DONE_WITHOUT_OUTPUT if is_lost else restores.DONE
    settling.note_done(tx, rules, task, said, succeeds=not is_lost)
    # Its calls were paid for, and the budgets have not heard of them.
    ledger.add_unconfirmed(tx, project, task.batch, task.key, likely_usd)


def _mark_as_acted(tx: Transaction, keys: Sequence[int]) -> None:
    restores.mark_as_acted(tx, keys, _MAY_BE_DONE)
    row_needs.review(tx, queries.tasks.by_keys(tx, keys))
