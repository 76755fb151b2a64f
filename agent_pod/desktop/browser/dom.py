"""Asking a page questions, through frames and shadow roots, closed ones and other sites' included.

A question such as `places.within` is the function `within` of `scripts/places.js`, which gets the
node first. It runs in an isolated world, where the page's scripts can neither see nor replace it. A
page that does not answer raises no error here: the caller limits the time, and decides what silence
means. A long script is a folder, whose files are joined in the order of their names. A script is
sent once to each document, and starts afresh for each question.
"""

import functools
import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.screen.gestures import Box
from deskfleet.schema.actions import Point

MAX_DEPTH = 30
SCRIPTS = Path(__file__).with_name("scripts")
_NOT_SENT = "the script has not been sent"
_FRAME_OWNERS = ("IFRAME", "FRAME")
_CHANGES_OF_DOCUMENT = (
    "Page.frameAttached",
    "Page.frameDetached",
    "Page.frameStartedNavigating",
    "Page.frameNavigated",
    "Page.documentOpened",
    "Inspector.targetCrashed",
    "Target.detachedFromTarget",
)


@dataclass(frozen=True)
class Node:
    """A document, shadow root or element, and where its frame lies on the screen."""

    tab: Tab
    session: str
    context: int
    object: str
    group: str
    left: float = 0
    top: float = 0
    scale: float = 1
    frame: str = ""

    def to_page(self, point: Point) -> tuple[float, float]:
        return (point[0] + 0.5 - self.left) / self.scale, (point[1] + 0.5 - self.top) / self.scale

    def to_screen_point(self, point: Sequence[float]) -> Point:
        return int(self.left + point[0] * self.scale), int(self.top + point[1] * self.scale)

    def to_screen(self, box: Sequence[float]) -> Box:
        left, top, right, bottom = (each * self.scale for each in box)
        x, y = self.left, self.top
        return int(x + left), int(y + top), int(x + right) + 1, int(y + bottom) + 1


@functools.cache
def _declaration(question: str, *, with_script: bool) -> str:
    script, _, function = question.partition(".")
    body = f'throw "{_NOT_SENT}"'
    if with_script:
        parts = sorted((SCRIPTS / script).glob("*.js")) or [SCRIPTS / f"{script}.js"]
        body = "".join(path.read_text() for path in (SCRIPTS / "shared.js", *parts))
    kept = f'globalThis[Symbol.for("{script}.js")] {"??=" if with_script else "??"}'
    functions = f"({kept} (() => {{ {body} }}))()"
    return f"function (...given) {{ return {functions}.{function}(this, ...given) }}"


