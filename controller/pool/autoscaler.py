"""Decides how many pods there should be, and which to start or scale away. It does no I/O.

A row is written before its pod starts, and a pod is stopped only after its row was retired. So a
pod without a row can do no work, a row without a pod can be forgotten, and a busy pod is never
stopped, whenever a controller dies.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.config.settings import PoolSettings
from controller.pool.backend import STOP_GRACE_S, Backend, Observation
from controller.store.schema import PodRow, PodState

# A pod on a lost node never confirms that it has gone, and must not hold its place for ever.
_GIVE_UP_AFTER_S = 3 * STOP_GRACE_S


@dataclass(frozen=True)
class PoolPod:
    name: str
    state: PodState
    created_at: float = 0
    outdated: bool = False
    """Made from an earlier template, or on its way out."""


@dataclass(frozen=True)
class ScalingPlan:
    start: int
    retire: list[str]


def pods_wanted(*, busy: int, startable: int, min_idle: int, max_pods: int) -> int:
    """A running task counts as much as a queued one, so taking work never shrinks the fleet."""
    return min(max_pods, busy + startable + min_idle)


def plan(pods: Sequence[PoolPod], *, wanted: int, keep_spare: int, max_pods: int) -> ScalingPlan:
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
    return ScalingPlan(start=max(0, start), retire=[pod.name for pod in retire])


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


@dataclass(frozen=True)
class PoolSnapshot:
    """Pods and tasks on one snapshot, so that a task being claimed counts exactly once."""

    now: float
    rows: Sequence[PodRow]
    startable: int
    """Tasks that could start now, less the pods of other pools that are waiting for one."""


@dataclass
class ScalingActions:
    wanted: int = 0
    problem: str | None = None
    start: int = 0
    retire: list[str] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)
    protect: list[str] = field(default_factory=list)


class Autoscaler:
    def __init__(self, backend: Backend, settings: PoolSettings) -> None:
        self.backoff = Backoff()
        self._backend = backend
        self._settings = settings
        self._spare_peak = RecentPeak(settings.idle_s)
        self._revision = backend.revision
        self._blamed: set[str] = set()
        self._stopped_at: dict[str, float] = {}

    def note_stopped(self, name: str, now: float) -> None:
        self._stopped_at[name] = now

    def decide(
        self, snapshot: PoolSnapshot, seen: Mapping[str, Observation], draining: bool
    ) -> ScalingActions:
        """`seen` must be older than `snapshot`, or a failure that a pod reported is missed."""
        now, limits, backend = snapshot.now, self._settings, self._backend
        rows = {row.name: row for row in snapshot.rows}
        self._blamed &= rows.keys()
        self._stopped_at = {name: at for name, at in self._stopped_at.items() if name in seen}
        self._note_health(snapshot, seen)

        alive = {
            name: row
            for name, row in rows.items()
            if name in seen
            and not seen[name].ended
            and now - self._stopped_at.get(name, now) < _GIVE_UP_AFTER_S
        }
        pods = [self._describe(row, seen[name], now) for name, row in alive.items()]
        busy = [pod.name for pod in pods if pod.state is PodState.BUSY]
        max_pods = min(limits.max_pods, len(busy)) if draining else limits.max_pods
        bounds = {"min_idle": limits.min_idle, "max_pods": max_pods}
        wanted = pods_wanted(busy=len(busy), startable=snapshot.startable, **bounds)
        keep_spare = self._spare_peak.note(now, max(0, wanted - len(busy)))
        change = plan(pods, wanted=wanted, keep_spare=keep_spare, max_pods=max_pods)
        if wanted == 0 and keep_spare == 0:
            self.backoff.reset()

        cold = [name for name, row in alive.items() if _is_cold(row)]
        start = min(change.start, backend.most_starting - len(cold), backend.most_per_round)
        waiting_for = next(filter(None, (seen[name].problem for name in cold)), None)
        return ScalingActions(
            wanted=wanted,
            problem=waiting_for or self.backoff.problem,
            start=self.backoff.allow(now, max(0, start)),
            retire=change.retire,
            forget=[name for name in rows if name not in alive],
            stop=[
                name
                for name in seen
                if (name not in alive or alive[name].state == PodState.RETIRED)
                and name not in self._stopped_at
            ],
            protect=[name for name in busy if not seen[name].protected],
        )

    def _describe(self, row: PodRow, observation: Observation, now: float) -> PoolPod:
        is_old = row.revision != self._backend.revision
        outdated = is_old or observation.leaving or self._is_overdue(row, now)
        return PoolPod(row.name, PodState(row.state), row.created_at, outdated)

    def _is_overdue(self, row: PodRow, now: float) -> bool:
        return _is_cold(row) and now - row.created_at > self._settings.start_timeout_s

    def _note_health(self, snapshot: PoolSnapshot, seen: Mapping[str, Observation]) -> None:
        # A new template may be the fix, and is not blamed for the old one's pods.
        if self._revision != self._backend.revision:
            self._revision = self._backend.revision
            self.backoff.reset()
        for row in snapshot.rows:
            if row.name in self._blamed or row.revision != self._revision:
                continue
            if failure := self._failure(row, seen.get(row.name, Observation()), snapshot.now):
                self._blamed.add(row.name)
                self.backoff.note_failure(snapshot.now, failure)
            elif row.ready_at is not None:
                self.backoff.note_ready(row.ready_at)

    def _failure(self, row: PodRow, observation: Observation, now: float) -> str | None:
        if row.failure:
            return row.failure
        if not _is_cold(row):
            return None
        if observation.problem and now - row.created_at >= observation.patience_s:
            return observation.problem
        if self._is_overdue(row, now):
            return f"A pod was not ready after {self._settings.start_timeout_s:g} s. See its log."
        return None


def _is_cold(row: PodRow) -> bool:
    """Still on its way to being ready for the first time."""
    return row.state == PodState.STARTING and row.ready_at is None
