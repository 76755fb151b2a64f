"""Reading a page's tree, through its frames and closed shadow roots."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.browser.dom import Dom, Node
from agent_pod.desktop.browser.page_tree.nodes import ElementKey, PageTree, TreeNode

_WALK_S = 10
"""For one document's script. What it has by then is given, as cut."""
_FRAME_S = 12
_MAX_FRAMES = 50
_MAX_LEVELS = 8
"""Of frames within frames, and of closed shadow roots within each other."""
_MAX_CLOSED_ROOTS = 500
_CLICKS = ("click", "mousedown", "mouseup", "pointerdown", "pointerup", "dblclick")
_HEARD = {**dict.fromkeys(_CLICKS, "click"), "wheel": "wheel", "paste": "paste"}
_SHALLOW = {"serialization": "deep", "maxDepth": 1}


@dataclass(frozen=True)
class WalkLimits:
    """How much of a page to walk. By default, all but the rows of long lists out of view."""

    secrets: Sequence[str] = ()
    chars: int = 2_000_000
    """It stops after this much text."""
    longest: int = 2_000_000
    """One text counts for no more than this, since it will be cut."""
    wants_all: bool = False
    words: Sequence[str] | None = None
    """Also the rows that hold these, which are letters and digits. Text then has an element too."""
    wants_elements: bool = True
    wants_details: bool = False


@dataclass
class Walk:
    devtools: DevTools
    dom: Dom
    scope: WalkLimits
    _tree: PageTree = field(default_factory=PageTree)
    _frames: int = 0

    async def of(self, node: Node, start: ElementKey | None = None) -> PageTree:
        """Of a document, or of the element at `start`. Raises DevToolsError."""
        await self._fill(self._tree.root, node, start, 0)
        return self._tree

    async def _fill(
        self, owner: TreeNode, node: Node, start: ElementKey | None, level: int
    ) -> None:
        await self._explore(node)
        scope, tree = self.scope, self._tree
        asked = {
            "start": start and start.id,
            "typed": scope.secrets,
            "chars": scope.chars,
            "longest": scope.longest,
            "words": scope.words,
            "wantsIds": scope.wants_elements,
            "wantsAll": scope.wants_all,
            "wantsDetails": scope.wants_details,
            "seconds": _WALK_S,
            "around": owner.around,
        }
        page = json.loads(await self.dom.ask(node, "tree.walk", asked))
        tree.skipped += page["skipped"]
        tree.is_cut |= page.get("is_cut", False)
        tree.has_modal |= page["has_modal"]
        tree.is_pdf |= page["is_pdf"]
        frame, frames = start.frame if start else owner.element, []

        def build(given: Json) -> TreeNode:
            children, number = given.pop("children"), given.pop("id", 0)
            built = TreeNode(**given, children=list(map(build, children)))
            built.element = ElementKey(page["token"], number, frame) if number else None
            built.is_inert |= owner.is_inert
            if built.role == "frame":
                frames.append(built)
            return built

        owner.children = [] if page["is_pdf"] else list(map(build, page["children"]))
        frames.sort(key=lambda each: not each.in_view)
        await asyncio.gather(*(self._fill_frame(each, node, level + 1) for each in frames))

    async def _fill_frame(self, frame: TreeNode, outer: Node, level: int) -> None:
        self._frames += 1
        try:
            if frame.element and self._frames <= _MAX_FRAMES and level <= _MAX_LEVELS:
                async with asyncio.timeout(_FRAME_S):
                    owner = await self.dom.find(outer, "tree.elementOf", frame.element.id)
                    if document := owner and await self.dom.inside(owner):
                        await self._fill(frame, document, None, level)
                        return
        except (DevToolsError, TimeoutError):
            pass
        frame.states.append("unread")

    async def _explore(self, root: Node) -> None:
        """Tell the script what it cannot find out: closed shadow roots, and who hears clicks."""
        listeners = await self._listeners(root)
        roots = [root]
        for _ in range(_MAX_LEVELS):
            found = await asyncio.gather(*(self._explore_in(each, listeners) for each in roots))
            roots = [each for some in found for each in some][:_MAX_CLOSED_ROOTS]

    async def _listeners(self, root: Node) -> dict[int, list[str]]:
        """What each element hears."""
        call, session = self.devtools.call, root.session
        node = (await call("DOM.describeNode", session, objectId=root.object))["node"]
        # In the page's own world: asked in ours, Chromium's renderer crashes soon afterwards.
        # In no group, or each listener's function would be described too.
        theirs = await call("DOM.resolveNode", session, backendNodeId=node["backendNodeId"])
        target = {"objectId": theirs["object"]["objectId"]}
        try:
            found = await call(
                "DOMDebugger.getEventListeners", session, **target, depth=-1, pierce=True
            )
        except DevToolsError:
            return {}  # There are too many for the pipe.
        finally:
            self.devtools.send("Runtime.releaseObject", session, **target)
        heard = defaultdict(set)
        for each in found["listeners"]:
            if each["type"] in _HEARD:
                heard[each.get("backendNodeId")].add(_HEARD[each["type"]])
        # The root of a framework hears everything, on behalf of what it holds.
        return {node: [*kinds] for node, kinds in heard.items() if kinds != {*_HEARD.values()}}

    async def _explore_in(self, root: Node, listeners: dict[int, list[str]]) -> list[Node]:
        """Gives the closed shadow roots that the script has just learnt of."""
        elements = await self.dom.find(root, "tree.unexplored")
        assert elements
        described = await self.devtools.call(
            "Runtime.callFunctionOn",
            root.session,
            objectId=elements.object,
            functionDeclaration="function () { return this }",
            serializationOptions=_SHALLOW,
        )
        nodes = [each["value"] for each in described["result"]["deepSerializedValue"]["value"]]
        heard = (listeners.get(node["backendNodeId"]) for node in nodes)
        hearing = [(at, kinds) for at, kinds in enumerate(heard) if kinds]
        hosts = await self.dom.ask(elements, "tree.noteListening", hearing)
        shadows = [found["value"] for at in hosts if (found := nodes[at].get("shadowRoot"))]
        closed = [each["backendNodeId"] for each in shadows if each.get("mode") == "closed"]

        async def note(shadow: int) -> Node:
            found = await self.dom.resolve(root, shadow)
            await self.dom.ask(found, "tree.noteClosed")
            return found

        return await asyncio.gather(*map(note, closed[:_MAX_CLOSED_ROOTS]))
