"""Webhooks, and the messages that wait to be delivered to them."""

import json
import secrets
from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import bindparam, delete, exists, insert, select, update

from controller.errors import NotFoundError
from controller.store.notifications import DELIVERIES
from controller.store.records import remembered, select_for
from controller.store.schema import DeliveryRow, WebhookRow, deliveries, to_datetime, webhooks
from controller.store.transaction import Transaction
from deskfleet.schema.api import Approval, Batch, WebhookEvent
from deskfleet.schema.result import Result


class DueDelivery(DeliveryRow):
    url: str
    secret: str


_PAGE = 500
_OF_PROJECT = remembered(
    select(webhooks).filter_by(project=bindparam("project")).order_by(webhooks.c.key)
)
_IS_DUE = (deliveries.c.webhook == webhooks.c.key) & (deliveries.c.due_at <= bindparam("now"))
_WITH_DUE = select(webhooks.c.key).where(exists().where(_IS_DUE))
_DUE = select_for(DueDelivery, deliveries, webhooks).where(_IS_DUE).order_by(deliveries.c.due_at)
_DUE = _DUE.where(webhooks.c.key == bindparam("hook")).limit(bindparam("most"))
_CHANGE = update(deliveries).where(deliveries.c.id == bindparam("this"))
_DROP = delete(deliveries).where(deliveries.c.id == bindparam("this"))


def keys(tx: Transaction) -> list[int]:
    return tx.column(select(webhooks.c.key))


def of_fleet(tx: Transaction) -> list[WebhookRow]:
    return tx.all(WebhookRow, select(webhooks))


def of_project(tx: Transaction, project: str) -> list[WebhookRow]:
    return tx.all(WebhookRow, _OF_PROJECT, {"project": project})


def add(tx: Transaction, **columns: object) -> WebhookRow:
    return tx.one(WebhookRow, insert(webhooks).returning(webhooks), columns)


def remove_some(tx: Transaction, project: str, key: int) -> bool:
    """Deletes a page of its messages, and with the last, the webhook. Says whether any is left."""
    if key not in (hook.key for hook in of_project(tx, project)):
        raise NotFoundError(f"There is no webhook {key}.")
    page = tx.column(select(deliveries.c.id).where(deliveries.c.webhook == key).limit(_PAGE))
    tx.run(delete(deliveries).where(deliveries.c.id.in_(page)))
    if len(page) == _PAGE:
        return True
    tx.run(delete(webhooks).filter_by(key=key))
    return False


def post(
    tx: Transaction, hooks: Sequence[WebhookRow], event: WebhookEvent, items: Sequence[BaseModel]
) -> None:
    """Queue a message about each item, for each of the webhooks that wants the event."""
    head = {"type": event, "timestamp": to_datetime(tx.wall).isoformat()}
    bodies = [json.dumps(head | {"data": item.model_dump(mode="json")}) for item in items]
    messages = [
        DeliveryRow(f"msg_{secrets.token_hex(12)}", hook.key, body, tx.now, 0, *_subject(item))
        for hook in hooks
        if event in hook.events
        for item, body in zip(items, bodies, strict=True)
    ]
    tx.run_many(insert(deliveries), [*map(vars, messages)])
    tx.topics.add(DELIVERIES)


def _subject(item: BaseModel) -> tuple[str | None, str | None]:
    match item:
        case Result(batch=batch, id=task) | Approval(batch=batch, task=task):
            return batch, task
        case Batch(name=batch):
            return batch, None
    return None, None


def with_due_deliveries(tx: Transaction) -> list[int]:
    return tx.column(_WITH_DUE, {"now": tx.now})


def due_deliveries(tx: Transaction, key: int, limit: int) -> list[DueDelivery]:
    return tx.all(DueDelivery, _DUE, {"hook": key, "most": limit, "now": tx.now})


def change_deliveries(tx: Transaction, these: Sequence[DeliveryRow], **columns: object) -> None:
    tx.run_many(_CHANGE, [{"this": delivery.id} | columns for delivery in these])


def drop_delivery(tx: Transaction, delivery: DeliveryRow) -> None:
    tx.run(_DROP, {"this": delivery.id})
