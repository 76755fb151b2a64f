"""The page layer: the browser's tabs, and what a page has under a point or in focus.

Questions run in an isolated world, where the page's scripts can neither see nor replace them. They
are the functions of `config/page.js`. A descent goes through frames and shadow roots, closed ones
and those of other sites included. A page that does not answer raises no error here: the caller
limits the time, and decides what silence means.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.x11.display import Window
from agent_pod.desktop.x11.gestures import Box
from agent_pod.desktop_protocol.interface import Control
from agent_pod.desktop_protocol.requirements import CONFIG
from deskfleet.schema.actions import Point

_ASK = "function (name, ...given) { return (%s)[name](this, ...given) }"
_MAX_DEPTH = 30
_MAX_FRAMES = 30
_FRAME_OWNERS = ("IFRAME", "FRAME")


@dataclass(frozen=True)
class Dialog:
    """An `alert`, `confirm`, `prompt` or `beforeunload`. Its page answers nothing meanwhile."""

    kind: str
    message: str
    url: str


@dataclass
class Tab:
    target: str
    session: str
    dialog: Dialog | None = None


@dataclass(frozen=True)
class _Node:
    """A document, shadow root or element, and where its frame lies on the screen."""

    session: str
    context: int
    object: str
    group: str
    left: float = 0
    top: float = 0
    scale: float = 1

    def to_page(self, point: Point) -> tuple[float, float]:
        return (point[0] + 0.5 - self.left) / self.scale, (point[1] + 0.5 - self.top) / self.scale

    def to_screen(self, box: Sequence[float]) -> Box:
        left, top, right, bottom = (each * self.scale for each in box)
        x, y = self.left, self.top
        return int(x + left), int(y + top), int(x + right) + 1, int(y + bottom) + 1


class Pages:
    def __init__(self, devtools: DevTools) -> None:
        self._devtools = devtools
        self._ask_script = _ASK % (CONFIG / "page.js").read_text()
        self._groups = itertools.count()
        self._frame_sessions: dict[str, str] = {}
        self.tabs: dict[str, Tab] = {}
        """By session, oldest first."""
        devtools.listeners.append(self._on_event)
        devtools.send(
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=False,
            flatten=True,
            filter=[{"type": "page"}],
        )

    async def shown_in(self, window: Window) -> list[Tab]:
        """The tab in front there. Windows that look alike give several; a menu gives none."""
        infos = (await self._devtools.call("Target.getTargets"))["targetInfos"]
        if any(info["url"].startswith("devtools:") for info in infos):
            raise DevToolsError("the developer tools are open")
        titles = {info["targetId"]: info["title"] for info in infos}
        tabs = [tab for tab in list(self.tabs.values()) if await self._box_of(tab) == window.box]
        # Asking only the likely ones keeps a hung tab in the background out of it.
        named = [t for t in tabs if window.title.startswith(f"{titles.get(t.target)} - ")]
        return await self._visible(named) or await self._visible(tabs)

    async def shown(self) -> list[Tab]:
        """The tab in front of each window."""
        return await self._visible(list(self.tabs.values()))

    async def control_at(self, tab: Tab, point: Point) -> Control | None:
        """None if the point is in the browser's own frame."""
        async with self._document(tab) as document:
            if not await self._ask(document, "holds", *document.to_page(point)):
                return None
            return await self._describe(await self._descend(document, point))

    async def focused(self, tab: Tab) -> Control | None:
        """None if the keyboard is in the browser's own frame."""
        async with self._document(tab) as document:
            if not await self._ask(document, "hasFocus"):
                return None
            return await self._describe(await self._descend(document, None))

    async def address(self, tab: Tab) -> str:
        """What the address bar shows, by the browser's own account."""
        found = await self._devtools.call("Target.getTargetInfo", targetId=tab.target)
        return str(found["targetInfo"]["url"])

    async def boxes_showing(self, tab: Tab, texts: Sequence[str]) -> list[Box]:
        """Where on the screen the tab shows any of the texts."""
        async with self._document(tab) as document:
            if not await self._ask(document, "isVisible"):
                return []
            boxes = [tuple(box) for box in await self._ask(document, "frameShowing", texts)]
            return boxes + await self._boxes_in(document, texts, 0)

    async def _boxes_in(self, document: _Node, texts: Sequence[str], depth: int) -> list[Box]:
        boxes = list(map(document.to_screen, await self._ask(document, "boxesShowing", texts)))
        for index in range(_MAX_FRAMES if depth < _MAX_DEPTH else 0):
            if not (owner := await self._find(document, "frameOwner", index)):
                break
            if inner := await self._inside(owner):
                boxes += await self._boxes_in(inner, texts, depth + 1)
        return boxes

    async def _descend(self, root: _Node, point: Point | None) -> _Node:
        """The innermost element at the point or, with none, in focus."""
        element = root
        for _ in range(_MAX_DEPTH):
            found = await self._find(root, "within", point and root.to_page(point))
            if found is None:
                return element
            element, inner = found, await self._inside(found)
            if inner is None:
                return element
            root = inner
        raise DevToolsError("its frames are nested too deeply")

    async def _inside(self, element: _Node) -> _Node | None:
        """A frame's document, or a component's shadow root."""
        session = element.session
        node = (await self._devtools.call("DOM.describeNode", session, objectId=element.object))[
            "node"
        ]
        if node["nodeName"] in _FRAME_OWNERS and "frameId" in node:
            left, top, scale = await self._ask(element, "contentPlace")
            if "contentDocument" not in node:
                session = await self._session_of(node["frameId"])
            return replace(
                await self._root(session, node["frameId"], element.group),
                left=element.left + left * element.scale,
                top=element.top + top * element.scale,
                scale=element.scale * scale,
            )
        for shadow in node.get("shadowRoots", ()):
            if shadow["shadowRootType"] != "user-agent":
                resolved = await self._devtools.call(
                    "DOM.resolveNode",
                    session,
                    backendNodeId=shadow["backendNodeId"],
                    executionContextId=element.context,
                    objectGroup=element.group,
                )
                return replace(element, object=resolved["object"]["objectId"])
        return None

    async def _describe(self, element: _Node) -> Control:
        return Control.model_validate(await self._ask(element, "describe"))

    @asynccontextmanager
    async def _document(self, tab: Tab) -> AsyncIterator[_Node]:
        group = f"deskfleet-{next(self._groups)}"
        try:
            document = await self._root(tab.session, tab.target, group)
            if not (place := await self._ask(document, "viewportPlace")):
                raise DevToolsError("the page shares its window with a panel")
            yield replace(document, left=place[0], top=place[1], scale=place[2])
        finally:
            for session in (tab.session, *self._frame_sessions.values()):
                self._devtools.send("Runtime.releaseObjectGroup", session, objectGroup=group)

    async def _root(self, session: str, frame: str, group: str) -> _Node:
        world = await self._devtools.call(
            "Page.createIsolatedWorld", session, frameId=frame, worldName="deskfleet"
        )
        context = world["executionContextId"]
        found = await self._devtools.call(
            "Runtime.evaluate", session, expression="document", contextId=context, objectGroup=group
        )
        return _Node(session, context, found["result"]["objectId"], group)

    async def _ask(self, node: _Node, name: str, *given: Any) -> Any:
        return (await self._run(node, name, given, by_value=True)).get("value")

    async def _find(self, node: _Node, name: str, *given: Any) -> _Node | None:
        found = (await self._run(node, name, given, by_value=False)).get("objectId")
        return replace(node, object=found) if found else None

    async def _run(self, node: _Node, name: str, given: Sequence[Any], *, by_value: bool) -> Json:
        answer = await self._devtools.call(
            "Runtime.callFunctionOn",
            node.session,
            objectId=node.object,
            objectGroup=node.group,
            functionDeclaration=self._ask_script,
            arguments=[{"value": each} for each in (name, *given)],
            returnByValue=by_value,
        )
        if "exceptionDetails" in answer:
            raise DevToolsError("the page cannot be read")
        return dict(answer["result"])

    async def _visible(self, tabs: Sequence[Tab]) -> list[Tab]:
        async def is_visible(tab: Tab) -> bool:
            if tab.dialog:
                return True  # The browser dismisses a dialog when its tab leaves the front.
            async with self._document(tab) as document:
                return bool(await self._ask(document, "isVisible"))

        return list(itertools.compress(tabs, await asyncio.gather(*map(is_visible, tabs))))

    async def _box_of(self, tab: Tab) -> Box | None:
        try:
            found = await self._devtools.call("Browser.getWindowForTarget", targetId=tab.target)
        except DevToolsError:
            return None  # It has closed, or is a page of the browser's own with no window.
        left, top, width, height = map(found["bounds"].get, ("left", "top", "width", "height"))
        return left, top, left + width, top + height

    async def _session_of(self, frame: str) -> str:
        """A frame from another site runs in another process, and is a target of its own."""
        if frame not in self._frame_sessions:
            found = await self._devtools.call("Target.attachToTarget", targetId=frame, flatten=True)
            self._frame_sessions[frame] = found["sessionId"]
        return self._frame_sessions[frame]

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        tab = self.tabs.get(session or "")
        match method:
            case "Target.attachedToTarget" if params["targetInfo"]["type"] == "page":
                attached = params["sessionId"]
                self.tabs[attached] = Tab(params["targetInfo"]["targetId"], attached)
                self._devtools.send("Page.enable", attached)
                # Chromium pauses a pop-up and its opener for this, though it was told not to wait.
                self._devtools.send("Runtime.runIfWaitingForDebugger", attached)
            case "Target.detachedFromTarget":
                self.tabs.pop(params["sessionId"], None)
                self._frame_sessions.pop(params.get("targetId", ""), None)
            case "Page.javascriptDialogOpening" if tab:
                tab.dialog = Dialog(params["type"], params["message"], params["url"])
            case "Page.javascriptDialogClosed" if tab:
                tab.dialog = None
