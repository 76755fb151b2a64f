"""Waiting for the screen instead of the clock: until nothing is loading and the pixels rest."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from agent_pod.desktop.browser.loading import Loading
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.desktop_protocol.interface import LOADING_CAP_S
from agent_pod.event_loop import awake_time

_MOTION_CAP_S = 3.0
_POLL_S = 0.01


class Settling:
    def __init__(self, capture: ScreenCapture, loading: Loading) -> None:
        self._capture = capture
        self._loading = loading

    @contextmanager
    def acting(self, *, by_model: bool) -> Iterator[None]:
        """What changes or is requested from here until the end of `wait` is the action's."""
        with self._capture.acting(by_model=by_model):
            self._loading.begin_action()
            try:
                yield
            except BaseException:
                self._loading.end_action()
                raise

    async def wait(self) -> bool:
        """False if a cap came first."""
        settled = True
        try:
            settled = await self._wait()
        finally:
            self.end_action(settled=settled)
        return settled

    def end_action(self, *, settled: bool = True) -> None:
        self._capture.end_action(settled=settled)
        self._loading.end_action()

    async def _wait(self) -> bool:
        loading, deadline = self._loading, awake_time() + LOADING_CAP_S
        while awake_time() < deadline:
            if loading.is_awaited():
                await asyncio.sleep(_POLL_S)
                continue
            answered = loading.answered
            rested = await self._capture.rest(answered, _MOTION_CAP_S)
            if not loading.is_awaited() and loading.answered == answered:
                return rested
        return False
