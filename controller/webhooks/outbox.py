"""A project's webhooks, and the messages that wait to be sent to them."""

import base64
import secrets

from controller.store import queries
from controller.store.database import Database
from controller.store.queries.webhooks import post
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from controller.views.batches import read_batch
from controller.views.tasks import read_result
from deskfleet.schema.api import Approval, Webhook, WebhookRequest

SECRET_PREFIX = "whsec_"


def add_webhook(tx: Transaction, project: str, request: WebhookRequest) -> Webhook:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    hook = queries.webhooks.add(tx, project=project, secret=secret, **request.model_dump())
    return Webhook(id=hook.key, url=hook.url, events=hook.events, secret=secret)


async def remove_webhook(database: Database, project: str, key: int) -> None:
    await database.write_until_done(lambda tx: queries.webhooks.remove_some(tx, project, key))


def list_webhooks(tx: Transaction, project: str) -> list[Webhook]:
    found = queries.webhooks.of_project(tx, project)
    return [Webhook(id=hook.key, url=hook.url, events=hook.events) for hook in found]


def tasks_finished(tx: Transaction, batch: BatchRow, *, more_to_come: bool = False) -> None:
    """`batch` is the row from before those tasks finished."""
    hooks = queries.webhooks.of_project(tx, batch.project)
    if not hooks:
        return
    after = queries.batches.get(tx, batch.key)
    if any("task.finished" in hook.events for hook in hooks):
        count = after.finishes - batch.finishes
        finished = queries.tasks.finished_after(tx, batch.key, batch.finishes, count)
        post(tx, hooks, "task.finished", [read_result(row) for row in finished])
    if not after.is_open and not more_to_come:
        post(tx, hooks, "batch.finished", [read_batch(tx, after)])


def approval_waiting(tx: Transaction, project: str, approval: Approval) -> None:
    post(tx, queries.webhooks.of_project(tx, project), "approval.waiting", [approval])
