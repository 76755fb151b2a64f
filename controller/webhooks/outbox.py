"""A project's webhooks, and the messages that wait to be sent to them."""

import base64
import json
import secrets
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Row, bindparam, delete, insert, select

from controller.config.rules import Rules
from controller.errors import NotFoundError
from controller.store.queries import tasks as rows
from controller.store.schema import deliveries, moment, tasks, webhooks
from controller.store.transaction import Transaction, pages
from controller.views.batches import read_batch
from controller.views.results import RESULTS, read_result
from deskfleet.schema.api import Approval, Webhook, WebhookEvent, WebhookRequest

DELIVERIES = "deliveries"
SECRET_PREFIX = "whsec_"
_OF_PROJECT = (
    select(webhooks).where(webhooks.c.project == bindparam("project")).order_by(webhooks.c.key)
)


def add_webhook(tx: Transaction, project: str, request: WebhookRequest) -> Webhook:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    row = request.model_dump() | {"secret": secret}
    key = tx.run(insert(webhooks).returning(webhooks.c.key), row | {"project": project})
    return Webhook(id=key.scalar_one(), **row)


def list_webhooks(tx: Transaction, project: str) -> list[Webhook]:
    found = tx.all(_OF_PROJECT, {"project": project})
    return [Webhook(id=hook.key, url=hook.url, events=hook.events) for hook in found]


def remove_webhook(tx: Transaction, project: str, key: int) -> None:
    this = delete(webhooks).where(webhooks.c.key == key, webhooks.c.project == project)
    if not tx.run(this).rowcount:
        raise NotFoundError(f"There is no webhook {key}.")
    tx.run(delete(deliveries).where(deliveries.c.webhook == key))


def tasks_finished(tx: Transaction, rules: Rules, batch: Row[Any]) -> None:
    """`batch` is the row as it was before those tasks finished."""
    hooks = tx.all(_OF_PROJECT, {"project": batch.project})
    if not hooks:
        return
    after = rows.batch_by_key(tx, batch.key)
    if any("task.finished" in hook.events for hook in hooks):
        # A cancel can finish a million at once.
        for page in pages(range(batch.finishes + 1, after.finishes + 1)):
            these = (tasks.c.batch == batch.key) & tasks.c.finish.between(page[0], page[-1])
            finished = [read_result(row) for row in tx.all(RESULTS.where(these))]
            _post(tx, hooks, "task.finished", finished)
    if not after.queued + after.running + after.waiting:
        _post(tx, hooks, "batch.finished", [read_batch(tx, rules.models, after)])


def approval_waiting(tx: Transaction, project: str, approval: Approval) -> None:
    _post(tx, tx.all(_OF_PROJECT, {"project": project}), "approval.waiting", [approval])


def _post(
    tx: Transaction, hooks: Sequence[Row[Any]], event: WebhookEvent, items: Sequence[BaseModel]
) -> None:
    head = {"type": event, "timestamp": moment(tx.now).isoformat()}
    messages = [
        {
            "id": f"msg_{secrets.token_hex(12)}",
            "webhook": hook.key,
            "body": json.dumps(head | {"data": item.model_dump(mode="json")}),
            "due_at": tx.now,
        }
        for hook in hooks
        if event in hook.events
        for item in items
    ]
    tx.run_many(insert(deliveries), messages)
    tx.topics.add(DELIVERIES)
