"""Whether the pages can still change by themselves. If they cannot, there is no need to wait.

A script runs again only if something wakes it: an answer, which `events` sees, or a timer or a
callback that it has asked for. Each document says how many of those it has ever asked for. An
interval is asked for only once, so between actions the pages are also watched for a while. If no
script runs then, they are *dormant*, until their counts change or a later watch sees a script run.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.screen.gestures import Box
from agent_pod.screen.motion import QUIET_S

_ANSWER_S = 0.25
_WATCH_S = 2 * QUIET_S
"""The usual wait would miss what a slower interval draws, too."""


@dataclass(frozen=True)
class DocumentActivity:
    token: str
    timers: int
    callbacks: int
    """For the next frame, or for when the page is idle."""
    may_move: bool
    has_keyboard: bool
    """Only a tab's top document says so."""
    place: Sequence[float] | None
    size: Sequence[float] | None

    @property
    def box(self) -> Box | None:
        """On the screen."""
        if not (self.place and self.size):
            return None
        (left, top, scale), (width, height) = self.place, self.size
        return int(left), int(top), int(left + width * scale), int(top + height * scale)


Documents = Sequence[DocumentActivity]


def has_set_timer(before: Documents, now: Documents) -> bool:
    known = {each.token: each.timers for each in before}
    return any(each.timers != known.get(each.token, 0) for each in now)


def is_still_dormant(dormant: Documents, now: Documents) -> bool:
    """A document that has never asked for anything need not have been watched."""
    known = {each.token: (each.timers, each.callbacks) for each in dormant}
    return all((each.timers, each.callbacks) == known.get(each.token, (0, 0)) for each in now)


class PageActivity:
    def __init__(self, tabs: Tabs, dom: Dom) -> None:
        self._tabs = tabs
        self._dom = dom
        self._devtools = tabs.devtools
        self._workers: set[str] = set()
        self._latest: Documents = ()
        self._before_action: Documents = ()
        self._dormant: Documents = ()
        tabs.on_worker.append(self._workers.add)
        tabs.devtools.listeners.append(self._on_event)

    def begin_action(self) -> None:
        self._before_action = self._latest

    async def may_have_set_timer(self) -> bool:
        """Since the action began."""
        now = await self._read()
        return not now or has_set_timer(self._before_action, now)

    async def finished_page(self) -> Box | None:
        """Where the page with the keyboard is, if no page has anything left to do."""
        now = is_still_dormant(self._dormant, self._latest) and await self._read(whole=True)
        if not now or not is_still_dormant(self._dormant, now) or any(e.may_move for e in now):
            return None
        return next((each.box for each in now if each.has_keyboard), None)

    async def watch(self) -> bool:
        """Between actions. Whether the pages are dormant, and do not animate."""
        if not (first := await self._read(whole=True)):
            return False
        with contextlib.suppress(DevToolsError):
            script_s = await self._script_seconds()
            await asyncio.sleep(_WATCH_S)
            if await self._script_seconds() == script_s:
                self._dormant = first
                return not any(each.may_move for each in first)
            # An earlier watch may have missed an interval, which a tab in the background slows.
            self._dormant = ()
        return False

    async def _script_seconds(self) -> list[float]:
        seconds = []
        for session in [session for tab in self._tabs.open for session in tab.sessions]:
            self._devtools.send("Performance.enable", session)
            metrics = (await self._devtools.call("Performance.getMetrics", session))["metrics"]
            seconds += [each["value"] for each in metrics if each["name"] == "ScriptDuration"]
        return seconds

    async def _read(self, *, whole: bool = False) -> Documents:
        """Empty where the pages cannot tell: of a worker's timers, or the browser's own frame."""
        tabs = list(self._tabs.open)
        if self._workers or any(tab.dialog or tab.has_crashed for tab in tabs):
            return ()
        with contextlib.suppress(DevToolsError, TimeoutError):
            async with asyncio.timeout(_ANSWER_S):
                self._latest = [each for tab in tabs for each in await self._read_tab(tab, whole)]
                return self._latest if any(each.has_keyboard for each in self._latest) else ()
        return ()

    async def _read_tab(self, tab: Tab, whole: bool) -> Documents:
        async with self._dom.every_document(tab) as documents:
            ask = self._dom.ask
            return [DocumentActivity(**await ask(e, "activity.report", whole)) for e in documents]

    def _on_event(self, method: str, params: Json, _: str | None) -> None:
        if method == "Target.detachedFromTarget":
            self._workers.discard(params["sessionId"])
