"""The connection to the X server: its events, its windows, and a way to wait for applications."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import Xlib.display
from Xlib import X, error
from Xlib.ext import damage
from Xlib.protocol.event import ClientMessage

from agent_pod.desktop.processes import is_running, until_idle

_CATCH_UP_S = 15.0
_LOOKS_ASLEEP = 4
_LOOK_EVERY_S = 0.005
_UNPINGED_S = 0.02


@dataclass(frozen=True)
class Window:
    box: tuple[int, int, int, int] = (0, 0, 0, 0)
    owner: int | None = None
    """Its process id, if it gives one."""
    title: str = ""
    application: str = ""


@dataclass(frozen=True)
class Layer:
    """A window or a menu that shows."""

    id: int
    window: Window
    outline: tuple[int, int, int, int]
    """With its title bar."""
    is_managed: bool
    is_menu: bool


class Display:
    def __init__(self, name: str) -> None:
        self.x: Any = Xlib.display.Display(name)
        self.root = self.x.screen().root
        self.on_damage: Callable[[], None] = lambda: None
        self.on_selection_request: Callable[[Any], None] = lambda _: None
        self.windows_made = 0
        self._damaged = True
        self._pings: dict[int, asyncio.Event] = {}
        self._ping_ids = itertools.count(1)
        self._hung_window: int | None = None
        # A window may close between two requests about it.
        self.x.set_error_handler(lambda *_: None)
        self.x.damage_query_version()
        self._damage = self.root.damage_create(damage.DamageReportNonEmpty)
        # Applications answer pings to the root window.
        self.root.change_attributes(event_mask=X.SubstructureNotifyMask)
        self._fd = self.x.fileno()
        asyncio.get_running_loop().add_reader(self._fd, self._on_readable)
        self.sync()

    def sync(self) -> None:
        """Return once the X server has done all that it was sent."""
        self.x.sync()
        self._read_events()

    def is_connected(self) -> bool:
        try:
            self.sync()
        except error.ConnectionClosedError:
            return False
        return True

    def take_damage(self) -> bool:
        """Whether anything was drawn since the last call."""
        self.sync()
        damaged, self._damaged = self._damaged, False
        if damaged:
            self.x.damage_subtract(self._damage)
            self.sync()
        return damaged

    def pointer(self) -> tuple[int, int]:
        found = self.root.query_pointer()
        self._read_events()
        return found.root_x, found.root_y

    def windows(self) -> set[int]:
        return set(self._property(self.root.id, "_NET_CLIENT_LIST"))

    def has_window_manager(self) -> bool:
        return bool(self._property(self.root.id, "_NET_SUPPORTING_WM_CHECK"))

    def active_window(self) -> int:
        return next(iter(self._property(self.root.id, "_NET_ACTIVE_WINDOW")), 0)

    async def activate(self, window: int) -> None:
        as_a_pager = (32, [2, X.CurrentTime, 0, 0, 0])
        kind = self.x.get_atom("_NET_ACTIVE_WINDOW")
        message = ClientMessage(window=window, client_type=kind, data=as_a_pager)
        self.root.send_event(message, event_mask=X.SubstructureRedirectMask)
        self.sync()
        await until_idle()

    def window_at(self, point: tuple[int, int]) -> Window | None:
        """The topmost window or menu there. None on the background, and on a title bar."""
        with contextlib.suppress(error.XError):
            if not (top := self.root.translate_coords(self.root, *point).child):
                return None
            # The window manager's frame holds the application's window as a child.
            framed = self.windows() & {child.id for child in top.query_tree().children}
            window = self.window(next(iter(framed), top.id))
            left, upper, right, lower = window.box
            return window if left <= point[0] < right and upper <= point[1] < lower else None
        return Window()

    def stack(self) -> list[Layer]:
        """Topmost first. A tooltip is in no click's way, so it is left out."""
        managed, layers = self.windows(), []
        tooltip, menu = (self.x.get_atom(f"_NET_WM_WINDOW_TYPE_{k}") for k in ("TOOLTIP", "MENU"))
        for top in reversed(self.root.query_tree().children):
            with contextlib.suppress(error.XError):
                if top.get_attributes().map_state == X.IsViewable:
                    framed = managed & {child.id for child in top.query_tree().children}
                    inner, outline = next(iter(framed), top.id), self.window(top.id).box
                    if tooltip not in (kinds := self._property(inner, "_NET_WM_WINDOW_TYPE")):
                        window = self.window(inner)
                        layers.append(Layer(inner, window, outline, bool(framed), menu in kinds))
        self._read_events()
        return layers

    def window(self, window_id: int) -> Window:
        """One that has gone meanwhile has nothing known of it."""
        window = self.x.create_resource_object("window", window_id)
        try:
            corner, size = self.root.translate_coords(window, 0, 0), window.get_geometry()
        except error.XError:
            return Window()
        finally:
            self._read_events()
        title, kind = (bytes(self._property(window_id, n)) for n in ("_NET_WM_NAME", "WM_CLASS"))
        return Window(
            (corner.x, corner.y, corner.x + size.width, corner.y + size.height),
            self.owner_of(window_id),
            title.decode(errors="replace"),
            kind.rstrip(b"\0").rpartition(b"\0")[2].decode(errors="replace"),
        )

    def owner_of(self, window: int) -> int | None:
        return next(iter(self._property(window, "_NET_WM_PID")), None)

    def is_dialog(self, window: int) -> bool:
        kinds = self._property(window, "_NET_WM_WINDOW_TYPE")
        is_transient = bool(self._property(window, "WM_TRANSIENT_FOR"))
        return is_transient or self.x.get_atom("_NET_WM_WINDOW_TYPE_DIALOG") in kinds

    async def input_consumed(self) -> None:
        """Wait until the application in front has read every event sent so far.

        It answers a ping in turn with its other events. One that knows no pings is given until
        it has nothing left to run. One that does neither in time is not waited for as long again.
        """
        window = self.active_window()
        if window == self._hung_window:
            await asyncio.sleep(_UNPINGED_S)
            await until_idle()
            return
        ping = self.x.get_atom("_NET_WM_PING")
        try:
            async with asyncio.timeout(_CATCH_UP_S):
                if ping in self._property(window, "WM_PROTOCOLS"):
                    await self._ping(window, ping)
                else:
                    await self._until_asleep(window)
        except TimeoutError:
            self._hung_window = window

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        with contextlib.suppress(error.ConnectionClosedError):
            self.x.close()

    async def _until_asleep(self, window: int) -> None:
        owner = self.owner_of(window)
        if owner is None:
            await asyncio.sleep(_UNPINGED_S)
            await until_idle()
            return
        looks = 0
        while looks < _LOOKS_ASLEEP:
            await asyncio.sleep(_LOOK_EVERY_S)
            # It also sleeps while it waits for the X server, whose answer wakes it.
            self.sync()
            looks = 0 if is_running(owner) else looks + 1

    async def _ping(self, window: int, ping: int) -> None:
        ping_id = next(self._ping_ids)
        answered = self._pings[ping_id] = asyncio.Event()
        message = ClientMessage(
            window=window,
            client_type=self.x.get_atom("WM_PROTOCOLS"),
            data=(32, [ping, ping_id, window, 0, 0]),
        )
        self.x.send_event(window, message)
        self.sync()
        try:
            while not answered.is_set() and window in self.windows():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0.05):
                        await answered.wait()
        finally:
            del self._pings[ping_id]

    def _property(self, window: int, name: str) -> list[int]:
        try:
            found = self.x.create_resource_object("window", window).get_full_property(
                self.x.get_atom(name), X.AnyPropertyType
            )
        except error.XError:
            return []
        finally:
            self._read_events()
        return list(found.value) if found else []

    def _on_readable(self) -> None:
        try:
            self._read_events()
        except error.ConnectionClosedError:
            # Whoever watches the X server's process names its death.
            asyncio.get_running_loop().remove_reader(self._fd)

    def _read_events(self) -> None:
        """Every round trip must end here: it may have taken events off the socket."""
        while self.x.pending_events():
            event = self.x.next_event()
            if event.type == self.x.extension_event.DamageNotify:
                self._damaged = True
                self.on_damage()
            elif event.type == X.CreateNotify and not event.override:
                self.windows_made += 1
            elif event.type == X.SelectionRequest:
                self.on_selection_request(event)
            elif event.type == X.ClientMessage and event.data[0] == 32:
                _, ping_id, window, *_ = event.data[1]
                if window == self._hung_window:
                    self._hung_window = None
                if ping_id in self._pings:
                    self._pings[ping_id].set()
