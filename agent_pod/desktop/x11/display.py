"""The connection to the X server: its events, its windows, and a way to wait for applications."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import Xlib.display
from Xlib import X, Xatom, error
from Xlib.ext import damage, res
from Xlib.protocol.event import ClientMessage, SelectionRequest

from agent_pod.desktop.processes import is_running, until_idle

_CATCH_UP_S = 15.0
_HUNG_S = 0.3
_LOOKS_ASLEEP = 4
_LOOK_EVERY_S = 0.005
_UNPINGED_S = 0.02
_PROPERTY_WORDS = 256
"""A longer property takes a second round trip."""


@dataclass(frozen=True)
class Window:
    box: tuple[int, int, int, int] = (0, 0, 0, 0)
    owner: int | None = None
    """Its process id."""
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
        self.windows_shown_or_hidden = 0
        """Menus and lists too."""
        self._unshown: set[int] = set()
        self._damaged = True
        self._ping = self.x.get_atom("_NET_WM_PING")
        self._mailbox = self.root.create_window(0, 0, 1, 1, 0, 0, X.InputOnly, override_redirect=1)
        self._questions: dict[int, asyncio.Event] = {}
        self._question_numbers = itertools.count(1)
        self._first_questions: dict[int, int] = {}
        """The window that each went to. Its answer counts however late it comes."""
        self._answers_in_turn: dict[int, bool] = {}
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

    def announce_accessibility(self, bus: str) -> None:
        """Java looks for the bus here, and not in the variable."""
        self.root.change_property(self.x.get_atom("AT_SPI_BUS"), Xatom.STRING, 8, bus.encode())
        self.sync()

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
                if self._is_shown(top):
                    framed = managed & {child.id for child in top.query_tree().children}
                    inner, place = next(iter(framed), top.id), top.get_geometry()
                    if tooltip not in (kinds := self._property(inner, "_NET_WM_WINDOW_TYPE")):
                        x, y = place.x + place.border_width, place.y + place.border_width
                        outline, window = (
                            (x, y, x + place.width, y + place.height),
                            self.window(inner),
                        )
                        layers.append(Layer(inner, window, outline, bool(framed), menu in kinds))
        self._read_events()
        return layers

    def _is_shown(self, top: Any) -> bool:
        """Most of the root's children never show, and one that starts to is announced."""
        self._read_events()
        if top.id not in self._unshown and top.get_attributes().map_state != X.IsViewable:
            self._unshown.add(top.id)
        return top.id not in self._unshown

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
        for stated in self._property(window, "_NET_WM_PID"):
            return stated
        if not window:
            return None
        # Tk states none, but the X server knows who is connected.
        try:
            found = self.x.res_query_client_ids(
                [{"client": window, "mask": res.LocalClientPIDMask}]
            )
        except error.XError:
            return None
        finally:
            self._read_events()
        return next((pid for each in found.ids for pid in each.value), None)

    def is_dialog(self, window: int) -> bool:
        kinds = self._property(window, "_NET_WM_WINDOW_TYPE")
        is_transient = bool(self._property(window, "WM_TRANSIENT_FOR"))
        return is_transient or self.x.get_atom("_NET_WM_WINDOW_TYPE_DIALOG") in kinds

    def knows_pings(self, window: int) -> bool:
        return self._ping in self._property(window, "WM_PROTOCOLS")

    def is_java(self, window: int) -> bool:
        """AWT gives each of its windows a child that takes the keyboard for it."""
        with contextlib.suppress(error.XError):
            children = self.x.create_resource_object("window", window).query_tree().children
            return any(b"FocusProxy" in bytes(self._property(c.id, "WM_CLASS")) for c in children)
        return False

    async def input_consumed(self) -> bool:
        """Wait until the application in front has read every event sent so far.

        It answers a question in turn with its other events. One that has never answered is given
        until it has nothing left to run. False if it does neither in time, and then it is not
        waited for as long again.
        """
        window = self.active_window()
        try:
            async with asyncio.timeout(_HUNG_S if window == self._hung_window else _CATCH_UP_S):
                await self._catch_up(window)
        except TimeoutError:
            self._hung_window = window
            return False
        if window == self._hung_window:
            self._hung_window = None
        return True

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        with contextlib.suppress(error.ConnectionClosedError):
            self.x.close()

    async def _catch_up(self, window: int) -> None:
        number = next(self._question_numbers)
        answered = self._questions[number] = asyncio.Event()
        try:
            if not self._ask(window, number):
                await self._until_asleep(window, answered)
                return
            while not answered.is_set() and window in self.windows():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0.05):
                        await answered.wait()
        finally:
            del self._questions[number]

    def _ask(self, window: int, number: int) -> bool:
        """Whether an answer can be counted on."""
        ping = self._ping
        if knows_pings := self.knows_pings(window):
            kind, data = self.x.get_atom("WM_PROTOCOLS"), (32, [ping, number, window, 0, 0])
            self.x.send_event(window, ClientMessage(window=window, client_type=kind, data=data))
        elif window:
            # Tk knows no pings, and may sleep with keys unread. But it refuses, in turn, to hand
            # over a selection that it does not have. The refusal repeats `time`.
            atoms: dict[str, Any] = dict.fromkeys(("selection", "target", "property"), ping)
            request = SelectionRequest(time=number, owner=window, requestor=self._mailbox, **atoms)
            self.x.send_event(window, request)
            if window not in self._answers_in_turn:
                self._answers_in_turn[window], self._first_questions[number] = False, window
        self.sync()
        return knows_pings or self._answers_in_turn.get(window, False)

    async def _until_asleep(self, window: int, answered: asyncio.Event) -> None:
        owner = self.owner_of(window)
        if owner is None:
            await asyncio.sleep(_UNPINGED_S)
            await until_idle()
            return
        looks = 0
        while looks < _LOOKS_ASLEEP and not answered.is_set():
            await asyncio.sleep(_LOOK_EVERY_S)
            # It also sleeps while it waits for the X server, whose answer wakes it.
            self.sync()
            looks = 0 if is_running(owner) else looks + 1

    def _note_answer(self, number: int) -> None:
        if window := self._first_questions.pop(number, None):
            self._answers_in_turn[window] = True
        if number in self._questions:
            self._questions[number].set()

    def _property(self, window: int, name: str) -> list[int]:
        try:
            found = self.x.create_resource_object("window", window).get_full_property(
                self.x.get_atom(name), X.AnyPropertyType, sizehint=_PROPERTY_WORDS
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
            elif event.type in (X.MapNotify, X.UnmapNotify):
                self.windows_shown_or_hidden += 1
                self._unshown.discard(event.window.id)
            elif event.type == X.SelectionRequest:
                self.on_selection_request(event)
            elif event.type == X.ClientMessage and event.data[0] == 32:
                kind, number, window, *_ = event.data[1]
                if kind == self._ping:
                    self._note_answer(number)
                    if window == self._hung_window:
                        self._hung_window = None
            elif event.type == X.SelectionNotify:
                self._note_answer(event.time)
