"""Going to a page, and opening, choosing and closing tabs.

Each is a step like a click: the guard may stop it, and expects what it then does. A page is left as
a person would leave it, so that it saves what it holds, or asks.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from urllib.parse import unquote

from agent_pod.desktop.acting.guard import Reach
from agent_pod.desktop.acting.performer import Performer
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.loading import load_problems
from agent_pod.desktop.browser.loading.opening import NOTHING_SHOWN, Opening
from agent_pod.desktop.browser.tabs import Dialog, Tab
from agent_pod.desktop.processes import until
from agent_pod.desktop.settling import Settling
from agent_pod.desktop.toolset.active_tab import ActiveTab, reaching_browser
from agent_pod.desktop.toolset.form_answers import FormAnswers
from agent_pod.desktop_protocol.browser_interface import BLANK_PAGE, HISTORY_WORDS
from agent_pod.desktop_protocol.interface import ActionError, NoticeKind, PageLoad
from deskfleet.bounded_text import cut

MAX_TABS = 20
_ANSWER_S, _ANSWER_AGAIN_S = 5, 1
_BROWSER_S = 20
_URL_CHARS = 4000
_STEPS = {"back": -1, "forward": 1, "reload": 0}
_ANSWER_DIALOG = "Read the tab, and answer the dialog."
_NOT_SENT_AGAIN = (
    "is the answer to a form. Loading it again would send the form again, which could enter its "
    "data twice, so that was not done. Navigate to an address instead."
)


def may_open(url: str, start_url: str = "") -> bool:
    """The task's own first page may be a file."""
    page, start = (unquote(each.partition("#")[0]) for each in (url, start_url))
    is_start = url.startswith("file:") and page == start
    return url.startswith(("http://", "https://")) or url == BLANK_PAGE or is_start


def problem_of(opening: Opening, fault: str | None) -> str | None:
    """An answer of any status is a page, and a download is no failure."""
    page, error = opening.page, opening.error
    if error == "net::ERR_CACHE_MISS":
        return f"The tab has moved there, but shows no page: that page {_NOT_SENT_AGAIN}"
    if not fault and (page.is_download or (page.status or 0) >= 400):
        return None
    if not fault and error == NOTHING_SHOWN:
        return "The address gave nothing to show, so the tab is as it was."
    reason = fault or load_problems.explain(error, opening.headers, page.url)
    return reason and f"The page could not be loaded: {reason}."


