"""A page as Chromium describes it to a screen reader: roles, names, values and states.

Chromium's tree leaves out what is hidden and goes through shadow roots, but stops at each frame.
`read_tree` joins the frames, and `outline` writes the result as text.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent_pod.desktop.browser.devtools import DevTools, Json
from agent_pod.desktop.browser.dom import MAX_DEPTH
from agent_pod.desktop.browser.tabs import Tab

_FRAMES = ("Iframe", "IframePresentational")
_TEXT = "StaticText"
_NO_CONTENT = ("InlineTextBox", "LineBreak", "ListMarker")
_WRAPPERS = ("generic", "none", "LabelText", "MenuListPopup", "rowgroup", "paragraph")
_ROLE_NAMES = {_TEXT: "text", "RootWebArea": "document", **dict.fromkeys(_FRAMES, "frame")}
_STATES = {
    "checked": {"true": "checked", "false": "unchecked", "mixed": "mixed"},
    "pressed": {"true": "pressed"},
    "invalid": {"true": "invalid"},
    **{name: {"true": name} for name in ("selected", "expanded", "disabled", "required")},
}


@dataclass
class TreeNode:
    role: str
    name: str = ""
    value: str = ""
    states: list[str] = field(default_factory=list)
    children: list["TreeNode"] = field(default_factory=list)
    element: tuple[str, int] | None = None
    """The session and backend id by which DevTools knows its element."""


async def read_tree(devtools: DevTools, tab: Tab) -> TreeNode:
    """Raises DevToolsError, also for a page whose tree is too large for the pipe."""

    async def of_frame(session: str, frame: str, depth: int) -> TreeNode:
        found = await devtools.call("Accessibility.getFullAXTree", session, frameId=frame)
        document = build_tree(found["nodes"], session)
        if depth < MAX_DEPTH:
            owners = [node for _, node in walk(document) if node.role == "frame"]
            await asyncio.gather(*(fill(owner, depth + 1) for owner in owners))
        return document

    async def fill(owner: TreeNode, depth: int) -> None:
        if owner.element:
            session, element = owner.element
            found = await devtools.call("DOM.describeNode", session, backendNodeId=element)
            if frame := found["node"].get("frameId"):
                inner = await of_frame(tab.frame_sessions.get(frame, session), frame, depth)
                owner.children = inner.children

    return await of_frame(tab.session, tab.target, 0)


def build_tree(nodes: Sequence[Json], session: str) -> TreeNode:
    """From one frame's nodes, root first. Drops wrappers, and text that only repeats a name."""
    by_id = {node["nodeId"]: node for node in nodes}
    top = TreeNode("")
    # No recursion: a page chooses how deep its tree is.
    waiting = [(nodes[0], top)]
    while waiting:
        given, parent = waiting.pop()
        role, name, value = (_text(given.get(part)) for part in ("role", "name", "value"))
        if role in _NO_CONTENT or (role == _TEXT and name.strip() in ("", parent.name)):
            continue
        if not (given["ignored"] or (role in _WRAPPERS and not name and not value)):
            said = {each["name"]: _text(each["value"]) for each in given.get("properties", ())}
            states = [words.get(said.get(state, "").lower()) for state, words in _STATES.items()]
            # A password comes as dots, which would tell its length.
            value = value if value.strip("•") else ""
            node = TreeNode(_ROLE_NAMES.get(role, role), name, value, [*filter(None, states)])
            if element := given.get("backendDOMNodeId"):
                node.element = session, element
            parent.children.append(node)
            parent = node
            if said.get("editable") == "plaintext":
                continue  # Its children are its value again.
        children = filter(None, map(by_id.get, reversed(given.get("childIds", ()))))
        waiting += [(child, parent) for child in children]
    return top.children[0] if top.children else TreeNode("document")


def walk(root: TreeNode) -> Iterator[tuple[int, TreeNode]]:
    """In reading order, each with its depth."""
    waiting = [(0, root)]
    while waiting:
        depth, node = waiting.pop()
        yield depth, node
        waiting += [(depth + 1, child) for child in reversed(node.children)]


def outline(root: TreeNode) -> str:
    """A line for each node, such as `  textbox "Postcode" = "N1 9GU" required`."""
    return "".join(f"{'  ' * depth}{_line(node)}\n" for depth, node in walk(root))


def _line(node: TreeNode) -> str:
    name, value = (json.dumps(each.strip(), ensure_ascii=False) for each in (node.name, node.value))
    parts = [node.role, node.name and name, node.value and f"= {value}", *node.states]
    return " ".join(filter(None, parts))


def _text(value: Json | None) -> str:
    return str((value or {}).get("value", ""))
