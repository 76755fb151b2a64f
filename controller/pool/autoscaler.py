"""Decides how many pods each pool should have, and which to start or scale away. It does no I/O.

A row is written before its pod starts, and a pod is stopped only after its row was retired. So a
pod without a row can do no work, a row without a pod can be forgotten, and a busy pod is never
stopped, whenever a controller dies.
"""

from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from controller.config.pools import PoolLimits, Pools
from controller.pool.backend import STOP_GRACE_S, Backend, Observation
from controller.pool.shares import share_out
from controller.store.schema import PodRow, PodState

# A pod on a lost node never confirms that it has gone, and must not hold its place for ever.
_GIVE_UP_AFTER_S = 3 * STOP_GRACE_S
_SPARE = (PodState.STARTING, PodState.IDLE)


@dataclass(frozen=True)
class PoolPod:
    name: str
    state: PodState
    created_at: float = 0
    outdated: bool = False
    """Made from an earlier template, or on its way out."""
    is_used: bool = False
    """It has served a task, so it serves only that task's project."""

    @property
    def rank(self) -> tuple[int, float]:
        """The lowest is kept: warm pods, of those the unused, and then the nearest to warm."""
        if self.state is PodState.IDLE:
            return int(self.is_used), self.created_at
        return 2 if self.is_used else 3, self.created_at


@dataclass(frozen=True)
class ScalingPlan:
    start: int
    retire: list[str]


def plan(pods: Sequence[PoolPod], *, wanted: int, keep_spare: int, max_pods: int) -> ScalingPlan:
    """`keep_spare` pods without a task may stay even if fewer are wanted now."""
    busy = sum(pod.state is PodState.BUSY for pod in pods)
    spare = [pod for pod in pods if pod.state in _SPARE]
    usable = sorted((pod for pod in spare if not pod.outdated), key=lambda pod: pod.rank)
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

    def is_due(self, now: float) -> bool:
        return self.problem is None or now >= self._next_try_at

    def allowed(self, now: float, count: int) -> int:
        """How many of `count` pods may start."""
        return count if self.problem is None else min(count, int(self.is_due(now)))

    def note_start(self, now: float) -> None:
        if self.problem is not None:
            self._delay_s = min(self._LONGEST_S, self._delay_s * 2)
            self._next_try_at = now + self._delay_s


@dataclass(frozen=True)
class FleetSnapshot:
    """Pods and tasks on one snapshot, so that a task being claimed counts exactly once."""

    now: float
    rows: Sequence[PodRow]
    startable: Mapping[str, int]
    """By pool, best first: tasks that could start now, less other backends' pods that wait."""
    queued: Collection[str] = ()
    """The pools that have any queued task."""
    with_warm_pods: Collection[str] = ()
    """Those with an idle or a busy pod, whoever started it."""


@dataclass
class ScalingActions:
    wanted: dict[str, int] = field(default_factory=dict)
    """This and the next three are by pool."""
    problems: dict[str, str] = field(default_factory=dict)
    holds: dict[str, str] = field(default_factory=dict)
    """Why its queued tasks get no pod."""
    start: dict[str, int] = field(default_factory=dict)
    retire: list[str] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)
    protect: list[str] = field(default_factory=list)


class _PoolState:
    """What is remembered of one pool from round to round."""

    def __init__(self, limits: PoolLimits) -> None:
        self.backoff = Backoff()
        self.spare_peak = RecentPeak(limits.idle_s)
        self.revision: str | None = None


