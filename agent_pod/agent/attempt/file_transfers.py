"""An attempt's files, to and from the file store, through any outage of it."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import NoReturn

import structlog

from agent_pod.agent.attempt.reports import ReportBuffer
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.controller_client import (
    ControllerClient,
    FileStoreDownError,
    RequestRefusedError,
)
from agent_pod.concurrency import Changes, first_of
from deskfleet.schema.record import EventKind

log = structlog.get_logger()

_HEAD_START_S = 0.03
"""For the permit and the request that follow a screenshot. The task waits for those."""


class FileTransfers:
    """Screenshots and files go in the background, each once, while the model thinks.

    A wait for them counts against no limit. If an outage is its cause, the record says so.
    """

    def __init__(
        self,
        controller: ControllerClient,
        clock: TaskClock,
        reports: ReportBuffer,
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        self._controller = controller
        self._clock = clock
        self._reports = reports
        self._flush = flush
        self._known: set[str] = set()
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._changes = Changes()
        self._outage: str | None = None
        self._announced: str | None = None
        self._is_patient = True
        self._is_awaited = False
        self.not_stored: dict[str, str] = {}
        """Why a file was not stored, by its digest."""
        self.given_up: str | None = None
        """The outage to which a file was lost."""

    def add(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if digest not in self._known:
            self._known.add(digest)
            self._waiting.append((digest, content))
            self._changes.announce()
        return digest

    async def down_to(self, count: int) -> None:
        """Wait until no more than `count` are still to be stored."""
        while len(self._waiting) > count:
            self._is_awaited = True
            self._changes.announce()
            with self._clock.stopped(outage := self._outage):
                await self._announce(outage)
                await self._changes.until(
                    lambda: len(self._waiting) <= count or self._outage != outage
                )

    def stop_waiting(self) -> None:
        """The attempt must end, and a result that lacks a file is better than none."""
        self._is_patient = False
        self._changes.announce()

    async def keep_sending(self) -> NoReturn:
        while True:
            if not self._waiting:
                self._is_awaited = False
                await self._changes.until(lambda: self._waiting)
                awaited = self._changes.until(lambda: self._is_awaited)
                await first_of(awaited, asyncio.sleep(_HEAD_START_S))
            digest, content = self._waiting[0]
            if cause := await first_of(
                self._controller.retrying(self._send_first), self._give_up()
            ):
                log.error("a file was not stored", cause=cause)
                if cause not in self.not_stored.values():
                    said = f"A screenshot or file of {len(content):,} bytes was not stored: {cause}"
                    self._reports.note_event(EventKind.FILE_STORE, said)
                self.not_stored[digest] = cause
            self._waiting.popleft()
            self._outage = None
            self._changes.announce()

    async def fetch(self, digest: str) -> bytes:
        with self._clock.stopped(), ExitStack() as wait:

            async def once() -> bytes:
                try:
                    return await self._controller.get_once(f"/files/{digest}")
                except FileStoreDownError as error:
                    wait.close()
                    wait.enter_context(self._clock.stopped(str(error)))
                    await self._announce(str(error))
                    raise

            return await self._controller.retrying(once)

    async def _send_first(self) -> str | None:
        """Why it will never be stored, if so."""
        digest, content = self._waiting[0]
        route = f"/files/{digest}"
        try:
            await self._controller.put_once(route, content)
        except RequestRefusedError as error:
            return str(error).replace(route, "the controller")
        except FileStoreDownError as error:
            self._outage = str(error)
            self._changes.announce()
            raise
        return None

    async def _give_up(self) -> str | None:
        await self._changes.until(lambda: self._outage and not self._is_patient)
        self.given_up = self._outage
        return self._outage

    async def _announce(self, outage: str | None) -> None:
        if outage and outage != self._announced:
            self._announced = outage
            self._reports.note_event(EventKind.FILE_STORE, f"The task waits. {outage}")
            await self._flush()
