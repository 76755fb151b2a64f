"""References: the names, such as `ref_7`, by which the model acts on what it has read.

A name is given once, so an old one can never reach another control. The page's script knows whether
an element is still what was read, and this module whether its frame has navigated since.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from agent_pod.concurrency import alongside
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.dom import Node
from agent_pod.desktop.browser.page_tree.nodes import ElementKey, TreeNode, quoted
from agent_pod.desktop.browser.page_tree.secret_marks import unmarked
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.processes import until
from agent_pod.desktop.screenshot_redaction import Redaction
from agent_pod.desktop_protocol.interface import ActionError

_ANSWER_S = 20
_READ_AGAIN = "Call read_page or find for a new reference."
_STALE = {
    "navigated": "its page has navigated since it was read",
    "gone": "its element is no longer on the page",
    "hidden": "its element is now hidden",
    "changed": "its element now has another name, or stands in another row",
}


@dataclass(frozen=True)
class FoundElement:
    node: Node
    frames: tuple[Node, ...]
    """The frame elements around it, outermost first."""
    label: str
    """Such as `button "Save"`."""
    address: ElementKey


class Refs:
    def __init__(self, browser: Browser, redaction: Redaction) -> None:
        self._tabs = browser.tabs
        self._dom = browser.dom
        self._redaction = redaction
        self._numbers = itertools.count(1)
        self._names: dict[Tab, dict[ElementKey, str]] = {}
        """Of each tab's present page."""
        self._given: dict[str, tuple[Tab, ElementKey]] = {}
        browser.tabs.devtools.listeners.append(self._on_event)

    def new_name(self) -> str:
        return f"ref_{next(self._numbers)}"

    def name_of(self, tab: Tab, address: ElementKey) -> str:
        names = self._names.setdefault(tab, {})
        if address not in names:
            names[address] = self.new_name()
            self._given[names[address]] = tab, address
        return names[address]

    @asynccontextmanager
    async def element(
        self, tab: Tab, ref: str, *, placed: bool = True
    ) -> AsyncIterator[FoundElement]:
        """Raises ActionError. It may be out of view, covered or disabled."""
        address = self._address(tab, ref)
        try:
            async with AsyncExitStack() as stack:
                async with answering(tab):
                    page = await stack.enter_async_context(self._dom.document(tab, placed=placed))
                    found = await self._find(page, address, ref)
                yield found
        except DevToolsError as error:
            raise ActionError(f"{ref} could not be reached: {error}. {_READ_AGAIN}") from None

    def _address(self, tab: Tab, ref: str) -> ElementKey:
        if ref not in self._given:
            raise ActionError(f"{quoted(ref, 40)} is not a reference on this page. {_READ_AGAIN}")
        owner, address = self._given[ref]
        if owner not in self._tabs.open:
            raise ActionError(f"{ref} is stale: its tab has closed. {_READ_AGAIN}")
        if owner is not tab:
            raise ActionError(
                f"{ref} belongs to {owner.id}, not to {tab.id}. Give that tab_id, or call"
                f" read_page for the references of {tab.id}."
            )
        if self._names.get(tab, {}).get(address) != ref:
            raise _stale(ref, "navigated")
        return address

    async def _find(self, page: Node, address: ElementKey, ref: str) -> FoundElement:
        document: Node | None = page
        frames: Sequence[Node] = ()
        if address.frame:
            outer = await self._find(page, address.frame, ref)
            document, frames = await self._dom.inside(outer.node), (*outer.frames, outer.node)
        if not document:
            raise _stale(ref, "gone")
        secrets = self._redaction.texts
        now = await self._dom.ask(document, "tree.check", address.token, address.id, secrets)
        if "stale" in now:
            raise _stale(ref, now["stale"])
        if not (node := await self._dom.find(document, "tree.elementOf", address.id)):
            raise _stale(ref, "gone")
        return FoundElement(node, tuple(frames), unmarked(TreeNode(**now).label, secrets), address)

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        # Going back may bring the very same document out of the browser's cache.
        tab = self._tabs.of_session(session) if method == "Page.frameNavigated" else None
        if tab and params["frame"]["id"] == tab.target:
            self._names.pop(tab, None)


def _stale(ref: str, why: str) -> ActionError:
    return ActionError(f"{ref} is stale: {_STALE[why]}. {_READ_AGAIN}")


@asynccontextmanager
async def answering(tab: Tab) -> AsyncIterator[None]:
    """Bounds the wait for a page's answers. Raises ActionError."""

    async def end_early(limit: asyncio.Timeout) -> None:
        await until(lambda: tab.dialog or tab.has_crashed)
        if not limit.expired():
            limit.reschedule(0)

    try:
        if tab.dialog or tab.has_crashed:
            raise TimeoutError
        async with asyncio.timeout(_ANSWER_S) as limit, alongside(end_early(limit)):
            yield
    except TimeoutError:
        if tab.has_crashed:
            raise ActionError("The page has crashed. Navigate to reload it.") from None
        if tab.dialog:
            raise ActionError("The page shows a dialog. Call read_page, and answer it.") from None
        raise ActionError("The page does not answer. Wait and try again, or reload it.") from None
