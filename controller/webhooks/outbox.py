"""A project's webhooks, and the messages that wait to be sent to them."""

import base64
import json
import secrets
from collections.abc import Sequence

from pydantic import BaseModel

from controller.config.task_resources import Rules
from controller.store import queries
from controller.store.schema import BatchRow, DeliveryRow, WebhookRow, to_datetime
from controller.store.transaction import Transaction, pages
from controller.views.batches import read_batch
from controller.views.tasks import read_result
from deskfleet.schema.api import Approval, Webhook, WebhookEvent, WebhookRequest

DELIVERIES = "deliveries"
SECRET_PREFIX = "whsec_"


def add_webhook(tx: Transaction, project: str, request: WebhookRequest) -> Webhook:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    hook = queries.webhooks.add(tx, project=project, secret=secret, **request.model_dump())
    return Webhook(id=hook.key, url=hook.url, events=hook.events, secret=secret)


def list_webhooks(tx: Transaction, project: str) -> list[Webhook]:
    found = queries.webhooks.of_project(tx, project)
    return [Webhook(id=hook.key, url=hook.url, events=hook.events) for hook in found]


def tasks_finished(tx: Transaction, rules: Rules, batch: BatchRow) -> None:
    """`batch` is the row from before those tasks finished."""
    hooks = queries.webhooks.of_project(tx, batch.project)
    if not hooks:
        return
    after = queries.batches.get(tx, batch.key)
    if any("task.finished" in hook.events for hook in hooks):
        # A cancel can finish a million at once.
        for page in pages(range(batch.finishes, after.finishes)):
            finished = queries.tasks.finished_after(tx, batch.key, page[0], len(page))
            _post(tx, hooks, "task.finished", [read_result(row) for row in finished])
    if not after.is_open:
        _post(tx, hooks, "batch.finished", [read_batch(tx, after, rules.models)])


def approval_waiting(tx: Transaction, project: str, approval: Approval) -> None:
    _post(tx, queries.webhooks.of_project(tx, project), "approval.waiting", [approval])


def _post(
    tx: Transaction, hooks: Sequence[WebhookRow], event: WebhookEvent, items: Sequence[BaseModel]
) -> None:
    head = {"type": event, "timestamp": to_datetime(tx.now).isoformat()}
    bodies = [json.dumps(head | {"data": item.model_dump(mode="json")}) for item in items]
    messages = [
        DeliveryRow(f"msg_{secrets.token_hex(12)}", hook.key, body, due_at=tx.now, tries=0)
        for hook in hooks
        if event in hook.events
        for body in bodies
    ]
    queries.webhooks.add_deliveries(tx, messages)
    tx.topics.add(DELIVERIES)
