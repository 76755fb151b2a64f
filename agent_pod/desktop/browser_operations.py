"""What the desktop's server does for the browser toolset. Each public method is one call.

One that acts does so within `Settling.acting`, and the agent then asks for `settle`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.toolset.toolset import Toolset
from agent_pod.desktop_protocol.browser_interface import (
    Aim,
    BrowserState,
    PageAction,
    TreeQuery,
    ViewQuery,
)
from agent_pod.desktop_protocol.interface import PageLoad, TextPart
from agent_pod.screen.gestures import Box
from deskfleet.schema.actions import KEY_ACTIONS
from deskfleet.schema.lesson import PageView


class BrowserOperations:
    def __init__(self, toolset: Callable[[], Toolset], input_lock: asyncio.Lock) -> None:
        self._toolset = toolset
        self._input_lock = input_lock

    async def state(self) -> BrowserState:
        return await self._toolset().active_tab.state()

    async def navigate(self, tab: str | None, to: str) -> PageLoad:
        async with self._input_lock:
            self._toolset().chooser.cancels = True
            await self._toolset().end_printing()
            return await self._toolset().navigation.navigate(tab, to)

    async def open_tab(self) -> str:
        async with self._input_lock:
            return await self._toolset().navigation.open_tab()

    async def switch_tab(self, tab: str) -> str:
        async with self._input_lock:
            await self._toolset().navigation.switch_tab(tab)
            return ""

    async def close_tab(self, tab: str) -> str:
        async with self._input_lock:
            await self._toolset().end_printing()
            await self._toolset().navigation.close_tab(tab)
            return ""

    async def view(self, tab: str | None) -> bytes:
        async with self._input_lock:
            return await self._toolset().viewport.screenshot(await self._toolset().to_show(tab))

    async def zoom(self, tab: str | None, region: Box) -> bytes:
        async with self._input_lock:
            return await self._toolset().viewport.zoom(await self._toolset().to_show(tab), region)

    async def read(self, tab: str | None, query: TreeQuery) -> str:
        return await self._read(tab, partial(self._toolset().reader.read, query=query), query.ref)

    async def find(self, tab: str | None, query: str) -> str:
        return await self._read(tab, partial(self._toolset().reader.find, query=query))

    async def text(self, tab: str | None) -> str:
        return await self._read(tab, self._toolset().reader.text)

    async def observe(self, query: ViewQuery) -> PageView:
        if query.as_screenshot:
            await self._toolset().note_seen()
        return await self._toolset().observer.observe(query)

    async def aim(self, action: PageAction) -> Aim:
        async with self._input_lock:
            tab = await self._toolset().to_act_on(action.tab)
            if self._toolset().dialogs.takes(tab, action.ref):
                return await self._toolset().dialogs.aim(tab, action)
            if action.name in KEY_ACTIONS:
                return await self._toolset().keys.aim(tab, action)
            if action.name == "form_input":
                return await self._toolset().forms.aim(tab, action)
            if action.name == "file_upload":
                return await self._toolset().uploads.aim(tab, action)
            return await self._toolset().mouse.aim(tab, action)

    async def act(self, action: PageAction, part: TextPart) -> str:
        async with self._input_lock:
            self._toolset().chooser.cancels = True
            tab = await self._toolset().to_act_on(action.tab)
            if self._toolset().dialogs.takes(tab, action.ref):
                return await self._toolset().dialogs.act(tab, action)
            if action.name in KEY_ACTIONS:
                return await self._toolset().keys.act(tab, action, part)
            if action.name == "form_input":
                return await self._toolset().forms.act(tab, action, part)
            if action.name == "file_upload":
                return await self._toolset().uploads.act(tab, action)
            return await self._toolset().mouse.act(tab, action)

    async def evaluate(self, tab: str | None, expression: str, limit_s: float) -> str:
        async with self._input_lock:
            toolset = self._toolset()
            toolset.chooser.cancels = True
            shown = await toolset.to_act_on(tab)
            return await toolset.evaluation.evaluate(shown, expression, limit_s)

    async def console(self, tab: str | None) -> str:
        return self._toolset().console.read(await self._toolset().active_tab.get(tab))

    async def network(self, tab: str | None) -> str:
        return self._toolset().network.read(await self._toolset().active_tab.get(tab))

    async def _read(
        self, tab_id: str | None, of_page: Callable[[Tab], Awaitable[str]], ref: str | None = None
    ) -> str:
        dialogs, tab = self._toolset().dialogs, await self._toolset().to_read(tab_id)
        return await (dialogs.read(tab) if dialogs.takes(tab, ref) else of_page(tab))
