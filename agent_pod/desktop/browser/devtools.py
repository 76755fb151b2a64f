"""The browser's DevTools pipe: calls that may overlap, and events. It knows nothing of pages."""

import asyncio
import contextlib
import itertools
import json
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from deskfleet.errors import DeskfleetError

Json = dict[str, Any]
Listener = Callable[[str, Json, str | None], None]
"""Given an event's method, its parameters and its session."""

_CLOSED = "the browser has closed"
_GONE = "its tab or frame has closed"
_ANSWER_TO = re.compile(rb'\{"id":(\d+),')


class DevToolsError(DeskfleetError):
    """The browser refused a call, or has gone."""


def headers_of(response: Json) -> dict[str, str]:
    """By their names in lower case. The browser gives them as the server wrote them."""
    return {name.lower(): value for name, value in response["headers"].items()}


class DevTools:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._sessions: dict[int, str | None] = {}
        """Of the calls that wait."""
        self.listeners: list[Listener] = []
        self._reading = asyncio.create_task(self._read(reader))

    async def call(self, method: str, session: str | None = None, **params: Any) -> Json:
        """A page that is busy, or shows a dialog, does not answer. The caller limits the time."""
        if self._reading.done():
            raise DevToolsError(_CLOSED)
        call_id = self.send(method, session, **params)
        answer = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        self._sessions[call_id] = session
        try:
            message = await answer
        finally:
            del self._waiting[call_id], self._sessions[call_id]
        if "error" in message:
            raise DevToolsError(message["error"]["message"])
        return dict(message["result"])

    def send(self, method: str, session: str | None = None, **params: Any) -> int:
        """A call whose answer nobody waits for."""
        message = {"id": (call_id := next(self._ids)), "method": method, "params": params}
        if not self._reading.done():
            addressed = message | {"sessionId": session} if session else message
            self._writer.write(json.dumps(addressed).encode() + b"\0")
        return call_id

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def close(self) -> None:
        self._reading.cancel()
        self._writer.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    self._take(await _next_message(reader))
        finally:
            self._fail(self._waiting, _CLOSED)

    def _fail(self, call_ids: Iterable[int], why: str) -> None:
        for answer in (self._waiting[each] for each in call_ids):
            if not answer.done():
                answer.set_result({"error": {"message": why}})

    def _take(self, message: Json) -> None:
        if "method" in message:
            event = message["method"], message.get("params", {}), message.get("sessionId")
            for listener in list(self.listeners):
                try:
                    listener(*event)
                except Exception:
                    # Pages shape events. One that nobody foresaw must not end every other call.
                    traceback.print_exc()
            if message["method"] == "Target.detachedFromTarget":
                # The browser never answers what a tab or a frame was asked before it closed.
                gone = message["params"]["sessionId"]
                self._fail((n for n, each in self._sessions.items() if each == gone), _GONE)
        elif (answer := self._waiting.get(message.get("id", 0))) and not answer.done():
            answer.set_result(message)


async def _next_message(reader: asyncio.StreamReader) -> Json:
    """One over the reader's limit is dropped, and its call fails: a page chooses their sizes."""
    opening = b""
    while True:
        try:
            text = await reader.readuntil(b"\0")
            break
        except asyncio.LimitOverrunError as overrun:
            dropped = await reader.readexactly(overrun.consumed)
            opening = opening or dropped[:32]
    if not opening:
        return dict(json.loads(text[:-1].decode(errors="replace")))
    call = _ANSWER_TO.match(opening)
    return {"id": int(call[1]), "error": {"message": "the answer is too large"}} if call else {}
