"""What the model knew when it wrote its reply, and whether the desktop has departed from that."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NoReturn, TypeVar

from agent_pod.concurrency import first_of
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.fields import Field
from agent_pod.desktop.browser.loading.open_requests import OpenRequest
from agent_pod.desktop.browser.tabs import Dialog, Tab
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.interface import LOADING_CAP_S, InputStoppedError
from agent_pod.event_loop import awake_time

T = TypeVar("T")

_POLL_S = 0.01
_LOADING = "The page is still loading."


class Reach(IntEnum):
    """What the model can expect a step to do, besides changing the page or window that it is in."""

    NOTHING = auto()
    """Text, or Tab."""
    OPENS = auto()
    """A click or another key may open a window, a tab or a page, or end a dialog."""
    ANYTHING = auto()
    """A key that closes a window or a tab, and the task's own setup."""


@dataclass(frozen=True)
class Place:
    """Where input goes."""

    window: int
    owner: int | None
    is_dialog: bool
    windows: set[int]
    pages: dict[Tab, str]


def departure(before: Place, now: Place, reach: Reach) -> str | None:
    """What has happened that a step of this reach does not explain."""
    if reach is Reach.ANYTHING:
        return None
    # The window manager goes on naming the last window after it has closed.
    if before.window in before.windows - now.windows:
        answered = before.is_dialog and before.windows - now.windows == {before.window}
        replaced = now.window not in before.windows and now.owner == before.owner
        if reach is Reach.NOTHING or not (answered or replaced):
            return "The window that had the keyboard has closed."
    if before.pages.keys() - now.pages.keys():
        return "A tab has closed."
    if reach is Reach.OPENS:
        return None
    if now.window != before.window:
        return "Another window has taken the keyboard."
    return None if now.pages == before.pages else "The browser has opened another page."


@dataclass(frozen=True)
class _Sight:
    """What a screenshot showed."""

    place: Place
    dialogs: list[Dialog]
    crashed: list[Tab]
    loading: list[OpenRequest]


class InputGuard:
    def __init__(self, display: Display, browser: Browser) -> None:
        self._display = display
        self._tabs = browser.tabs
        self._loading = browser.loading
        self._in_reply = False
        self._unread: _Sight | None = None
        """A screenshot within a reply reaches the model only once the reply is over."""
        self._known = _Sight(self._place_now(), [], [], [])
        self._place = self._known.place
        self._reach = Reach.ANYTHING
        self._departure: str | None = None
        self.field: Field | None = None
        """Where the keyboard last was, if there has been nothing but text and Tab since."""

    def note_reply(self, running: bool) -> None:
        self._in_reply = running
        if self._unread and not running:
            self._learn(self._unread)

    def note_screenshot(self) -> None:
        tabs = self._tabs.open
        self._unread = _Sight(
            self._place_now(),
            [tab.dialog for tab in tabs if tab.dialog],
            [tab for tab in tabs if tab.has_crashed],
            self._unfinished(),
        )
        self.note_reply(self._in_reply)

    def note_step(self, reach: Reach) -> None:
        self._reach = reach
        if reach is not Reach.NOTHING:
            self.field = None

    def note_place(self) -> None:
        """Also once a step has settled, or a window could come and go unnoticed."""
        before, self._place = self._place, self._place_now()
        self._departure = self._departure or departure(before, self._place, self._reach)

    def note_focus(self, field: Field) -> None:
        """Raises InputStoppedError."""
        before, self.field = self.field, field
        if before and field.has_replaced(before):
            raise InputStoppedError(
                "The page has loaded again, so another field may have the keyboard."
            )
        if before and field.modal not in ("", before.modal):
            raise InputStoppedError("A dialog within the page has taken the keyboard.")

    async def check(self) -> None:
        """Return when the next step may be done. Raises InputStoppedError."""
        deadline = awake_time() + LOADING_CAP_S
        while self._check_tabs_and_loading():
            if awake_time() > deadline:
                raise InputStoppedError(_LOADING)
            await asyncio.sleep(_POLL_S)
        self.note_place()
        if self._departure:
            raise InputStoppedError(self._departure)

    async def watching(self, question: Awaitable[T], at_most_s: float) -> T:
        """A page answers nothing once it shows a dialog. Raises InputStoppedError, TimeoutError."""

        async def until_stopped() -> NoReturn:
            while True:
                await asyncio.sleep(_POLL_S)
                self._check_tabs()

        async with asyncio.timeout(at_most_s):
            return await first_of(question, until_stopped())

    def _check_tabs(self) -> None:
        for tab in self._tabs.open:
            # The same question, asked again, is another dialog.
            if tab.dialog and not any(tab.dialog is each for each in self._known.dialogs):
                raise InputStoppedError("The page has opened a dialog that you have not seen.")
            if tab.has_crashed and tab not in self._known.crashed:
                raise InputStoppedError("A tab has crashed.")

    def _check_tabs_and_loading(self) -> bool:
        """True if a new page is on its way. The model may go on from a warning that it has read."""
        self._check_tabs()
        unseen = [r for r in self._unfinished() if not any(r is k for k in self._known.loading)]
        if any(request.awaited_until <= time.monotonic() for request in unseen):
            raise InputStoppedError(_LOADING)
        return any(request.is_navigation for request in unseen)

    def _unfinished(self) -> list[OpenRequest]:
        requests = self._loading.requests.by_id.values() if self._loading.is_overdue() else ()
        return [request for request in requests if request.warns]

    def _learn(self, sight: _Sight) -> None:
        self._known, self._place, self._unread = sight, sight.place, None
        self._reach = Reach.OPENS if sight.loading else Reach.NOTHING
        self._departure = self.field = None

    def _place_now(self) -> Place:
        display, pages = self._display, {tab: tab.page for tab in self._tabs.open}
        window = display.active_window()
        return Place(
            window, display.owner_of(window), display.is_dialog(window), display.windows(), pages
        )
