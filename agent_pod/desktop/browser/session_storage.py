"""The `sessionStorage` of the model's tabs. A new tab has none, and a sign-in may be kept there."""

import asyncio
import contextlib
import json

from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.tabs import Tab, Tabs

_ANSWER_S = 5
_SEED = """if (!sessionStorage.length)
    for (const [name, value] of %s[origin] ?? []) sessionStorage.setItem(name, value)"""


class SessionStorage:
    def __init__(self, tabs: Tabs, dom: Dom) -> None:
        self._tabs = tabs
        self._dom = dom
        self._by_origin: dict[str, list[list[str]]] = {}

    async def remember(self) -> None:
        """What is remembered outlasts the pages. Of an origin's tabs, the fullest counts."""
        found = await asyncio.gather(*(self._of(tab) for tab in self._tabs.open if not tab.dialog))
        self._by_origin |= dict(sorted(filter(None, found), key=lambda each: len(each[1])))

    async def copy_to(self, tab: Tab) -> None:
        await self.remember()
        await self._tabs.devtools.call(
            "Page.addScriptToEvaluateOnNewDocument",
            tab.session,
            source=_SEED % json.dumps(self._by_origin),
            worldName="deskfleet",
        )

    async def _of(self, tab: Tab) -> tuple[str, list[list[str]]] | None:
        with contextlib.suppress(TimeoutError, DevToolsError):
            async with (
                asyncio.timeout(_ANSWER_S),
                self._dom.document(tab, placed=False) as document,
            ):
                origin, items = await self._dom.ask(document, "reading.sessionItems")
                return origin, items
        return None
