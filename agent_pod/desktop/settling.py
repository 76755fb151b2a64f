"""Waiting for the screen instead of the clock: until nothing is loading and the pixels rest."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agent_pod.desktop import program_traffic
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.credential_prompts import CredentialPrompts
from agent_pod.desktop.processes import until
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.interface import LOADING_CAP_S
from agent_pod.event_loop import awake_time
from agent_pod.screen.motion import ANSWER_DRAWN_S

_MOTION_CAP_S = 3.0
_DRAWING_CAP_S = 1.0
_TIMERS_CAP_S = 2.5
_PROGRAM_TIMERS_S = 0.4
"""Nothing tells of a native program's timers. Gnumeric, for one, shows its sum after 0.2 s."""
_POLL_S = 0.01
_NEXT_REQUEST_S = 0.1
"""The screenshot and the next request to the model have the cores first."""
_THINKING_S = 20.0


class Settling:
    def __init__(
        self, display: Display, capture: ScreenCapture, browser: Browser, prompts: CredentialPrompts
    ) -> None:
        self._display = display
        self._capture = capture
        self._browser = browser
        self._prompts = prompts
        self._loading = browser.loading
        self._requests = browser.loading.requests
        self._began = self._input_ended = 0.0
        self._windows_before = 0
        self._by_model = False
        self._preparing: asyncio.Task[None] | None = None
        self._drawn: float | None = None
        """The latest answer that the pixels have had time to show."""
        self._may_be_undrawn = False
        """The last wait did not mind the pixels."""
        self.minds_pixels = True
        """A routine waits for its next control instead, and only for requests and timers here."""

    @asynccontextmanager
    async def acting(self, *, by_model: bool) -> AsyncIterator[None]:
        """What changes or is requested from here until the end of `wait` is the action's."""
        self.stop_preparing()
        self._by_model = by_model
        try:
            if by_model:
                await self._browser.timers.start()
            self._began = time.monotonic()
            self._windows_before = self._display.windows_shown_or_hidden
            self._browser.activity.begin_action()
            self._requests.begin_action()
            with self._capture.acting(by_model=by_model):
                yield
        except BaseException:
            self.end_action()
            raise
        self._input_ended = time.monotonic()
        self._requests.end_input()

    @asynccontextmanager
    async def aside(self, *, by_model: bool) -> AsyncIterator[None]:
        """For what prepares an action or tidies up after it. It ends with a short wait."""
        async with self.acting(by_model=by_model):
            yield
        await self.wait(by_person=True)

    async def wait(self, *, by_person: bool) -> bool:
        """Ends the action. False if the screen never rested. What still loads is asked apart."""
        deadline = awake_time() + (_MOTION_CAP_S if by_person else LOADING_CAP_S)
        reacting = None if by_person else asyncio.create_task(self._until_reacted())
        was_signing_in = self._loading.is_signing_in
        rested = True
        try:
            rested = await self._rest(deadline)
            if reacting and not reacting.done():
                await reacting
                rested = await self._rest(deadline)
            if was_signing_in:
                await self._prompts.look()
                rested = await self._rest(deadline)
            return rested and (reacting is None or reacting.result())
        finally:
            if reacting:
                reacting.cancel()
            self.end_action(rested=rested, gave_up=not by_person and awake_time() >= deadline)

    async def pause(self, seconds: float) -> None:
        """The `wait` action. If the page is still loading, it is over once that has ended."""
        was_loading = self._loading.is_overdue()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await until(lambda: was_loading and not self._loading.is_overdue())
        if was_loading or self._loading.is_awaited():
            await self._rest(awake_time() + LOADING_CAP_S)

    async def is_loading(self) -> bool:
        """Before a screenshot. An answer that has only just come is given time to be drawn."""
        answered = self._requests.answered
        if answered != self._drawn and not self._loading.is_overdue():
            await self._capture.rest(answered, _MOTION_CAP_S, unless=self._loading.is_overdue)
            self._drawn = answered
        if self._may_be_undrawn:
            await self._capture.until_still(max(self._input_ended, answered or 0), _DRAWING_CAP_S)
            self._may_be_undrawn = False
        return self._loading.is_overdue()

    def end_action(self, *, rested: bool = True, gave_up: bool = False) -> None:
        self._capture.end_action(settled=rested)
        self._requests.end_action(gave_up=gave_up)
        self._browser.timers.stop_soon()
        self.stop_preparing()
        if self.minds_pixels:
            self._preparing = asyncio.create_task(self._prepare_next_action())

    def stop_preparing(self) -> None:
        if self._preparing:
            self._preparing.cancel()

    async def _prepare_next_action(self) -> None:
        """While the model thinks. A dormant page adds nothing to a trace, so that can begin now."""
        await asyncio.sleep(_NEXT_REQUEST_S)
        if await self._browser.activity.watch() and self._by_model:
            self._browser.timers.renew(_THINKING_S)

    async def _rest(self, deadline: float) -> bool:
        """Until nothing is awaited and the pixels rest. False if they did not."""
        is_awaited = self._loading.is_awaited
        while awake_time() < deadline:
            if is_awaited():
                await asyncio.sleep(_POLL_S)
                continue
            answered = self._requests.answered
            rested = not self.minds_pixels or await self._capture.rest(
                answered, _MOTION_CAP_S, unless=is_awaited, has_finished=self._has_finished
            )
            if not is_awaited() and self._requests.answered == answered:
                self._drawn, self._may_be_undrawn = answered, not self.minds_pixels
                return rested
        return is_awaited()  # If so, that is the news, and it may end before the screenshot.

    async def _has_finished(self) -> bool:
        """Only a page can say so. The browser's own frame and its menus have timers too."""
        page = await self._browser.activity.finished_page()
        has_same_windows = self._display.windows_shown_or_hidden == self._windows_before
        return bool(page and has_same_windows and self._capture.has_changed_only(page))

    async def _until_reacted(self) -> bool:
        """For what neither the pixels nor the browser's requests show. False if it goes on."""
        if self._browser.owns(self._display.window(self._display.active_window())):
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIMERS_CAP_S):
                    await self._browser.timers.until_fired()
            return True
        await asyncio.sleep(self._input_ended + _PROGRAM_TIMERS_S - time.monotonic())
        with suppress(TimeoutError):
            # Java computes for a second before its first TLS byte.
            async with asyncio.timeout(_TIMERS_CAP_S):
                await until(lambda: not self._capture.is_working())
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMERS_CAP_S):
                while program_traffic.is_unanswered_since(self._began):
                    await until(lambda: not program_traffic.is_unanswered_since(self._began))
                    await asyncio.sleep(ANSWER_DRAWN_S)
                return True
        return False