class Autoscaler:
    def __init__(self, backend: Backend, pools: Pools) -> None:
        self._backend = backend
        self._pools = pools
        self._states: dict[str, _PoolState] = {}
        self._blamed: set[str] = set()
        self._stopped_at: dict[str, float] = {}

    def note_stopped(self, name: str, now: float) -> None:
        self._stopped_at[name] = now

    def note_failure(self, pool: str, now: float, problem: str) -> None:
        self._states[pool].backoff.note_failure(now, problem)

    def failing(self, rows: Sequence[PodRow], now: float) -> dict[str, bool]:
        """The pools whose pods fail, each with whether it is trying one, or is due to."""
        found = {}
        for pool, state in self._states.items():
            if state.backoff.problem:
                spare = {row.name for row in rows if row.pool == pool and row.state in _SPARE}
                found[pool] = bool(spare - self._blamed) if spare else state.backoff.is_due(now)
        return found

    def decide(
        self, snapshot: FleetSnapshot, seen: Mapping[str, Observation], draining: bool
    ) -> ScalingActions:
        """`seen` must be older than `snapshot`, or a failure that a pod reported is missed."""
        rows = {row.name: row for row in snapshot.rows}
        names = [*snapshot.startable, *self._pools.defined, *snapshot.queued]
        self._states = {
            pool: self._states.get(pool) or _PoolState(self._pools[pool])
            for pool in (*names, *(row.pool for row in snapshot.rows))
        }
        self._blamed &= rows.keys()
        self._stopped_at = {name: at for name, at in self._stopped_at.items() if name in seen}
        self._note_health(snapshot, seen)

        alive = {
            name: row
            for name, row in rows.items()
            if name in seen
            and not seen[name].ended
            and snapshot.now - self._stopped_at.get(name, snapshot.now) < _GIVE_UP_AFTER_S
        }
        actions = ScalingActions(
            forget=[name for name in rows if name not in alive],
            stop=[
                name
                for name in seen
                if (name not in alive or alive[name].state == PodState.RETIRED)
                and name not in self._stopped_at
            ],
            protect=[
                name
                for name, row in alive.items()
                if row.state == PodState.BUSY and not seen[name].protected
            ],
        )
        self._scale(actions, snapshot, [*alive.values()], seen, draining)
        self._explain(actions, snapshot, [*alive.values()], seen)
        return actions

    def _scale(
        self,
        actions: ScalingActions,
        snapshot: FleetSnapshot,
        alive: Sequence[PodRow],
        seen: Mapping[str, Observation],
        draining: bool,
    ) -> None:
        """The fleet's places go to tasks, then to warm pods, and last to pods kept for a dip."""
        now, pools, backend, states = snapshot.now, self._pools, self._backend, self._states
        busy = Counter(row.pool for row in alive if row.state == PodState.BUSY)
        most = 0 if draining else pools.max_pods

        def grown(held: Counter[str], more: Mapping[str, int]) -> Counter[str]:
            asked = {p: min(n, pools[p].max_pods - held[p]) for p, n in more.items()}
            return held + share_out(most - held.total(), asked, held)

        # A running task counts as much as a queued one, so taking work never shrinks a pool.
        wanted = grown(busy, snapshot.startable)
        wanted = grown(wanted, {pool: pools[pool].min_idle for pool in states})
        peaks = {p: state.spare_peak.note(now, wanted[p] - busy[p]) for p, state in states.items()}
        kept = grown(wanted, {p: busy[p] + peaks[p] - wanted[p] for p in states})

        starts = {}
        for pool, state in states.items():
            pods = [self._describe(row, seen[row.name], now) for row in alive if row.pool == pool]
            spare = kept[pool] - busy[pool]
            change = plan(
                pods, wanted=wanted[pool], keep_spare=spare, max_pods=pools[pool].max_pods
            )
            actions.retire += change.retire
            starts[pool] = state.backoff.allowed(now, change.start)
            is_crowded_out = pool in snapshot.queued and wanted.total() >= most
            is_backing_off = pool in snapshot.queued and not state.backoff.is_due(now)
            if not (wanted[pool] or peaks[pool] or is_crowded_out or is_backing_off):
                state.backoff.reset()
        places = min(
            pools.max_pods - len(alive),
            backend.most_starting - sum(map(_is_cold, alive)),
            backend.most_per_round,
        )
        actions.wanted = dict(wanted)
        actions.start = dict(share_out(places, starts, Counter(row.pool for row in alive)))
        for pool in actions.start:
            states[pool].backoff.note_start(now)

    def _explain(
        self,
        actions: ScalingActions,
        snapshot: FleetSnapshot,
        alive: Sequence[PodRow],
        seen: Mapping[str, Observation],
    ) -> None:
        for pool, state in self._states.items():
            cold = (seen[row.name] for row in alive if row.pool == pool and _is_cold(row))
            waiting_for = next(filter(None, (each.problem for each in cold)), None)
            if problem := waiting_for or state.backoff.problem:
                actions.problems[pool] = problem
            if pool not in snapshot.queued or pool in snapshot.with_warm_pods:
                continue
            if pool not in self._pools:
                actions.holds[pool] = (
                    f"The fleet has no pool {pool}. Define it, give the job another `desktop`, or"
                    " cancel the tasks."
                )
            elif state.backoff.problem:
                actions.holds[pool] = f"Pods cannot start: {problem}"

    def _describe(self, row: PodRow, observation: Observation, now: float) -> PoolPod:
        is_old = row.revision != self._states[row.pool].revision
        outdated = is_old or observation.leaving or self._is_overdue(row, now)
        return PoolPod(row.name, PodState(row.state), row.created_at, outdated, bool(row.attempt))

    def _is_overdue(self, row: PodRow, now: float) -> bool:
        return _is_cold(row) and now - row.created_at > self._pools[row.pool].start_timeout_s

    def _note_health(self, snapshot: FleetSnapshot, seen: Mapping[str, Observation]) -> None:
        for pool, state in self._states.items():
            # A new template may be the fix, and is not blamed for the old one's pods.
            if state.revision != (revision := self._backend.revision(pool)):
                state.revision = revision
                state.backoff.reset()
        for row in snapshot.rows:
            state = self._states[row.pool]
            if row.name in self._blamed or row.revision != state.revision:
                continue
            if failure := self._failure(row, seen.get(row.name, Observation()), snapshot.now):
                self._blamed.add(row.name)
                state.backoff.note_failure(snapshot.now, failure)
            elif row.ready_at is not None:
                state.backoff.note_ready(row.ready_at)

    def _failure(self, row: PodRow, observation: Observation, now: float) -> str | None:
        if row.failure:
            return row.failure
        if not _is_cold(row):
            return None
        if observation.problem and now - row.created_at >= observation.patience_s:
            return observation.problem
        if self._is_overdue(row, now):
            timeout_s = self._pools[row.pool].start_timeout_s
            return f"A pod was not ready after {timeout_s:g} s. See its log."
        return None


def _is_cold(row: PodRow) -> bool:
    """Still on its way to being ready for the first time."""
    return row.state == PodState.STARTING and row.ready_at is None and row.attempt is None
