"""Mouse and keyboard gestures, done over a link."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from agent_pod.agent.remote.link import Link
from agent_pod.agent.remote.redraws import at_rest
from agent_pod.desktop_protocol import keysyms
from agent_pod.screen.frames import Frame
from agent_pod.screen.gestures import LEFT, Button, Click, Drag, Gesture, Move, Press, Type
from deskfleet.schema.actions import Point

_DOUBLE_CLICK_S = 0.55
_DOUBLE_CLICK_PIXELS = 8
_PRESSED_S = 0.04
"""Long enough for a button to be drawn pressed, which tells that it is one."""
_DRAG_SHARES = (0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1)
_FRAME_S = 0.03
_FOCUS_KEYS = {"\t": keysyms.TAB, "\n": keysyms.RETURN}
MOVING_FOCUS = keysyms.ENTER.union(keysyms.chord("Tab+ISO_Left_Tab"))
_FOCUS_SHOWN_S = 0.5
_COMMITTING = re.compile(r"(.*\+)?F\d+|ctrl\+s|alt\+\w")


def steps(gesture: Gesture) -> Iterator[tuple[Gesture, int]]:
    """Each part after which the screen may answer, and the characters or combinations in it."""
    match gesture:
        case Type(text):
            yield from ((Type(line), len(line)) for line in re.findall(r".*\n|.+", text))
        case Press(chords, seconds):
            run: list[list[int]] = []
            for chord, following in zip(chords, [*chords[1:], None], strict=True):
                run.append(chord)
                if chord != following or commits(Press([chord])):
                    yield Press(run, seconds), len(run)
                    run = []
        case _:
            yield gesture, 0


def commits(step: Gesture) -> bool:
    """Whether it ends in a key that saves or sends, so that an answer can be expected."""
    match step:
        case Type(text):
            return text.endswith("\n")
        case Press([*_, chord]):
            is_named = any(map(_COMMITTING.fullmatch, keysyms.spellings(chord)))
            return is_named or not keysyms.ENTER.isdisjoint(chord)
    return False


class RemoteInput:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.pointer: Point = (0, 0)
        self._left_is_down = False
        self._last_click: tuple[Point, float] = ((0, 0), -math.inf)
        self._before_focus_key: Frame | None = None

    def check(self, gesture: Gesture) -> None:
        """Raises ActionError unless all of it can be sent."""
        match gesture:
            case Type(text):
                self._link.check_text(re.sub("[\t\n]", "", text))
            case Press(chords):
                self._link.check_keys([keysym for chord in chords for keysym in chord])
            case Click(held=held) | Drag(held=held):
                self._link.check_keys(held)

    async def keep_clicks_apart(self, gesture: Gesture) -> None:
        """Two single clicks on one spot must not arrive as a double click."""
        where, when = self._last_click
        match gesture:
            case Click(at, button=1) | Drag(at) | Button(at, down=True):
                if math.dist(at, where) <= _DOUBLE_CLICK_PIXELS:
                    await asyncio.sleep(when + _DOUBLE_CLICK_S - time.monotonic())

    async def perform(self, gesture: Gesture) -> None:
        match gesture:
            case Move(to):
                await self._travel(to)
            case Click(at, button, times, held):
                await self.let_go()
                await self._move(at)
                async with self._holding(held):
                    for _ in range(times):
                        await self._button(button, down=True)
                        if button == LEFT and times == 1:
                            await asyncio.sleep(_PRESSED_S)
                        await self._button(button, down=False)
            case Drag(start, end, held):
                await self.let_go()
                await self._move(start)
                async with self._holding(held):
                    await self._button(LEFT, down=True)
                    await self._travel(end)
                    await self._button(LEFT, down=False)
            case Button(at, down):
                await self._travel(at)
                await self._button(LEFT, down=down)
            case Type(text):
                await self._type(text)
            case Press(chords, seconds):
                for chord in chords:
                    async with self._holding(chord):
                        await asyncio.sleep(seconds)

    async def let_go(self) -> None:
        if self._left_is_down:
            with suppress(OSError):
                await self._button(LEFT, down=False)

    async def _type(self, text: str) -> None:
        for piece in re.findall("[^\t\n]+|[\t\n]", text):
            if piece in _FOCUS_KEYS:
                await self.perform(Press([[_FOCUS_KEYS[piece]]]))
            else:
                await self._let_focus_move()
                await self._link.type(piece)

    async def _let_focus_move(self) -> None:
        """Swing gives keys that it reads together with a Tab to the field that the Tab left."""
        if before := self._before_focus_key:
            link = self._link
            if link.frame() is before:
                await link.caught_up()
            deadline = time.monotonic() + _FOCUS_SHOWN_S
            while link.frame() is before and time.monotonic() < deadline:
                await asyncio.sleep(_FRAME_S)
            await at_rest(link.frame, link.caught_up)
            self._before_focus_key = None

    @asynccontextmanager
    async def _holding(self, chord: list[int]) -> AsyncIterator[None]:
        if chord:
            await self._let_focus_move()
        if not MOVING_FOCUS.isdisjoint(chord):
            self._before_focus_key = self._link.frame()
        async with AsyncExitStack() as held:
            for keysym in chord:
                held.push_async_callback(partial(self._link.key, keysym, down=False))
                await self._link.key(keysym, down=True)
            yield

    async def _travel(self, end: Point) -> None:
        """With the button down, one jump would only begin a drag: the target must see motion."""
        x, y = self.pointer
        for share in _DRAG_SHARES if self._left_is_down and end != (x, y) else ():
            await self._move((x + round((end[0] - x) * share), y + round((end[1] - y) * share)))
            await asyncio.sleep(_FRAME_S)
        await self._move(end)

    async def _move(self, to: Point) -> None:
        self.pointer = to
        await self._link.move(to)

    async def _button(self, button: int, *, down: bool) -> None:
        if button == LEFT:
            self._left_is_down, self._last_click = down, (self.pointer, time.monotonic())
        await self._link.button(button, down=down)
