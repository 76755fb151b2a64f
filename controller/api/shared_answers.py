"""Gives one answer to all who ask the same at about the same time, such as a team's open tabs.

Only a request that says how old an answer it accepts takes part. Callers share an answer only if
they have the same project and roles, and each one's token has been checked before.
"""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller.api.asgi import header
from controller.errors import InvalidError
from deskfleet import limits

MAX_AGE = b"deskfleet-max-age-ms"
AGE = b"deskfleet-age-ms"
_OLDEST_MS = 60_000
_KEPT_AT_LEAST_MS = 1000
_LARGEST_BYTES = limits.MIB // 2
_MOST_KEPT = 128


@dataclass(frozen=True, eq=False)
class _SharedAnswer:
    begun_at: float
    """Its age counts from before the read, so it shows every change that is older."""
    messages: asyncio.Future[list[Message] | None]
    """None for a refusal, or one that is too large."""

    @property
    def age_ms(self) -> float:
        return (time.monotonic() - self.begun_at) * 1000


class SharedAnswers:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._kept: dict[Hashable, _SharedAnswer] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET" or (max_age_ms := _max_age_ms(scope)) is None:
            await self._app(scope, receive, send)
            return
        caller = scope["caller"]
        key = caller.project, caller.roles, scope["path"], scope["query_string"]
        kept = self._kept.get(key)
        if kept and kept.age_ms < max_age_ms and (messages := await asyncio.shield(kept.messages)):
            start, body = messages
            await send({**start, "headers": [*start["headers"], (AGE, b"%d" % kept.age_ms)]})
            await send(body)
            return

        loop = asyncio.get_running_loop()
        own = _SharedAnswer(time.monotonic(), loop.create_future())
        if key in self._kept or len(self._kept) < _MOST_KEPT:
            self._kept[key] = own
        try:
            await self._app(scope, receive, _recording(send, own))
        finally:
            if not own.messages.done():
                own.messages.set_result(None)
            loop.call_later(
                max(max_age_ms, _KEPT_AT_LEAST_MS) / 1000, self._drop, key, own.begun_at
            )

    def _drop(self, key: Hashable, begun_at: float) -> None:
        if key in self._kept and self._kept[key].begun_at == begun_at:
            del self._kept[key]


def _max_age_ms(scope: Scope) -> int | None:
    if not (text := header(scope, MAX_AGE)):
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidError("Deskfleet-Max-Age-Ms: write a whole number of milliseconds")
    return min(int(text), _OLDEST_MS)


def _recording(send: Send, answer: _SharedAnswer) -> Send:
    start: Message = {}

    async def record(message: Message) -> None:
        if message["type"] == "http.response.start":
            start.update(message, headers=[*message["headers"]])
        elif not answer.messages.done():
            is_whole = not message.get("more_body") and len(message["body"]) <= _LARGEST_BYTES
            # Before it is sent, so that a slow client keeps nobody else waiting.
            answer.messages.set_result(
                [start, message] if is_whole and start["status"] < 300 else None
            )
        await send(message)

    return record
