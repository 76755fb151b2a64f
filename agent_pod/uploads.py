"""Screenshots go to the controller in the background, each once, while the model thinks."""

import hashlib
from collections import deque
from typing import NoReturn

import structlog

from agent_pod.link import Link, RefusedError
from agent_pod.racing import Changes

log = structlog.get_logger()


class Uploads:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._known: set[str] = set()
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._changes = Changes()
        self.refused: dict[str, str] = {}
        """Why the controller did not store a file, by its digest."""

    def add(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if digest not in self._known:
            self._known.add(digest)
            self._waiting.append((digest, content))
            self._changes.announce()
        return digest

    async def down_to(self, count: int) -> None:
        """Wait until no more than `count` are still to be stored."""
        await self._changes.until(lambda: len(self._waiting) <= count)

    async def keep_sending(self) -> NoReturn:
        while True:
            await self._changes.until(lambda: self._waiting)
            digest, content = self._waiting[0]
            try:
                await self._link.put(f"/files/{digest}", content)
            except RefusedError as error:
                log.error("a file was not stored", cause=str(error))
                self.refused[digest] = str(error)
            self._waiting.popleft()
            self._changes.announce()
