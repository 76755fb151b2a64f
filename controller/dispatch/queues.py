"""The controller's own queue, and what it shares with the broker's."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from deskfleet.schema.pod_protocol import TaskRef


class QueueUnavailableError(Exception):
    pass


class Queue(Protocol):
    """Carries task ids to pods. It may lose or repeat one: the claim decides."""

    name: str | None
    """What pods consume from, if they do."""
    problem: str | None

    def room(self, idle_pods: int, offered: int) -> int:
        """How many more task ids would be taken at once."""

    async def publish(self, task_refs: Sequence[TaskRef]) -> None: ...

    async def maintain(self) -> None:
        """Called every few seconds."""

    async def close(self) -> None: ...


class Seat:
    """An idle pod's open request."""

    def __init__(self, wake: asyncio.Event) -> None:
        self.wake = wake
        self.task_ref: TaskRef | None = None


class OwnQueue:
    """Hands each task id to a pod that is waiting on this controller right now."""

    name: str | None = None
    problem: str | None = None

    def __init__(self) -> None:
        self._seats: dict[str, Seat] = {}

    @contextmanager
    def seated(self, pod: str, wake: asyncio.Event) -> Iterator[Seat]:
        seat = self._seats[pod] = Seat(wake)
        try:
            yield seat
        finally:
            if self._seats.get(pod) is seat:
                del self._seats[pod]

    def room(self, idle_pods: int, offered: int) -> int:
        return len(self._seats)

    async def publish(self, task_refs: Sequence[TaskRef]) -> None:
        for task_ref, pod in zip(task_refs, list(self._seats), strict=False):
            seat = self._seats.pop(pod)
            seat.task_ref = task_ref
            seat.wake.set()

    async def maintain(self) -> None:
        pass

    async def close(self) -> None:
        pass