class Dom:
    def __init__(self, devtools: DevTools) -> None:
        self._devtools = devtools
        self._groups = itertools.count()
        self._forget()
        devtools.listeners.append(self._on_event)

    def _forget(self) -> None:
        """With new dictionaries, so that an answer that is on its way goes into the old ones."""
        self._frames: dict[str, list[str]] = {}
        """By session."""
        self._documents: dict[tuple[str, str], Node] = {}
        """By session and frame."""

    def _on_event(self, method: str, params: Json, _: str | None) -> None:
        # A `javascript:` address replaces a document with no navigation, and only this tells.
        has_begun = method == "Page.lifecycleEvent" and params["name"] == "init"
        if has_begun or method in _CHANGES_OF_DOCUMENT:
            self._forget()

    async def descend(self, root: Node, point: Point | None) -> Node:
        """The innermost element at the point or, with none, in focus."""
        element = root
        for _ in range(MAX_DEPTH):
            found = await self.find(root, "places.within", point and root.to_page(point))
            if found is None:
                return element
            element, inner = found, await self.inside(found)
            if inner is None:
                return element
            root = inner
        raise DevToolsError("its frames are nested too deeply")

    async def inside(self, element: Node) -> Node | None:
        """A frame's document, or a component's shadow root."""
        session = element.session
        node = (await self._devtools.call("DOM.describeNode", session, objectId=element.object))[
            "node"
        ]
        if node["nodeName"] in _FRAME_OWNERS and "frameId" in node:
            left, top, scale = await self.ask(element, "places.contentPlace")
            if "contentDocument" not in node:
                # If it has no session yet, ours does not know the frame either, and says so.
                session = element.tab.frame_sessions.get(node["frameId"], session)
            return replace(
                await self._root(element.tab, session, node["frameId"], element.group),
                left=element.left + left * element.scale,
                top=element.top + top * element.scale,
                scale=element.scale * scale,
            )
        for shadow in node.get("shadowRoots", ()):
            if shadow["shadowRootType"] != "user-agent":
                return await self.resolve(element, shadow["backendNodeId"])
        return None

    async def resolve(self, beside: Node, backend_id: int) -> Node:
        """A node that DevTools has named, in the same document as another."""
        resolved = await self._devtools.call(
            "DOM.resolveNode",
            beside.session,
            backendNodeId=backend_id,
            executionContextId=beside.context,
            objectGroup=beside.group,
        )
        return replace(beside, object=resolved["object"]["objectId"])

    @asynccontextmanager
    async def document(self, tab: Tab, *, placed: bool = True) -> AsyncIterator[Node]:
        """Unless `placed`, where it lies on the screen is not worked out."""
        group = f"deskfleet-{next(self._groups)}"
        try:
            document = await self._root(tab, tab.session, tab.target, group)
            place = await self.ask(document, "places.viewportPlace") if placed else (0, 0, 1)
            if not place:
                raise DevToolsError("the page shares its window with a panel")
            yield replace(document, left=place[0], top=place[1], scale=place[2])
        finally:
            for session in tab.sessions:
                self._devtools.send("Runtime.releaseObjectGroup", session, objectGroup=group)

    @asynccontextmanager
    async def every_document(self, tab: Tab) -> AsyncIterator[list[Node]]:
        """Of the page and its frames, with no place on the screen."""
        group, documents = f"deskfleet-{next(self._groups)}", []
        try:
            for session in tab.sessions:
                for frame in await self._frames_of(session):
                    with suppress(DevToolsError):
                        documents.append(await self._root(tab, session, frame, group))
            yield documents
        finally:
            for session in tab.sessions:
                self._devtools.send("Runtime.releaseObjectGroup", session, objectGroup=group)

    async def _frames_of(self, session: str) -> list[str]:
        if session not in (known := self._frames):
            try:
                trees = [(await self._devtools.call("Page.getFrameTree", session))["frameTree"]]
            except DevToolsError:
                return []
            for tree in trees:
                trees += tree.get("childFrames", ())
            known[session] = [tree["frame"]["id"] for tree in trees]
        return known[session]

    async def _root(self, tab: Tab, session: str, frame: str, group: str) -> Node:
        if (session, frame) not in (known := self._documents):
            call = self._devtools.call
            world = await call(
                "Page.createIsolatedWorld", session, frameId=frame, worldName="deskfleet"
            )
            context = world["executionContextId"]
            found = await call(
                "Runtime.evaluate", session, expression="document", contextId=context
            )
            document = found["result"]["objectId"]
            known[session, frame] = Node(tab, session, context, document, group, frame=frame)
        return replace(known[session, frame], group=group)

    async def ask(self, node: Node, name: str, *given: Any) -> Any:
        return (await self._run(node, name, given, by_value=True)).get("value")

    async def ask_frames(self, tab: Tab, name: str) -> bool:
        """Asks each document of the tab that can answer. True if any said so."""
        answers = []
        async with self.every_document(tab) as documents:
            for document in documents:
                with suppress(DevToolsError):
                    answers.append(await self.ask(document, name))
        return any(answers)

    async def find(self, node: Node, name: str, *given: Any) -> Node | None:
        found = (await self._run(node, name, given, by_value=False)).get("objectId")
        return replace(node, object=found) if found else None

    async def _run(self, node: Node, name: str, given: Sequence[Any], *, by_value: bool) -> Json:
        for with_script in (False, True):
            asking = self._devtools.call(
                "Runtime.callFunctionOn",
                node.session,
                objectId=node.object,
                objectGroup=node.group,
                functionDeclaration=_declaration(name, with_script=with_script),
                arguments=[{"value": each} for each in given],
                returnByValue=by_value,
                awaitPromise=True,
            )
            try:
                answer = await asking
            except DevToolsError:
                self._forget()
                raise
            if "exceptionDetails" not in answer:
                return dict(answer["result"])
            if answer["exceptionDetails"].get("exception", {}).get("value") != _NOT_SENT:
                break
        raise DevToolsError("the page cannot be read")
