"""Sends waiting messages, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hashlib
import hmac
import json
import time
from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import structlog

from controller.holds import table
from controller.metrics import recording
from controller.store import queries
from controller.store.database import Database
from controller.store.queries.webhooks import DueDelivery
from controller.store.transaction import Transaction
from controller.webhooks.outbox import SECRET_PREFIX
from deskfleet.schema.hosts import is_loopback

log = structlog.get_logger()

_RETRY_AFTER_S = (1, 5, 30, 120, 600, 1800, 3600, 4 * 3600, 8 * 3600, 12 * 3600)
_TIMEOUT_S = 30
_MOST_AT_ONCE = 50
_GROWTH = 4
_OVERLOADED = (429, 502, 503, 504)


class WebhookSender:
    """Serves each webhook apart, so that one that never answers delays no other."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.under_way: dict[int, asyncio.Task[None]] = {}

    async def start_due(self) -> None:
        """Starts sending, and raises what ended an earlier sending."""
        for webhook, sending in list(self.under_way.items()):
            if sending.done():
                del self.under_way[webhook]
                sending.result()
        for webhook in await self._database.read(_webhooks_with_due):
            if webhook not in self.under_way:
                self.under_way[webhook] = asyncio.create_task(self._send_due(webhook))

    async def close(self) -> None:
        for sending in self.under_way.values():
            sending.cancel()
        await asyncio.gather(*self.under_way.values(), return_exceptions=True)

    async def _send_due(self, webhook: int) -> None:
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_S)
        # With `trust_env`, the receiver would be sent a password from this user's ~/.netrc.
        async with aiohttp.ClientSession(timeout=timeout) as session:
            due = await self._database.write(_take_due, webhook, 1)
            while due:
                began = time.monotonic()
                statuses = await asyncio.gather(*(_send(session, message) for message in due))
                at_once = next_round_size(statuses, time.monotonic() - began)
                outcomes = list(zip(due, map(_arrived, statuses), strict=True))
                due = await self._database.write(_take_due, webhook, at_once, outcomes)


def next_round_size(statuses: Sequence[int | None], took_s: float) -> int:
    """As many messages as the receiver has shown that it handles in a quarter of the time-out.

    One that takes them in turn still handles a message that timed out in its queue, and then gets
    it again. So a round has to end long before the time-out.
    """
    growth = min(_GROWTH, _TIMEOUT_S / 4 / max(took_s, 0.001))
    if any(status in _OVERLOADED for status in statuses):
        growth = min(growth, 0.5)
    return max(1, min(_MOST_AT_ONCE, int(len(statuses) * growth)))


def _arrived(status: int | None) -> bool:
    return status is not None and 200 <= status < 300


def _webhooks_with_due(tx: Transaction) -> list[int]:
    # The backup may name a webhook that was removed since.
    return [] if table.is_restored(tx) else queries.webhooks.with_due_deliveries(tx)


def _take_due(
    tx: Transaction, webhook: int, at_once: int, last_round: Sequence[tuple[DueDelivery, bool]] = ()
) -> list[DueDelivery]:
    """Postpones them, so that another controller sends them only if this one dies."""
    _note_outcomes(tx, last_round)
    due = queries.webhooks.due_deliveries(tx, webhook, at_once)
    queries.webhooks.change_deliveries(tx, due, due_at=tx.now + 1.5 * _TIMEOUT_S)
    return due


async def _send(session: aiohttp.ClientSession, message: DueDelivery) -> int | None:
    """The status of the answer, if one came."""
    timestamp = str(int(time.time()))
    key = base64.b64decode(message.secret.removeprefix(SECRET_PREFIX))
    signed = hmac.digest(key, f"{message.id}.{timestamp}.{message.body}".encode(), hashlib.sha256)
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": "v1," + base64.b64encode(signed).decode(),
    }
    try:
        async with session.post(
            message.url,
            data=message.body,
            headers=headers,
            allow_redirects=False,
            proxy=_proxy_for(message.url),
        ) as response:
            status: int | None = response.status
            cause = f"status {status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        # The URL may hold a key, so only the kind of error is logged.
        status, cause = None, type(error).__name__
    if not _arrived(status):
        log.warning(
            "webhook not delivered", webhook=message.webhook, cause=cause, tries=message.tries
        )
    return status


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    host = parts.hostname or ""
    # A company's proxy cannot reach this machine's loopback, and should not see the message.
    if is_loopback(host) or proxy_bypass(host):
        return None
    return getproxies().get(parts.scheme)


def _note_outcomes(tx: Transaction, outcomes: Sequence[tuple[DueDelivery, bool]]) -> None:
    for message, arrived in outcomes:
        if not arrived:
            recording.error(tx, "webhook.not_delivered")
        if arrived or message.tries >= len(_RETRY_AFTER_S):
            queries.webhooks.drop_delivery(tx, message)
            if not arrived:
                tx.on_commit.append(partial(_log_dropped, message))
        else:
            due_at, tries = tx.now + _RETRY_AFTER_S[message.tries], message.tries + 1
            queries.webhooks.change_deliveries(tx, [message], due_at=due_at, tries=tries)


def _log_dropped(message: DueDelivery) -> None:
    event = json.loads(message.body)
    data = event["data"]
    log.error(
        "webhook message dropped",
        webhook=message.webhook,
        type=event["type"],
        batch=data.get("batch", data.get("name")),
        task=data.get("task", data.get("id")),
    )
