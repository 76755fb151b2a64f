"""The `Link` to an RDP machine."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from PIL import Image

from agent_pod.agent.remote.input import MOVING_FOCUS
from agent_pod.agent.remote.link import Link, LinkError, LinkSettings, LinkSignInError
from agent_pod.agent.remote.rdp import handshake
from agent_pod.agent.remote.rdp.input_events import (
    ALT,
    KEYS,
    LOCKS,
    MENU,
    RIGHT_ALT,
    RIGHT_WINDOWS,
    SHIFT,
    button_events,
    key_event,
    move_event,
)
from agent_pod.agent.remote.rdp.security import TLS, secured
from agent_pod.agent.remote.rdp.session import RdpSession
from agent_pod.agent.remote.rdp.text_entry import TextEntry
from agent_pod.agent.remote.silence import silence
from agent_pod.desktop_protocol.interface import ActionError
from agent_pod.desktop_protocol.keysyms import character_of, name_of
from agent_pod.screen.frames import Frame
from deskfleet.schema.actions import Point

_SIGN_IN_S = 30.0
_FIRST_FRAME_S = 5.0
_ANSWER_S = 2.0
_PACE_S = 0.05
_BEAT_S = 0.25
# In beats: how long Windows may take to show a desktop, and how long that must then be still.
_MOST_BEATS, _BEATS_AFTER_LOGON, _BEATS_AFTER_CLIPBOARD = 240, 120, 12
_STILL_BEATS, _STILL_BEATS_WITH_CLIPBOARD = 12, 1


async def connect(settings: LinkSettings) -> Link:
    transport, protocol = await secured(settings)
    try:
        channels = await handshake.join(transport, settings.screen, protocol)
        first = await handshake.introduce(transport, channels.main, settings)
    except BaseException:
        transport.abort()
        raise
    session = RdpSession(transport, channels)
    link = RdpLink(session, asyncio.create_task(session.run(first)), settings)
    try:
        await link.start(is_signed_in=protocol != TLS)
    except BaseException:
        await link.close()
        raise
    return link


class RdpLink:
    def __init__(
        self, session: RdpSession, reading: asyncio.Task[None], settings: LinkSettings
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        session.on_change = lambda: self.on_change()
        self._session, self._settings, self._tasks = session, settings, [reading]
        self._text = TextEntry(session, self.caught_up)
        self._pointer: Point = (0, 0)
        self._buttons: set[int] = set()
        self._keysyms: list[int] = []
        self._answers = False
        self._asking = asyncio.Lock()

    async def start(self, *, is_signed_in: bool) -> None:
        session = self._session
        await session.until(lambda: session.is_active)
        if session.server.kind == "windows":
            await self._wait_for_desktop()
        if not is_signed_in:
            await self._wait_for_sign_in()
        if session.server.kind == "xrdp":
            # A VNC server behind it draws the pointer in, until that has really been moved.
            for x in (3, 2):
                await self.move((x, session.image.height // 2))
        session.ask_for_screen()
        await session.until(session.is_painted, _FIRST_FRAME_S)
        self._answers = session.server.kind == "xrdp" or await self._repaints()
        session.is_starting = False
        # The silence of a machine that answers no question says nothing.
        if self._answers:
            self._tasks.append(asyncio.create_task(self._watch()))

    async def _wait_for_desktop(self) -> None:
        """Windows first shows "Welcome" with a spinner, and keys that are sent then are lost.

        Its clipboard starts with the desktop. A screen that rests without one is a desktop whose
        clipboard is turned off, or a notice that waits for an answer.
        """
        session, clipboard = self._session, self._session.clipboard
        still = after_logon = after_clipboard = 0
        for _ in range(_MOST_BEATS):
            before = session.frame()
            await session.until(lambda: False, _BEAT_S)
            is_blank = session.image.getcolors(1) is not None
            still = 0 if is_blank or session.frame() is not before else still + 1
            after_logon += session.has_logon_notice
            after_clipboard += clipboard.is_ready and not is_blank
            if (
                still >= (_STILL_BEATS_WITH_CLIPBOARD if clipboard.is_ready else _STILL_BEATS)
                or after_logon >= _BEATS_AFTER_LOGON
                or after_clipboard >= _BEATS_AFTER_CLIPBOARD
            ):
                break
        if session.is_occupied and not (session.has_logon_notice or clipboard.is_ready):
            # The screen offers to disconnect that person, which is not for a model to decide.
            raise ConnectionError("another user is signed in there")

    async def _wait_for_sign_in(self) -> None:
        """Without NLA a refusal is only a dialog. A clipboard starts only once a session has."""
        session = self._session

        def is_signed_in() -> bool:
            return session.has_logon_notice or session.clipboard.is_ready

        def is_refused() -> bool:
            return session.server.kind == "xrdp" and _shows_xrdp_log(session.image)

        await session.until(lambda: is_signed_in() or is_refused(), _SIGN_IN_S)
        if not is_signed_in():
            raise LinkSignInError(
                "xrdp refused the sign-in: the user or the password is wrong, or the desktop"
                " behind it is not running."
                if is_refused()
                else "The machine did not show that it took the user and the password. Check"
                " them, and turn on NLA or the clipboard there (`cliprdr=true` in xrdp.ini)."
            )

    async def _repaints(self) -> bool:
        """New pixels prove nothing, since they would have come unasked. One repaint may be luck."""
        repaints = 0
        for _ in range(8):
            if not await self._ask(_ANSWER_S):
                return False
            if (repaints := 0 if self._session.corner_was_new else repaints + 1) == 3:
                return True
        return False

    async def _watch(self) -> None:
        session = self._session
        with suppress(OSError):
            reason = await silence(
                self._settings, lambda: session.transport.received, session.ask_for_corner
            )
            if self._answers:
                session.end(ConnectionError(reason))

    def frame(self) -> Frame:
        return self._session.frame()

    async def move(self, to: Point) -> None:
        await self._session.send_input([move_event(to)])
        self._pointer = to

    async def button(self, button: int, *, down: bool) -> None:
        self._text.composed.clear()
        await self._session.send_input(button_events(button, self._pointer, down=down))
        self._buttons = self._buttons | {button} if down else self._buttons - {button}

    def check_keys(self, keysyms: list[int]) -> None:
        # xrdp's keymap has no Menu, and has Compose for the right Windows key.
        lacking = {MENU, RIGHT_WINDOWS} if self._session.server.kind == "xrdp" else set()
        for keysym in keysyms:
            if keysym not in KEYS or lacking.intersection(KEYS[keysym]):
                name = character_of(keysym) or name_of(keysym)
                raise ActionError(
                    f"The remote machine's keyboard has no key {name!r}."
                    " To enter text, use the type action."
                )

    async def key(self, keysym: int, *, down: bool) -> None:
        if down and keysym not in MOVING_FOCUS:
            self._text.composed.clear()
        events = [LOCKS] if down and not self._keysyms else []
        before = _scancodes(self._keysyms)
        others = [held for held in self._keysyms if held != keysym]
        keysyms = [*others, keysym] if down else others
        after = _scancodes(keysyms)
        changes = [(code, False) for code in reversed(before) if code not in after]
        changes += [(code, True) for code in after if code not in before]
        is_shifted = SHIFT in before and SHIFT in after
        if is_shifted and KEYS[keysym][0] in (ALT, RIGHT_ALT):
            # In xrdp's keymap, Alt under Shift is another key.
            changes = [(SHIFT, False), *changes, (SHIFT, True)]
        events += [key_event(code, down=is_down) for code, is_down in changes]
        await self._session.send_input(events)
        self._keysyms = keysyms

    def check_text(self, text: str) -> None:
        self._text.check(text)

    async def type(self, text: str) -> None:
        await self._text.type(text)

    async def caught_up(self) -> None:
        session, ignored_s = self._session, 0.0
        while self._answers:
            received = session.transport.received
            if await self._ask(_ANSWER_S):
                return
            # One that goes on drawing is not silent, so nothing else would end this wait.
            ignored_s += _ANSWER_S if session.transport.received > received else 0
            self._answers = ignored_s < self._settings.silence_s
        await session.until(lambda: False, _PACE_S)

    async def _ask(self, seconds: float) -> bool:
        session = self._session
        async with self._asking:
            paints = session.corner_paints
            session.ask_for_corner()
            return await session.until(lambda: session.corner_paints > paints, seconds)

    async def lost(self) -> str:
        with suppress(OSError):
            await self._session.until(lambda: False)
        return str(self._session.ending)

    async def close(self) -> None:
        session = self._session
        try:
            with suppress(OSError, LinkError):
                async with asyncio.timeout(_ANSWER_S):
                    await self._let_go()
                session.transport.hang_up()
        finally:
            session.end(ConnectionError("the connection is closed"))
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _let_go(self) -> None:
        for keysym in reversed(self._keysyms):
            await self.key(keysym, down=False)
        for button in self._buttons:
            await self.button(button, down=False)
        await self.caught_up()


def _scancodes(keysyms: list[int]) -> list[int]:
    return list(dict.fromkeys(code for keysym in keysyms for code in KEYS[keysym]))


def _shows_xrdp_log(image: Image.Image) -> bool:
    """By the edges of the window that xrdp opens when it fails. It only saves the wait."""
    top, right = image.crop((11, 11, 400, 12)), image.crop((409, 11, 410, 400))
    return set(top.tobytes()) == {255} and set(right.tobytes()) == {0}
