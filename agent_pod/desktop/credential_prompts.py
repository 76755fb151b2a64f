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


class CredentialPrompts:
    def __init__(self, display: Display, browser: Browser, accessibility_bus: str) -> None:
        self._display = display
        self._browser = browser
        self._bus = accessibility_bus

    async def watch(self) -> NoReturn:
        was_waiting, loading = False, self._browser.loading
        while True:
            await asyncio.sleep(_LOOK_S)
            is_waiting = loading.is_awaited() or loading.is_overdue()
            if (was_waiting and is_waiting) or loading.is_signing_in:
                await self.look()
            was_waiting = is_waiting

    async def look(self) -> None:
        browser, window = self._browser, self._display.window(self._display.active_window())
        question = []
        if browser.owns(window):
            focus = await accessibility.focused_control(self._bus, window.owner)
            question = focus.by_enter if focus.in_dialog else []
        browser.loading.is_signing_in = _SIGN_IN in question
        if _PICKER in question:
            # The certificate's own hosts get it with no question, so this is another.
            await accessibility.press(self._bus, window.owner, "Cancel")
            browser.notices.add(NoticeKind.CERTIFICATE_WITHHELD, max(question, key=len))
