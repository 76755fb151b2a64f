"""Compares the database's pods with the site's, and decides what one round does about it.

A row is written before its pod starts, and a pod is stopped only after its row was retired. So a
pod without a row can do no work, a row without a pod can be forgotten, and a busy pod is never
stopped, whenever a controller dies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row

from controller.pods import PodState
from controller.pool.demand import Backoff, Pod, RecentPeak, plan, pods_wanted
from controller.pool.register import Census
from controller.pool.settings import PoolSettings
from controller.pool.site import STOP_GRACE_S, Sighting, Site

# A pod on a lost node never confirms that it has gone, and must not hold its place for ever.
_GIVE_UP_AFTER_S = 3 * STOP_GRACE_S


@dataclass
class Round:
    wanted: int = 0
    problem: str | None = None
    start: int = 0
    retire: list[str] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)
    protect: list[str] = field(default_factory=list)


class Scaler:
    def __init__(self, site: Site, settings: PoolSettings) -> None:
        self.backoff = Backoff()
        self._site = site
        self._settings = settings
        self._spare_peak = RecentPeak(settings.idle_s)
        self._revision = site.revision
        self._blamed: set[str] = set()
        self._stopped_at: dict[str, float] = {}

    def note_stopped(self, name: str, now: float) -> None:
        self._stopped_at[name] = now

    def decide(self, census: Census, seen: Mapping[str, Sighting], draining: bool) -> Round:
        """`seen` must be older than `census`, or a pod's last words could be missed."""
        now, limits = census.now, self._settings
        rows = {row.name: row for row in census.rows}
        self._blamed &= rows.keys()
        self._stopped_at = {name: at for name, at in self._stopped_at.items() if name in seen}
        self._note_health(census, seen)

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
        wanted = pods_wanted(
            busy=len(busy), startable=census.startable, min_idle=limits.min_idle, max_pods=max_pods
        )
        keep_spare = self._spare_peak.note(now, max(0, wanted - len(busy)))
        change = plan(pods, wanted=wanted, keep_spare=keep_spare, max_pods=max_pods)
        if wanted == 0 and keep_spare == 0:
            self.backoff.reset()

        cold = [name for name, row in alive.items() if _is_cold(row)]
        start = min(change.start, self._site.most_starting - len(cold), self._site.most_per_round)
        waiting_for = next(filter(None, (seen[name].problem for name in cold)), None)
        return Round(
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

    def _describe(self, row: Row[Any], sighting: Sighting, now: float) -> Pod:
        outdated = (
            row.revision != self._site.revision or sighting.leaving or self._is_overdue(row, now)
        )
        return Pod(row.name, PodState(row.state), row.created_at, outdated)

    def _is_overdue(self, row: Row[Any], now: float) -> bool:
        return _is_cold(row) and now - row.created_at > self._settings.start_timeout_s

    def _note_health(self, census: Census, seen: Mapping[str, Sighting]) -> None:
        # A new template may be the cure, and is not held to account for the old one's pods.
        if self._revision != self._site.revision:
            self._revision = self._site.revision
            self.backoff.reset()
        for row in census.rows:
            if row.name in self._blamed or row.revision != self._revision:
                continue
            if failure := self._failure(row, seen.get(row.name, Sighting()), census.now):
                self._blamed.add(row.name)
                self.backoff.note_failure(census.now, failure)
            elif row.ready_at is not None:
                self.backoff.note_ready(row.ready_at)

    def _failure(self, row: Row[Any], sighting: Sighting, now: float) -> str | None:
        if row.failure:
            return str(row.failure)
        if not _is_cold(row):
            return None
        if sighting.problem and now - row.created_at >= sighting.patience_s:
            return sighting.problem
        if self._is_overdue(row, now):
            return f"A pod was not ready after {self._settings.start_timeout_s:g} s. See its log."
        return None


def _is_cold(row: Row[Any]) -> bool:
    """Still on its way to being ready for the first time."""
    return bool(row.state == PodState.STARTING and row.ready_at is None)
