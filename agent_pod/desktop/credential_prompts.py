"""The browser's prompts for a password or a certificate, which hold a request and send no event.

So when a request stays open, the browser's own controls are asked whether one of them shows.
"""

import asyncio
from typing import NoReturn

from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.x11 import accessibility
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.interface import NoticeKind

_LOOK_S = 1.0
_SIGN_IN = "Sign in"
_PICKER = "Select a certificate"


async def watch_prompts(display: Display, browser: Browser, bus: str) -> NoReturn:
    was_waiting, loading = False, browser.loading
    while True:
        await asyncio.sleep(_LOOK_S)
        is_waiting = loading.is_awaited() or loading.is_overdue()
        if was_waiting and is_waiting:
            window = display.window(display.active_window())
            if browser.owns(window):
                await _attend(browser, bus, window.owner)
        was_waiting = is_waiting


async def _attend(browser: Browser, bus: str, owner: int | None) -> None:
    focus = await accessibility.focused_control(bus, owner)
    question = focus.by_enter if focus.in_dialog else []
    if _PICKER in question:
        # The certificate's own hosts get it with no question, so this is another.
        await accessibility.press(bus, owner, "Cancel")
        browser.notices.add(NoticeKind.CERTIFICATE_WITHHELD, max(question, key=len))
    elif _SIGN_IN in question:
        # They wait for the model, which must not wait for them.
        browser.loading.requests.drop(lambda _: True)
