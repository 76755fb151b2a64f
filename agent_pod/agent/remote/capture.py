"""Waiting for a remote screen. Nothing but its pixels says whether the machine is working."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from agent_pod.agent.remote.link import Link
from agent_pod.desktop_protocol.interface import Size
from agent_pod.event_loop import awake_time
from agent_pod.screen import changes, frames
from agent_pod.screen.capture import Capture
from agent_pod.screen.frames import TILE, Frame, Tile
from agent_pod.screen.gestures import Box, Scale, holds
from agent_pod.screen.motion import FIRST_CHANGE_S
from deskfleet.schema.actions import Point

ANSWER_S = 4.0
"""How long a button, or a key that saves, may take to change the screen."""
_MOTION_CAP_S = 3.0
_BATCHING_S = 0.03
"""A server gathers changes before it sends them."""
_LOOK_EVERY_S = 0.015
_TICK_MEMORY_S = 10.0
_TICKING_S = 1.8
_EDGE = 3 * TILE
"""Of a taskbar or a panel, whose clock changes by itself."""
_LINE = 4 * TILE
_MOST_ECHOES = 16


class Rest(Enum):
    RESTED = auto()
    UNANSWERED = auto()
    RESTLESS = auto()


def is_button(before: Frame, now: Frame, click: Point, touched: set[Tile]) -> bool:
    """It has lit up, or has been drawn pressed and is as it was. A text field does neither."""
    if before.size != now.size:
        return False
    restored = touched - frames.changed_tiles(before, now)
    # A caret is at most two tiles wide.
    flashed = any({(x + 1, y), (x + 2, y)} <= restored for x, y in restored)
    return flashed or frames.is_shaded(before, now, click)


def _touches(box: Box, others: list[Box]) -> bool:
    left, top, right, bottom = box
    return any(left < r and x < right and top < b and y < bottom for x, y, r, b in others)


def _cut_to(frame: Frame, size: Size) -> Frame:
    return Frame(frame.image().crop((0, 0, *size)).tobytes("raw", "BGRX"), size)


def is_feedback(before: Frame, now: Frame, patch: Box, click: Point | None) -> bool:
    """A button takes the focus and lights up at once, which says nothing of its work."""
    if before.size != now.size:
        return False
    is_clicked = click is not None and holds(patch, click)
    is_lit = is_clicked and frames.is_tinted(before, now, patch)
    return is_lit or frames.is_outline(before, now, patch)


class RemoteCapture(Capture):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._received = link.frame()
        self._is_acting = False
        self._unprompted: deque[tuple[float, list[Box]]] = deque()
        self._before_secret: Frame | None = None
        """Until the next input, since the secret may still be being drawn."""
        self._first_echo: list[Box] = []
        super().__init__(self._received)
        link.on_change = self._damaged.set

    @property
    def without_edges(self) -> Box:
        width, height = self.scale.screen
        return 0, _EDGE, width, height - _EDGE

    @contextmanager
    def step(self, *, by_model: bool) -> Iterator[None]:
        """Input and the wait for it, whose changes are not unforeseen."""
        try:
            with self.acting(by_model=by_model):
                self._is_acting = True
                yield
        finally:
            self._is_acting = False

    async def settle(self, round_trip_s: float, *, commits: bool, click: Point | None) -> Rest:
        """Within `step`, once the machine has had the input."""
        self._motion.end_input(time.monotonic())
        began, lag, before = awake_time(), round_trip_s + _BATCHING_S, self.before_action
        is_expected = commits

        def judge(frame: Frame) -> bool:
            nonlocal is_expected
            is_expected |= bool(click and is_button(before, frame, click, self._motion.touched))
            news = self._news(before)
            return any(not (is_expected and is_feedback(before, frame, p, click)) for p in news)

        def patience() -> float:
            return began + lag + (ANSWER_S if is_expected else FIRST_CHANGE_S)

        rest = await self._until_answered(judge, patience, lag)
        return rest or (Rest.UNANSWERED if is_expected else Rest.RESTED)

    async def until_changed(self, seconds: float) -> Rest:
        """Within `step`. From what the model last saw, or has done itself."""
        deadline, before = awake_time() + seconds, self._seen or self.before_action
        rest = await self._until_answered(
            lambda _: bool(self._news(before)), lambda: deadline, _BATCHING_S
        )
        return rest or Rest.RESTED

    async def has_changed(self, watched: changes.Watched) -> bool:
        scale = self.scale
        return await super().has_changed(watched) or self.scale is not scale

    def unforeseen(self) -> list[Box]:
        """What has changed by itself since the model saw the screen, but for clocks."""
        changed = self._news(self._seen) if self._seen else []
        _, top, _, bottom = self.without_edges
        return [patch for patch in changed if patch[3] > top and patch[1] < bottom]

    def begin_input(self, *, is_secret: bool) -> None:
        frame = self.look()
        if echo := self._echo():
            self._typed = [*self._typed, (frame, echo)][-_MOST_ECHOES:]
        self._before_secret, self._first_echo = frame if is_secret else None, []

    def note_secret_typed(self) -> None:
        frame = self.look()
        if before := self._before_secret:
            self._typed.append((frame, frames.changed_tiles(before, frame)))
            self._first_echo = self._news(before)

    def typed_secrets(self) -> list[Box]:
        self.look()
        return [*super().typed_secrets(), *map(frames.box_of, self._echo())]

    def _echo(self) -> set[Tile]:
        """Any change may be the secret. Once some of it has shown, only its line can be."""
        if not (before := self._before_secret):
            return set()
        changed = frames.changed_tiles(before, self._frame)
        if not self._first_echo:
            return changed
        lines = [
            patch
            for patch in changes.patches(before, self._frame, set())
            if patch[3] - patch[1] <= _LINE and _touches(patch, self._first_echo)
        ]
        rows = [(0, top, before.size[0], bottom) for _, top, _, bottom in lines]
        return {tile for tile in changed if _touches(frames.box_of(tile), rows)}

    async def _until_answered(
        self, is_answer: Callable[[Frame], bool], patience: Callable[[], float], lag: float
    ) -> Rest | None:
        """Ends the action. None if no answer came."""
        judged: Frame | None = None
        has_answer, cap = False, 0.0
        while True:
            if (frame := self.look()) is not judged:
                judged, had_answer, has_answer = frame, has_answer, is_answer(frame)
                cap = cap if had_answer else awake_time() + _MOTION_CAP_S
            if has_answer:
                rested = time.monotonic() >= self._motion.rests_at(None) + lag
                if rested or awake_time() >= cap:
                    self.end_action(settled=rested)
                    return Rest.RESTED if rested else Rest.RESTLESS
                self.encode_ahead()
            elif awake_time() >= patience():
                self.end_action(settled=True)
                return None
            await asyncio.sleep(_LOOK_EVERY_S)

    def _news(self, before: Frame) -> list[Box]:
        now = self.look()
        if before.size != now.size:
            return [changes.ANYWHERE]
        changed = changes.patches(before, now, self._always_restless())
        return [patch for patch in changed if not self._is_clock(patch)]

    def _is_clock(self, patch: Box) -> bool:
        """Text that is drawn bit by bit also changes often, but not for long."""
        recent = (each for each in self._unprompted if each[0] > awake_time() - _TICK_MEMORY_S)
        ticks = [at for at, change in recent if changes.has_tick(patch, change)]
        return bool(ticks[2:]) and ticks[-1] - ticks[0] >= _TICKING_S

    def _newest(self) -> Frame | None:
        before, self._received = self._received, self._link.frame()
        if self._received.size != before.size:
            self._start_at(self._received)
        return None if self._received is before else self._received

    def _start_at(self, resized: Frame) -> None:
        """Screenshots keep their size. Nothing that was seen is where it was."""
        self.scale = Scale(resized.size, self.scale.screenshot_size)
        blank = Frame(bytes(len(resized.pixels)), resized.size)
        self._frame = self.before_action = blank
        self._seen = blank if self._seen else None
        # Windows mostly stay where they are, with any secret that they show.
        self._typed = [(_cut_to(frame, resized.size), tiles) for frame, tiles in self._typed]
        if self._before_secret:
            self._before_secret = _cut_to(self._before_secret, resized.size)

    def _note_change(self, frame: Frame, tiles: set[Tile]) -> None:
        before = self._frame
        super()._note_change(frame, tiles)
        if self._is_acting:
            return
        self._unprompted.append((awake_time(), changes.patches(before, frame, set())))
        while self._unprompted[0][0] < awake_time() - _TICK_MEMORY_S:
            self._unprompted.popleft()
