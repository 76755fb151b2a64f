"""The names of controls, from the accessibility tree (AT-SPI)."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection
from itertools import compress
from typing import Any

from jeepney import DBusAddress, MessageType, new_method_call
from jeepney.io.asyncio import DBusRouter, open_dbus_router

from agent_pod.desktop.interface import UNREAD_LABEL
from deskfleet.actions import Point

Node = tuple[str, str]
"""An application's bus name and a path within it."""

_DESKTOP = ("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")
_NULL = "/org/a11y/atspi/null"
_PATIENCE_S = 10
_LABEL_CHARS = 300
_MOST_DEPTH = 100
_MOST_BUTTONS = 300
_HIT_TEST_S = 0.05
_SCREEN_COORDINATES = 0

# AtspiStateType
_ACTIVE, _EDITABLE, _FOCUSED, _SHOWING, _IS_DEFAULT = 1, 7, 12, 25, 39
_CONTROLS = frozenset({
    "button", "push button", "push button menu", "toggle button", "link", "check box",
    "radio button", "switch", "menu item", "check menu item", "radio menu item", "page tab",
    "combo box", "entry", "password text", "list item",
})  # fmt: skip
_BUTTON_ROLES = (7, 35, 43, 62, 88)
"""AtspiRole: check box, menu item, button, toggle button and link."""
_WHOLES = frozenset({"application", "frame", "window", "dialog", "document web", "alert"})
_TAKING_ENTER = frozenset({"button", "push button", "link", "document web"})


async def label_at(address: str, point: Point, owner: int | None) -> str:
    """`owner` is the process whose window is on top there."""
    return await _read(address, lambda tree: tree.names_at(point, owner))


async def focused_label(address: str, owner: int | None, space_only: bool) -> str:
    return await _read(address, lambda tree: tree.names_pressed(owner, space_only))


async def _read(address: str, question: Callable[["_Tree"], Awaitable[list[str]]]) -> str:
    with contextlib.suppress(TimeoutError, OSError):
        async with asyncio.timeout(_PATIENCE_S), open_dbus_router(address) as router:
            names = await question(_Tree(router))
            tidy = (" ".join(name.replace("\ufffc", " ").split())[:_LABEL_CHARS] for name in names)
            return "\n".join(dict.fromkeys(filter(None, tidy)))
    return UNREAD_LABEL