class Navigation:
    def __init__(
        self, browser: Browser, active_tab: ActiveTab, settling: Settling, performer: Performer
    ) -> None:
        self._browser = browser
        self._tabs = browser.tabs
        self._call = browser.tabs.devtools.call
        self._active_tab = active_tab
        self._settling = settling
        self._performer = performer
        self._guard = performer.guard
        self._form_answers = FormAnswers(browser.tabs)
        self._source_entries: set[int] = set()
        """A tab's history gives a page's source the address of the page itself."""
        self._warned_of: tuple[str, Dialog | None] | None = None
        """A document, as it was when the model was told that leaving it may lose something."""

    async def navigate(self, tab_id: str | None, to: str) -> PageLoad:
        if to not in HISTORY_WORDS and not may_open(to):
            raise ActionError("Only http:// and https:// addresses can be opened.")
        await self._guard.check()
        if tab_id is None and not self._tabs.open and to not in HISTORY_WORDS:
            await self.open_tab()
        tab = await self._active_tab.whatever_it_shows(tab_id)
        await self._active_tab.bring_to_front(tab)
        url, method, params = await self._route(tab, to)
        if not await self._prepare_to_leave(tab):
            if tab.dialog:
                raise ActionError(f"{tab.id} shows a dialog. {_ANSWER_DIALOG}")
            self._refuse_once(tab)
            self._tabs.devtools.send("Runtime.terminateExecution", tab.session)
        if to == "reload" and self._form_answers.is_shown_in(tab):
            raise ActionError(f"This page {_NOT_SENT_AGAIN}")
        opening = Opening(self._tabs, self._browser.loading, tab, url)
        async with self._step(Reach.OPENS):
            page, fault = opening.page, await opening.run(method, **params)
            if tab.dialog and tab.dialog.kind == "beforeunload":
                raise ActionError(_asks_first(tab))
            if fault and not opening.has_ended:
                # Or the page that stays would answer nothing.
                await self._call("Page.stopLoading", tab.session)
            page.problem = problem_of(opening, fault)
            if not (page.problem or page.is_download) and tab in self._tabs.open:
                page.url = await self._active_tab.address(tab)
        page.url = cut(page.url, _URL_CHARS)
        return page

    async def open_tab(self) -> str:
        if len(self._tabs.open) >= MAX_TABS:
            raise ActionError(f"{MAX_TABS} tabs or more are open. Close one first.")
        await self._guard.check()
        await self._active_tab.keep_dialog()
        async with self._step(Reach.OPENS):
            tab = await self._new_tab(background=False)
            await self._active_tab.bring_to_front(tab)
        return tab.id

    async def switch_tab(self, tab_id: str) -> None:
        await self._guard.check()
        async with self._step(Reach.OPENS):
            await self._active_tab.bring_to_front(await self._active_tab.whatever_it_shows(tab_id))

    async def close_tab(self, tab_id: str) -> None:
        await self._guard.check()
        tab = await self._active_tab.whatever_it_shows(tab_id)
        await self._active_tab.keep_dialog(unless_in=tab)
        answers = await self._prepare_to_leave(tab)
        async with self._step(Reach.ANYTHING):
            if not answers:
                self._refuse_once(tab)
            if self._tabs.open == [tab]:
                # Or its window would close, and leave nothing to show.
                await self._new_tab(background=True)
            if answers and not tab.has_crashed:
                self._tabs.devtools.send("Page.close", tab.session)
                if not await self._closes(tab):
                    self._refuse_once(tab)
            if tab in self._tabs.open:
                await self._call("Target.closeTarget", targetId=tab.target)
                await asyncio.wait_for(until(lambda: tab not in self._tabs.open), _BROWSER_S)
        self._browser.notices.withdraw(NoticeKind.TAB_CLOSED, "")

    @contextlib.asynccontextmanager
    async def _step(self, reach: Reach) -> AsyncIterator[None]:
        async with self._settling.acting(by_model=True):
            self._guard.note_step(reach)
            try:
                with reaching_browser():
                    yield
            except TimeoutError:
                raise ActionError("The browser did not answer in time. List the tabs.") from None

    async def _route(self, tab: Tab, to: str) -> tuple[str, str, Json]:
        """The address, and the call that leads there. Raises ActionError."""
        with reaching_browser():
            history = await self._call("Page.getNavigationHistory", tab.session)
        if (await self._active_tab.address(tab)).startswith("view-source:"):
            self._source_entries.add(history["entries"][history["currentIndex"]]["id"])
        if to not in HISTORY_WORDS:
            return to, "Page.navigate", {"url": to}
        if not 0 <= (index := history["currentIndex"] + _STEPS[to]) < len(history["entries"]):
            raise ActionError(f"{tab.id} has no page to go {to} to. Navigate to an address.")
        entry = history["entries"][index]
        if entry["id"] in self._source_entries or not may_open(
            entry["url"], self._browser.start_url
        ):
            raise ActionError("That does not lead to a web page. Navigate to an address.")
        if to == "reload":
            # The browser refuses if another document has come since. A new tab has had none.
            return entry["url"], "Page.reload", {"loaderId": tab.document} if tab.document else {}
        return entry["url"], "Page.navigateToHistoryEntry", {"entryId": entry["id"]}

    async def _prepare_to_leave(self, tab: Tab) -> bool:
        """False if its page does not answer. Raises InputStoppedError."""
        if tab.dialog or tab.has_crashed:
            return not tab.dialog
        if self._browser.loading.is_replacing(tab):
            # The model has seen that it loads, and a page answers nothing until the next has come.
            self._tabs.devtools.send("Page.stopLoading", tab.session)
        limit_s = _ANSWER_AGAIN_S if self._warned_of == (tab.document, None) else _ANSWER_S
        ask = self._browser.dom.ask_frames
        try:
            if await self._guard.watching(ask(tab, "leaving.isInField"), limit_s):
                async with self._step(Reach.OPENS):
                    await self._guard.watching(ask(tab, "leaving.leaveField"), _ANSWER_S)
                await self._performer.settle(by_person=False)
                await self._guard.check()
        except TimeoutError:
            return False
        if (left_s := self._browser.timers.slow_until - time.monotonic()) > 0:
            async with self._step(Reach.OPENS):
                await asyncio.sleep(left_s)  # An autosave, perhaps.
            await self._performer.settle(by_person=False)
            await self._guard.check()
        # The browser lets only a page that someone has used ask whether to leave it.
        self._tabs.devtools.send("Runtime.evaluate", tab.session, expression="0", userGesture=True)
        return True

    def _refuse_once(self, tab: Tab) -> None:
        """A page that hangs, or opens dialogs without end, must not hold its tab for ever."""
        if tab.dialog and tab.dialog.kind == "beforeunload":
            raise ActionError(_asks_first(tab))
        if self._warned_of != (tab.document, tab.dialog):
            self._warned_of = tab.document, tab.dialog
            state = "shows a dialog" if tab.dialog else "does not answer"
            raise ActionError(
                f"Not done: {tab.id} {state}, and may hold unsaved changes. "
                "To go on and lose them, make this call again."
            )

    async def _closes(self, tab: Tab) -> bool:
        with contextlib.suppress(TimeoutError):
            ended = until(lambda: tab.dialog or tab not in self._tabs.open)
            await asyncio.wait_for(ended, _BROWSER_S)
        return tab not in self._tabs.open

    async def _new_tab(self, *, background: bool) -> Tab:
        async with asyncio.timeout(_BROWSER_S):
            made = await self._call("Target.createTarget", url=BLANK_PAGE, background=background)
            await until(lambda: any(tab.target == made["targetId"] for tab in self._tabs.open))
        return next(tab for tab in self._tabs.open if tab.target == made["targetId"])


def _asks_first(tab: Tab) -> str:
    return (
        f"Not done yet: the page in {tab.id} has unsaved changes, and the browser asks whether to "
        f"leave it. {_ANSWER_DIALOG}"
    )
