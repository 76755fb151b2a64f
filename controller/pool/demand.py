"""How many pods there should be, and which to start or retire. Nothing here does I/O."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from controller.pods import PodState


@dataclass(frozen=True)
class Pod:
    name: str
    state: PodState
    created_at: float = 0
    outdated: bool = False
    """Made from an earlier template, or on its way out."""


@dataclass(frozen=True)
class Plan:
    start: int
    retire: list[str]


def pods_wanted(*, busy: int, startable: int, min_idle: int, max_pods: int) -> int:
    """A running task counts as much as a queued one, so taking work never shrinks the fleet."""
    return min(max_pods, busy + startable + min_idle)


def plan(pods: Sequence[Pod], *, wanted: int, keep_spare: int, max_pods: int) -> Plan:
    """`keep_spare` pods without a task may stay even if fewer are wanted now."""
    busy = sum(pod.state is PodState.BUSY for pod in pods)
    spare = [pod for pod in pods if pod.state in (PodState.STARTING, PodState.IDLE)]
    # Warm pods are worth most, and then those that have been starting longest.
    usable = sorted(
        (pod for pod in spare if not pod.outdated),
        key=lambda pod: (pod.state is not PodState.IDLE, pod.created_at),
    )
    keep = max(0, min(max(wanted - busy, keep_spare), max_pods - busy))
    # A retired pod holds its memory until it has gone, so it still takes a place.
    start = min(wanted - busy - len(usable), max_pods - len(pods))
    retire = [pod for pod in spare if pod.outdated] + usable[keep:]
    return Plan(start=max(0, start), retire=[pod.name for pod in retire])


class RecentPeak:
    """The highest value of the last few seconds."""

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._falling: deque[tuple[float, int]] = deque()

    def note(self, now: float, value: int) -> int:
        while self._falling and self._falling[-1][1] <= value:
            self._falling.pop()
        self._falling.append((now, value))
        while self._falling[0][0] < now - self._window_s:
            self._falling.popleft()
        return self._falling[0][1]


class Backoff:
    """After a failure, pods start one at a time and ever more rarely, until one gets ready."""

    _FIRST_S = 1.0
    _LONGEST_S = 60.0

    def __init__(self) -> None:
        self.problem: str | None = None
        self._failed_at = 0.0
        self._delay_s = self._FIRST_S
        self._next_try_at = 0.0

    def note_failure(self, now: float, problem: str) -> None:
        self.problem = problem
        self._failed_at = now
        self._next_try_at = now + self._delay_s

    def note_ready(self, at: float) -> None:
        if at > self._failed_at:
            self.reset()

    def reset(self) -> None:
        self.problem = None
        self._delay_s = self._FIRST_S

    def allow(self, now: float, count: int) -> int:
        """How many of `count` pods may start. The caller starts them."""
        if self.problem is None or count == 0:
            return count
        if now < self._next_try_at:
            return 0
        self._delay_s = min(self._LONGEST_S, self._delay_s * 2)
        self._next_try_at = now + self._delay_s
        return 1
