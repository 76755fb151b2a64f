"""The short timers that input sets in a page, such as a search box's wait for typing to pause.

They are read from the browser's own trace, which a page can neither see nor change. A trace can be
read only by ending it, which is slow. So one that holds no timer is left running for the next
action, and one that does is ended, and begun again while a timer is pending.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.processes import until_idle

_LONGEST_S = 1.0
_LONGEST_SLOW_S = 5.0
"""Only the end of a task waits for these, since an autosave may be among them."""
_AFTER_INPUT_S = 0.1
"""Frameworks put off their reaction to an event by a task or a frame."""
_MAX_LINKS = 3
_HANDLED_S = 0.02
_BUSY_S = 0.5
_START_S = 1.0
_UNUSED_S = 0.3
"""How long a trace runs on with no action."""
_OLDEST_S = 3.0
"""A trace of more input than this would take long to read."""
_INPUTS = ("key", "input", "change", "paste", "click", "dblclick", "mouse", "wheel", "drop")
_READ = ("EventDispatch", "TimerInstall", "TimerRemove", "TimerFire", "CommitLoad")
_RESUMED = "Resumed"
"""An event of our own, after keys that were not traced."""
_TRACE = {
    "includedCategories": ["devtools.timeline"],
    "excludedCategories": ["*"],
    "recordMode": "recordContinuously",
    "traceBufferSizeInKb": 1024,
}


@dataclass(frozen=True)
class _Timer:
    due: float
    delay_s: float
    links: int
    """How many timers, each set by the one before, lead from the input to it."""


class InputTimers:
    """Follows the events of a trace, whose clock is `time.monotonic`."""

    def __init__(self) -> None:
        self._pending: dict[tuple[str, int], _Timer] = {}
        self._input_at = -math.inf
        self._firing: dict[int, tuple[float, _Timer | None]] = {}
        """By process: when the latest timer to fire was done, and which of ours it was."""

    def read(self, events: Iterable[Json]) -> None:
        for event in sorted(events, key=lambda event: event["ts"]):
            data, at = event["args"].get("data", {}), event["ts"] / 1e6
            ended = at + event.get("dur", 0) / 1e6
            key = data.get("frame", ""), data.get("timerId", 0)
            match event["name"]:
                case "EventDispatch" if data["type"].startswith(_INPUTS):
                    self._input_at = max(self._input_at, ended)
                case "TimerInstall" if data["singleShot"]:
                    self._install(key, at, data["timeout"] / 1000, event["pid"])
                case "TimerRemove":
                    self._pending.pop(key, None)
                case "TimerFire":
                    self._firing[event["pid"]] = ended, self._pending.pop(key, None)
                case name if name == _RESUMED:
                    # Those keys will have done to each timer what the first ones did.
                    self._pending = {k: replace(v, due=at) for k, v in self._pending.items()}
                case "CommitLoad":
                    self._pending = {k: v for k, v in self._pending.items() if k[0] != key[0]}

    def next_look(self, now: float) -> float | None:
        """When the last pending timer is due. None if there is none."""
        # One that fired between two traces may have set itself again, as lodash's debounce does.
        moments = [
            timer.due if timer.due > now else timer.due + timer.delay_s
            for timer in self._pending.values()
            if timer.delay_s <= _LONGEST_S
        ]
        return max((moment for moment in moments if moment > now), default=None)

    def slow_s(self) -> float:
        """The longest delay among the pending timers that no action waits for."""
        delays = (timer.delay_s for timer in self._pending.values())
        return max((delay for delay in delays if delay > _LONGEST_S), default=0)

    def slow_frames(self) -> dict[str, float]:
        """When each frame last set one of those."""
        slow = ((key[0], each) for key, each in self._pending.items() if each.delay_s > _LONGEST_S)
        return {frame: timer.due - timer.delay_s for frame, timer in slow}

    def _install(self, key: tuple[str, int], at: float, delay_s: float, process: int) -> None:
        fired_until, parent = self._firing.get(process, (-math.inf, None))
        if at > fired_until:
            links = 1 if at <= self._input_at + _AFTER_INPUT_S else math.inf
        elif parent and parent.delay_s != delay_s:
            links = parent.links + 1
        else:
            return  # A clock or a poller, which sets itself again and again.
        if links <= _MAX_LINKS and delay_s <= _LONGEST_SLOW_S:
            self._pending[key] = _Timer(at + delay_s, delay_s, int(links))


class TimerTrace:
    def __init__(self, devtools: DevTools, may_hold_timer: Callable[[], Awaitable[bool]]) -> None:
        """`may_hold_timer` is quicker than reading the trace."""
        self._may_hold_timer = may_hold_timer
        self._slow_until = -math.inf
        self._slow_s = 0.0
        self._slow_frames: dict[str, float] = {}
        self._navigated: dict[str, float] = {}
        self._devtools = devtools
        self._events: list[Json] = []
        self._is_recording = False
        self._has_input = False
        self._ended = asyncio.Event()
        self._ended.set()
        self._ending: asyncio.Task[None] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._usable_until = -math.inf
        self._stopping: asyncio.Task[None] | None = None
        devtools.listeners.append(self._on_event)

    @property
    def slow_until(self) -> float:
        """When the slow timers that any input has set will have fired, or gone with their page."""
        frames = self._slow_frames.items()
        is_pending = any(self._navigated.get(frame, -math.inf) < at for frame, at in frames)
        return self._slow_until if is_pending else -math.inf

    def start_ahead(self) -> None:
        """Input may be about to come, and need then not wait for its trace to start."""
        self._ensure_started()
        self.stop_soon()

    def renew(self, for_s: float) -> None:
        """Between actions. The next gets an empty trace, if it comes within that time."""
        self._usable_until = -math.inf
        self._ensure_started()
        self.stop_soon(for_s)

    async def start(self) -> None:
        await asyncio.shield(self._ensure_started())
        self._has_input = True
        self._usable_until = min(self._usable_until, time.monotonic() + _OLDEST_S)

    def _ensure_started(self) -> asyncio.Task[None]:
        self._keep_running()
        is_usable = time.monotonic() < self._usable_until
        if self._starting is None or (self._starting.done() and not is_usable):
            self._starting = asyncio.create_task(self._record(afresh=True))
        return self._starting

    async def _record(self, *, afresh: bool) -> None:
        """If the browser cannot, this action's timers go unseen."""
        with contextlib.suppress(DevToolsError, TimeoutError):
            async with asyncio.timeout(_START_S):
                self.stop()
                await self._ended.wait()
                self._events, self._is_recording = [] if afresh else self._events, True
                await self._devtools.call("Tracing.start", traceConfig=_TRACE)
                if self._is_recording:
                    self._usable_until = math.inf if afresh else time.monotonic() + _OLDEST_S

    async def resume(self) -> None:
        """After `stop` in the middle of a long text, whose trace would take long to read."""
        if not self._is_recording:
            self._events.append({"name": _RESUMED, "ts": time.monotonic() * 1e6, "args": {}})
            await self._record(afresh=False)

    def stop_soon(self, after_s: float = _UNUSED_S) -> None:
        """Unless another action comes first."""
        self._has_input = False
        self._keep_running()
        self._stopping = asyncio.create_task(self._stop_after(after_s))

    async def _stop_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self._starting:
            await asyncio.shield(self._starting)
        self.stop()

    def _keep_running(self) -> None:
        if self._stopping:
            self._stopping.cancel()

    def stop(self) -> None:
        if self._is_recording:
            self._is_recording, self._usable_until = False, -math.inf
            self._ended.clear()
            self._ending = asyncio.create_task(self._end())

    async def until_fired(self) -> None:
        """Until every timer that the input set has fired. The caller limits the time."""
        timers = InputTimers()
        began = look_at = time.monotonic()
        while self._is_recording and self._has_input:
            await asyncio.sleep(look_at + _HANDLED_S - time.monotonic())
            await until_idle(_BUSY_S)
            if look_at > began or await self._may_hold_timer():
                self.stop()
            read_at = time.monotonic()
            if not self._is_recording:
                await self._ended.wait()
                timers.read(self._events)
            # More input puts off one that is pending, and may do so without setting it again.
            self._slow_s = max(timers.slow_s(), self._slow_s if began < self.slow_until else 0)
            self._slow_until = read_at + self._slow_s
            self._slow_frames |= timers.slow_frames()
            if not (due := timers.next_look(read_at)):
                return
            look_at = due
            await self.start()

    async def _end(self) -> None:
        try:
            await self._devtools.call("Tracing.end")
        except DevToolsError:
            self._ended.set()

    def _on_event(self, method: str, params: Json, _: str | None) -> None:
        if method == "Tracing.dataCollected":
            self._events += (event for event in params["value"] if event["name"] in _READ)
        elif method == "Page.frameNavigated":
            self._navigated[params["frame"]["id"]] = time.monotonic()
        elif method == "Tracing.tracingComplete":
            self._ended.set()
