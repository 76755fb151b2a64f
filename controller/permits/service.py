"""Holds pods' requests for permits open, and runs a round whenever one could be granted."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from controller.config.settings import limit_settings
from controller.config.task_resources import Models
from controller.errors import LeaseLostError, StoreUnavailableError
from controller.permits.grant import RoundResult, grant_round
from controller.store.commit_queue import resolve
from controller.store.database import Database
from controller.store.group_commit import GroupCommit
from controller.store.notifications import heard_within
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import PermitAnswer, PermitRequest

_Requests = dict[int, PermitRequest]
# A round weighs every waiting request, so while some wait, a rest follows that grows with its cost.
_REST_PER_ROUND = 5
_SHORTEST_PAUSE_S = 0.02
# Another controller can free money or lift a hold, and this one is not told.
_LONGEST_PAUSE_S = 0.4


@dataclass
class _Held:
    request: PermitRequest
    until: float
    answer: asyncio.Future[PermitAnswer]


class PermitService:
    def __init__(self, database: Database, models: Models, hold_s: float = 3) -> None:
        limit_settings()  # A bad setting must stop the start, not the first call.
        self._round: GroupCommit[_Requests, RoundResult] = GroupCommit(database, self._grant)
        self._models = models
        self._hold_s = hold_s
        self._held: dict[int, _Held] = {}
        self._arrival = asyncio.Event()
        self._some_wait = asyncio.Event()
        """A round has left requests waiting. Newcomers then join the next that `run` starts."""
        self._round_s = self._next_s = 0.0
        """The CPU time of the last round, and how soon after it another could grant more."""

    async def request(self, attempt: int, request: PermitRequest) -> PermitAnswer:
        """Raises LeaseLostError if the attempt has ended."""
        if earlier := self._held.get(attempt):
            if earlier.request.index > request.index:
                return PermitAnswer(verdict="wait")
            resolve(earlier.answer, PermitAnswer(verdict="wait"))
        answer: asyncio.Future[PermitAnswer] = asyncio.get_running_loop().create_future()
        held = self._held[attempt] = _Held(request, time.monotonic() + self._hold_s, answer)
        try:
            if self._some_wait.is_set():
                self._arrival.set()
            else:
                await self._serve({attempt: held})
            return await answer
        finally:
            if self._held.get(attempt) is held:
                del self._held[attempt]

    async def run(self) -> None:
        """Repeat rounds for the requests that wait. With none, it leaves the database alone."""
        while True:
            await self._some_wait.wait()
            rest_s = min(_REST_PER_ROUND * self._round_s, _LONGEST_PAUSE_S)
            pause_s = max(_SHORTEST_PAUSE_S, min(self._next_s, _LONGEST_PAUSE_S))
            await asyncio.sleep(rest_s)
            await heard_within(self._arrival, pause_s - rest_s)
            self._some_wait.clear()
            if group := self._unanswered():
                await self._serve(group)

    def _unanswered(self) -> dict[int, _Held]:
        return {attempt: held for attempt, held in self._held.items() if not held.answer.done()}

    async def _serve(self, group: dict[int, _Held]) -> None:
        try:
            result = await self._round({attempt: held.request for attempt, held in group.items()})
        except Exception as error:
            if isinstance(error, StoreUnavailableError) or len(group) == 1:
                for held in group.values():
                    resolve(held.answer, error)
            else:
                # One bad request must not fail its neighbours.
                await asyncio.gather(*(self._serve({key: held}) for key, held in group.items()))
            return
        _hand_out(group, result)
        self._next_s = result.next_s
        if not all(held.answer.done() for held in group.values()):
            self._some_wait.set()

    def _grant(self, tx: Transaction, groups: Sequence[_Requests]) -> list[RoundResult]:
        """One round for all. Of two requests of an attempt, the older already has its answer."""
        began = time.thread_time()
        asked = [pair for group in groups for pair in group.items()]
        result = grant_round(tx, self._models, dict(sorted(asked, key=lambda pair: pair[1].index)))
        self._round_s = time.thread_time() - began
        return [result] * len(groups)


def _hand_out(group: dict[int, _Held], result: RoundResult) -> None:
    now = time.monotonic()
    for attempt, held in group.items():
        if attempt in result.lost:
            resolve(held.answer, LeaseLostError())
        elif attempt in result.answers:
            resolve(held.answer, result.answers[attempt])
        elif now >= held.until:
            message = result.messages.get(attempt, "")
            resolve(held.answer, PermitAnswer(verdict="wait", message=message))
