"""Capturing the screen: when it has settled, what it shows, and what the model last saw of it."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from agent_pod.desktop_protocol.interface import Size, StaleScreenError
from agent_pod.event_loop import awake_time
from agent_pod.screen import changes, frames
from agent_pod.screen.frames import Frame, Tile
from agent_pod.screen.gestures import Box, Gesture, Scale, targets
from agent_pod.screen.motion import QUIET_S, Motion
from deskfleet.schema.actions import Point

_LOOK_EVERY_S = 0.015
_FRAME_WORK_S = 0.006
"""A program is still busy with a frame for a moment after its first pixels show."""
_IDLE_LOOK_EVERY_S = 0.1
_ENCODE_AFTER_S = 0.02
_ENDLESS_WORK_S = 2.0
_MAX_TYPED = 8
_TICKING_S = 3.5
_TICK_LOOK_EVERY_S = 0.2
_IDLE_S = 0.025
"""Longer than a frame: a browser that has finished computing sleeps until its next one."""


class Capture(ABC):
    def __init__(self, first: Frame, is_busy: Callable[[], bool] = bool) -> None:
        """`is_busy` says whether a program is computing, where that can be known."""
        self.scale = Scale(first.size, first.size)
        self._is_busy = is_busy
        self._motion = Motion()
        self._frame = first
        self._changed_at = 0.0
        self.before_action = self._frame
        self._by_model = False
        self._seen: Frame | None = None
        """The last screenshot, with what the model's own actions have changed since."""
        self._restless_when_seen: set[Tile] = set()
        self._restless_before_action: set[Tile] = set()
        self._always_busy = False
        """A program's work has outlasted a wait, and has not been seen to pause since."""
        self._encoding: tuple[Frame, Size, asyncio.Future[bytes]] | None = None
        self._damaged = asyncio.Event()
        self._typed: list[tuple[Frame, set[Tile]]] = []
        """The screen after a secret was typed, and what that changed."""
        self._watching = asyncio.create_task(self._watch())

    @abstractmethod
    def _newest(self) -> Frame | None:
        """None if nothing has been drawn since this was last asked."""

    def look(self) -> Frame:
        """The screen now. It is the same object for as long as no pixel changes."""
        self._damaged.clear()
        if (frame := self._newest()) and (tiles := frames.changed_tiles(self._frame, frame)):
            self._note_change(frame, tiles)
        return self._frame

    def _note_change(self, frame: Frame, tiles: set[Tile]) -> None:
        self._frame, self._changed_at = frame, time.monotonic()
        self._motion.note(self._changed_at, tiles)

    @contextmanager
    def acting(self, *, by_model: bool) -> Iterator[None]:
        """Changes from here until `end_action` are the action's."""
        self.before_action, self._by_model = self.look(), by_model
        self._always_busy = self._always_busy and self._is_busy()
        self._restless_before_action = self._motion.restless(time.monotonic())
        self._motion.begin_action(time.monotonic())
        try:
            yield
        except BaseException:
            self.end_action(settled=True)
            raise
        self._motion.end_input(time.monotonic())

    async def rest(
        self,
        answered: float | None,
        at_most_s: float,
        *,
        unless: Callable[[], bool],
        has_finished: Callable[[], Awaitable[bool]] | None = None,
    ) -> bool:
        """`has_finished` may know that nothing more will be drawn, which ends the wait sooner."""
        started, deadline = time.monotonic(), awake_time() + at_most_s
        idle_since, last_idle = math.inf, started
        while not unless():
            frame, now = self.look(), time.monotonic()
            rests_at = self._motion.rests_at(answered)
            drawn_at = self._motion.drawn_at(answered) if has_finished else math.inf
            # Still pixels prove nothing while a program computes, or waits its turn for a core.
            is_near = now >= min(rests_at, drawn_at) - _IDLE_S - _LOOK_EVERY_S
            is_idle = is_near and not self.is_working()
            idle_since = min(idle_since, now) if is_idle else math.inf
            last_idle = now if is_idle else last_idle
            done_at = max(rests_at, idle_since + (0 if self._motion.ignores_some else _IDLE_S))
            if now >= done_at and self._still(answered, now):
                return True
            asks_at = max(drawn_at, idle_since + _IDLE_S)
            if has_finished and asks_at <= now < done_at:
                if not await has_finished():
                    has_finished = None
                elif self.look() is frame:
                    return True
            if awake_time() >= deadline:
                self._always_busy = now - last_idle >= _ENDLESS_WORK_S and self._is_busy()
                return False
            if is_idle:
                self.encode_ahead()
            await self._until_next_look(now, min(done_at, asks_at))
        return False

    async def _until_next_look(self, looked_at: float, at_latest: float) -> None:
        """Drawing ends it, so that a rest is counted from the change and not from the next look."""
        after_change = (self._changed_at + each for each in (_FRAME_WORK_S, _ENCODE_AFTER_S))
        looks_at = min(at_latest, looked_at + _LOOK_EVERY_S)
        looks_at = min([looks_at, *(each for each in after_change if each > looked_at)])
        await asyncio.sleep(min(looks_at - time.monotonic(), _FRAME_WORK_S))
        with suppress(TimeoutError):
            async with asyncio.timeout(looks_at - time.monotonic()):
                await self._damaged.wait()

    def has_changed_only(self, box: Box) -> bool:
        """Since the action began."""
        left, top, right, bottom = box
        touched = map(frames.box_of, self._motion.touched)
        return all(x < right and left < r and y < bottom and top < b for x, y, r, b in touched)

    async def until_still(self, since: float, at_most_s: float) -> None:
        """For an action that has ended with no `rest`. What moves by itself is not waited for."""
        last, deadline = self.look(), awake_time() + at_most_s
        since, ignored = max(since, self._changed_at), self._restless_before_action
        while awake_time() < deadline:
            frame, now = self.look(), time.monotonic()
            if frame is not last and frames.changed_tiles(last, frame) - ignored:
                since = now
            if now >= since + QUIET_S and not self.is_working():
                return
            last = frame
            self.encode_ahead()
            await asyncio.sleep(_LOOK_EVERY_S)

    def encode_ahead(self) -> None:
        """Most likely this is the frame to send, so encode it while waiting to be sure."""
        if time.monotonic() - self._changed_at >= _ENCODE_AFTER_S and not self._is_encoding():
            self._png(self._frame)

    def end_action(self, *, settled: bool) -> None:
        self._motion.end_action(settled=settled)
        if not self._by_model or self._seen is None:
            return
        if self._seen is self.before_action:
            self._seen = self._frame
        else:
            unseen = frames.changed_tiles(self._seen, self.before_action)
            unseen -= self._motion.touched
            self._seen = frames.with_tiles(self._frame, self._seen, unseen)

    def differs_from_seen(self, box: Box) -> bool:
        if self._seen is None:
            return False
        return frames.differs_materially(self._seen, self.look(), box, self._always_restless())

    async def has_changed(self, watched: changes.Watched) -> bool:
        """Since it was seen. A change is watched for a while, to tell whether it is a countdown."""
        if (seen := self._seen) is None:
            return False
        last, deadline = self.look(), awake_time() + _TICKING_S
        later: list[list[Box]] = []
        while True:
            now = self.look()
            later.append(changes.patches(last, now, set()))
            if changes.differs_in(seen, now, changes.patches(seen, now, set()), watched.exactly):
                return True
            changed = changes.patches(seen, now, self._always_restless())
            still = [patch for patch in changed if not changes.is_ticking(patch, later)]
            if not changes.differs_in(seen, now, still, watched.around):
                return False
            if awake_time() > deadline:
                return True
            last = now
            await asyncio.sleep(_TICK_LOOK_EVERY_S)

    def refuse_stale(self, gesture: Gesture, as_given: Callable[[Point], Point]) -> None:
        """`as_given` turns a point of the screen back into the model's."""
        for target in targets(gesture):
            if self.differs_from_seen(frames.around(target, self.scale.screen)):
                raise StaleScreenError(
                    f"Not done: the screen at {list(as_given(target))} has changed since your "
                    "last screenshot. Take a new one and look again."
                )

    def note_seen(self) -> Frame:
        """The screen now. Later clicks are checked against it."""
        self._seen = self.look()
        self._restless_when_seen = self._motion.restless(time.monotonic())
        return self._seen

    async def screenshot(self, hidden: Sequence[Box]) -> bytes:
        return await asyncio.shield(self._png(frames.blacked_out(self.note_seen(), hidden)))

    def note_secret_typed(self) -> None:
        """By the last action, into a window that cannot say where it shows it."""
        typed = (frame := self.look()), frames.changed_tiles(self.before_action, frame)
        self._typed = [*self._typed, typed][-_MAX_TYPED:]

    def typed_secrets(self) -> list[Box]:
        """Where those still show. A caret or a border may change while the text stays."""
        return [
            frames.box_of(tile)
            for frame, tiles in self._typed
            if len(tiles & frames.changed_tiles(frame, self.look())) * 2 <= len(tiles)
            for tile in tiles
        ]

    def close(self) -> None:
        self._watching.cancel()

    def _always_restless(self) -> set[Tile]:
        return self._restless_when_seen & self._motion.restless(time.monotonic())

    def _still(self, answered: float | None, now: float) -> bool:
        self.look()
        return self._motion.rests_at(answered) <= now

    def is_working(self) -> bool:
        return not self._always_busy and self._is_busy()

    def _is_encoding(self) -> bool:
        return self._encoding is not None and not self._encoding[2].done()

    def _png(self, frame: Frame) -> asyncio.Future[bytes]:
        size = self.scale.screenshot_size
        if self._encoding is None or self._encoding[:2] != (frame, size):
            work = asyncio.get_running_loop().run_in_executor(None, frames.png, frame, size)
            self._encoding = frame, size, work
        return self._encoding[2]

    async def _watch(self) -> None:
        """Between actions, learn what moves by itself."""
        while await self._damaged.wait():
            await asyncio.sleep(_IDLE_LOOK_EVERY_S)
            self.look()