class _Tree:
    def __init__(self, router: DBusRouter) -> None:
        self._router = router

    async def names_at(self, point: Point, owner: int | None) -> list[str]:
        for window in await self._windows(owner):
            if (guess := await self._deepest_at(window, point)) is None:
                continue
            # Chromium answers with a guess, and only then asks the page, for the next time.
            await asyncio.sleep(_HIT_TEST_S)
            node = await self._deepest_at(window, point) or guess
            names = await self._names_of(node)
            if not any(names) and await self._role(node) not in _CONTROLS:
                # A busy page may not have answered yet.
                for button in await self._buttons_at(window, point):
                    names += await self._names_of(button)
            return names
        return []

    async def _buttons_at(self, window: Node, point: Point) -> list[Node]:
        """By their boxes alone, so covered ones too."""
        buttons = await self._having(window, _SHOWING, _BUTTON_ROLES, _MOST_BUTTONS)
        place = (*point, _SCREEN_COORDINATES)
        asked = (self._call(button, "Component.Contains", "iiu", *place) for button in buttons)
        return list(compress(buttons, await asyncio.gather(*asked)))

    async def names_pressed(self, owner: int | None, space_only: bool) -> list[str]:
        names = []
        windows = await self._windows(owner)
        # Chromium marks none of its windows as active.
        active = [window for window in windows if _ACTIVE in await self._states(window)]
        for window in active or windows:
            for node in await self._having(window, _FOCUSED):
                takes_text = space_only and _EDITABLE in await self._states(node)
                role = await self._role(node)
                if not takes_text and role not in _WHOLES:
                    names += await self._names_of(node)
                if not space_only and role not in _TAKING_ENTER:
                    names += [await self._name(button) for button in await self._defaults(node)]
        return names

    async def _defaults(self, node: Node) -> list[Node]:
        """Each form has a default button. Enter presses the one nearest in the tree."""
        for _ in range(_MOST_DEPTH):
            node = await self._property(node, "Parent") or (node[0], _NULL)
            if node[1] == _NULL:
                break
            if buttons := await self._having(node, _IS_DEFAULT):
                return buttons
            if await self._role(node) in _WHOLES:
                break
        return []

    async def _windows(self, owner: int | None) -> list[Node]:
        """Those of one process that show, the likeliest to be on top first."""
        found: list[tuple[bool, bool, int, Node]] = []
        for application in await self._children(_DESKTOP):
            if owner is None or await self._process_of(application) == owner:
                for window in await self._children(application):
                    states = await self._states(window)
                    if _SHOWING in states:
                        is_main = await self._role(window) == "frame"
                        found.append((not is_main, _ACTIVE in states, len(found), window))
        return [window for *_, window in sorted(found, reverse=True)]

    async def _deepest_at(self, window: Node, point: Point) -> Node | None:
        place = (*point, _SCREEN_COORDINATES)
        if not await self._call(window, "Component.Contains", "iiu", *place):
            return None
        path = [window]
        while len(path) < _MOST_DEPTH:
            inner = await self._call(path[-1], "Component.GetAccessibleAtPoint", "iiu", *place)
            if inner is None or inner[1] == _NULL or inner in path:
                break
            path.append(inner)
        return path[-1]

    async def _names_of(self, node: Node) -> list[str]:
        """A click on an icon or a word goes to the control around it."""
        names: list[str] = []
        for _ in range(_MOST_DEPTH):
            role = await self._role(node)
            if role is None or role in _WHOLES:
                break
            name = await self._name(node)
            if role in _CONTROLS:
                return [name or await self._text(node), *names]
            if name and not names:
                names.append(name)
            node = await self._property(node, "Parent") or (node[0], _NULL)
        return names

    async def _having(
        self, window: Node, state: int, roles: Collection[int] = (), most: int = 20
    ) -> list[Node]:
        bits = [(1 << state) & 0x7FFFFFFF, (1 << state) >> 32]
        match_all, match_any, canonical_order = 1, 2, 1
        role_bits = [sum(1 << role % 32 for role in roles if role // 32 == n) for n in range(4)]
        role_rule = (role_bits, match_any if roles else match_all)
        rule: Any = (bits, match_all, {}, match_all, *role_rule, [], match_all, False)
        signature = "(aiia{ss}iaiiasib)uib"
        found = await self._call(
            window, "Collection.GetMatches", signature, rule, canonical_order, most, True
        )
        return list(found or [])

    async def _name(self, node: Node) -> str:
        return str(await self._property(node, "Name") or "")

    async def _text(self, node: Node) -> str:
        if _EDITABLE in await self._states(node):
            return ""  # What was typed is no label, and may be a secret.
        return str(await self._call(node, "Text.GetText", "ii", 0, -1) or "")

    async def _role(self, node: Node) -> str | None:
        role: str | None = await self._call(node, "Accessible.GetRoleName")
        return role

    async def _children(self, node: Node) -> list[Node]:
        return list(await self._call(node, "Accessible.GetChildren") or [])

    async def _states(self, node: Node) -> set[int]:
        low, high = await self._call(node, "Accessible.GetState") or (0, 0)
        return {state for state in range(64) if (low | high << 32) >> state & 1}

    async def _property(self, node: Node, name: str) -> Any:
        address = DBusAddress(node[1], node[0], "org.freedesktop.DBus.Properties")
        variant = await self._send(address, "Get", "ss", "org.a11y.atspi.Accessible", name)
        return variant[1] if variant else None

    async def _process_of(self, application: Node) -> Any:
        bus = DBusAddress("/org/freedesktop/DBus", "org.freedesktop.DBus", "org.freedesktop.DBus")
        return await self._send(bus, "GetConnectionUnixProcessID", "s", application[0])

    async def _call(self, node: Node, member: str, signature: str = "", *arguments: Any) -> Any:
        interface, method = member.split(".")
        address = DBusAddress(node[1], node[0], f"org.a11y.atspi.{interface}")
        return await self._send(address, method, signature, *arguments)

    async def _send(self, address: DBusAddress, method: str, signature: str, *body: Any) -> Any:
        """None if the node has gone, or lacks the interface."""
        call = new_method_call(address, method, signature or None, body)
        reply = await self._router.send_and_get_reply(call)
        return None if reply.header.message_type == MessageType.error else reply.body[0]
