"""The pools' control loop: observe, ask the autoscaler, store its decision, and only then act."""

import asyncio
import importlib
import secrets
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import structlog

from controller.config.pools import Pools
from controller.config.settings import PoolSettings, Settings
from controller.config.task_resources import Rules
from controller.errors import StoreUnavailableError
from controller.holds.pools import hold_only
from controller.pool.autoscaler import Autoscaler, FleetSnapshot, ScalingActions
from controller.pool.backend import Backend, BackendError
from controller.pool.local_backend import LocalBackend
from controller.scheduling import fair_order
from controller.store import queries
from controller.store.database import Database
from controller.store.dry_run import write_if_needed
from controller.store.leader_election import step_down, try_to_lead
from controller.store.queries.pods import SCALING_STATUS, ScalingStatus
from controller.store.schema import PodRow, PodState
from controller.store.transaction import Transaction
from deskfleet.errors import DeskfleetError

log = structlog.get_logger()

_TERM_S = 15.0
_LOOK_EVERY_S = 1.0
_RETRY_S = 2.0
_ABANDONED_AFTER_S = 24 * 3600


class _LeadershipLostError(DeskfleetError):
    """Another controller has taken over scaling the pool."""


async def open_backend(settings: Settings, pools: Pools, url: str, wake: asyncio.Event) -> Backend:
    if (limits := PoolSettings()).pool == "local":
        return LocalBackend(settings, url, wake)
    # Importing the client takes seconds, which neither a fleet on one machine nor the pods that
    # are renewing their leases should wait for.
    await asyncio.to_thread(importlib.import_module, "controller.pool.kubernetes.backend")
    from controller.pool.kubernetes.backend import KubernetesBackend

    return KubernetesBackend(limits, pools, wake)


class Reconciler:
    def __init__(
        self,
        database: Database,
        rules: Rules,
        backend: Backend,
        controller_id: str,
        draining: Callable[[], bool],
    ) -> None:
        self._database = database
        self._rules = rules
        self._controller = controller_id
        self._backend = backend
        self._holder = f"{controller_id}/pool"
        self._draining = draining
        self._autoscaler = Autoscaler(backend, rules.resources.pools)
        self._published: ScalingActions | None = None
        self._written_at = 0.0

    async def run(self, wake: asyncio.Event, stopping: asyncio.Event) -> None:
        """Until `stopping`, and let local pods finish; or until cancelled, and end them at once.

        Kubernetes pods pass to another controller either way.
        """
        async with asyncio.TaskGroup() as group:
            serving = group.create_task(self._serve(wake))
            await stopping.wait()
            await self._backend.drain()
            serving.cancel()

    async def _serve(self, wake: asyncio.Event) -> None:
        try:
            while True:
                try:
                    await self._serve_term(wake)
                except _LeadershipLostError:
                    await self._lift_holds()
                except BackendError as error:
                    await self._step_down(str(error))
                except StoreUnavailableError as error:
                    log.error("the pool is not being scaled", problem=str(error))
                await asyncio.sleep(_RETRY_S)
        finally:
            with suppress(StoreUnavailableError):
                await self._database.write_even_if_cancelled(self._leave)

    async def _serve_term(self, wake: asyncio.Event) -> None:
        known = await write_if_needed(self._database, self._take_over)
        async with self._backend.open(known):
            while True:
                wake.clear()
                began = time.monotonic()
                try:
                    pause_s = await self._round()
                except (BackendError, _LeadershipLostError):
                    raise
                except Exception as error:
                    # Demand that cannot be read is not zero: every pod stays as it is.
                    trace = not isinstance(error, StoreUnavailableError)
                    log.error("the pool is not being scaled", problem=str(error), exc_info=trace)
                    await asyncio.sleep(_RETRY_S)
                    continue
                # However often it is woken, the pool leaves most of the time to other work.
                await asyncio.sleep(min(0.2, 0.02 + time.monotonic() - began))
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_s):
                        await wake.wait()

    async def _round(self) -> float:
        """Say how long the next round can wait."""
        backend = self._backend
        seen = backend.observations()
        snapshot = await self._database.read(self._take_snapshot)
        actions = self._autoscaler.decide(snapshot, seen, self._draining())
        to_start: list[tuple[str, str, str]] = []
        if actions.start or actions.retire or actions.forget or self._is_write_due(actions):
            to_start = await self._database.write(self._record, actions)
            self._note_published(actions)
        await asyncio.gather(
            *(self._stop(name, snapshot.now) for name in actions.stop[: backend.most_per_round]),
            *(self._protect(name) for name in actions.protect[: backend.most_per_round]),
            *(self._start(*pod, snapshot.now) for pod in to_start),
        )
        more = actions.start or actions.retire or len(actions.stop) > backend.most_per_round
        return 0 if more else _LOOK_EVERY_S

    async def _start(self, pool: str, name: str, token: str, now: float) -> None:
        try:
            await self._backend.start(pool, name, token)
        except BackendError as error:
            self._autoscaler.note_failure(pool, now, str(error))

    async def _stop(self, name: str, now: float) -> None:
        try:
            await self._backend.stop(name)
        except BackendError as error:
            log.warning("pod not stopped", pod=name, problem=str(error))
        else:
            self._autoscaler.note_stopped(name, now)

    async def _protect(self, name: str) -> None:
        try:
            await self._backend.protect(name)
        except BackendError as error:
            log.warning("pod not protected from eviction", pod=name, problem=str(error))

    def _is_write_due(self, actions: ScalingActions) -> bool:
        term_is_old = time.monotonic() - self._written_at > _TERM_S / 3
        return term_is_old or self._published != _published_of(actions)

    def _note_published(self, actions: ScalingActions) -> None:
        for pool, problem in actions.problems.items():
            if self._published is None or self._published.problems.get(pool) != problem:
                log.error("pods do not start", pool=pool, problem=problem)
        self._published = _published_of(actions)
        self._written_at = time.monotonic()

    async def _step_down(self, problem: str) -> None:
        """Say why, and let a controller that can reach the backend lead."""

        def write(tx: Transaction) -> None:
            SCALING_STATUS.put(tx, replace(queries.pods.scaling_status(tx), problem=problem))
            step_down(tx, self._holder)

        log.error("the pool is not being scaled", problem=problem)
        await self._lift_holds()
        with suppress(StoreUnavailableError):
            await self._database.write(write)

    async def _lift_holds(self) -> None:
        """Whoever scales the pools next places its own."""
        with suppress(StoreUnavailableError):
            if self._published and self._published.holds:
                await self._database.write(hold_only, self._controller, {})
            self._published = None

    def _require_leadership(self, tx: Transaction) -> None:
        # A draining controller lets its term run out, so that another can keep the fleet warm.
        if self._backend.shared and (
            self._draining()
            or not try_to_lead(tx, f"pool {self._backend.name}", self._holder, _TERM_S)
        ):
            raise _LeadershipLostError

    def _take_over(self, tx: Transaction) -> list[str]:
        self._require_leadership(tx)
        queries.pods.forget_abandoned(tx, self._backend.name, tx.now - _ABANDONED_AFTER_S)
        return self._own_names(tx)

    def _own_names(self, tx: Transaction) -> list[str]:
        return [pod.name for pod in queries.pods.of_backend(tx, self._backend.name)]

    def _take_snapshot(self, tx: Transaction) -> FleetSnapshot:
        rows, queued = queries.pods.of_backend(tx, self._backend.name), queries.lanes.pools(tx)
        pods = queries.pods.count_by_pool(tx)
        warm = [pool for pool in pods if pods[pool][PodState.IDLE] or pods[pool][PodState.BUSY]]
        return FleetSnapshot(tx.now, rows, self._startable(tx, rows, queued), queued, warm)

    def _startable(self, tx: Transaction, rows: list[PodRow], queued: list[str]) -> Counter[str]:
        """A pool whose pods fail gets one place to try in, and then only what the others leave."""
        rules, pools = self._rules, self._rules.resources.pools
        busy = Counter(row.pool for row in rows if row.state == PodState.BUSY)
        if (places := pools.max_pods - busy.total()) <= 0 or not queued:
            return Counter()
        since = tx.now - rules.lease_s
        elsewhere = queries.pods.count_spare_outside(tx, self._backend.name, since)

        def among(room: Mapping[str, int], most: int) -> Counter[str]:
            outside = Counter({pool: elsewhere[pool] for pool in room})
            chosen = fair_order.choose(tx, rules, most + outside.total(), outside + Counter(room))
            return Counter(chosen.values()) - outside

        room = {pool: max(0, pools[pool].max_pods - busy[pool]) for pool in queued}
        failing = {
            p: tries for p, tries in self._autoscaler.failing(rows, tx.now).items() if p in room
        }
        found = among(room | {p: min(room[p], int(tries)) for p, tries in failing.items()}, places)
        if failing and (left := places - found.total()) > 0:
            found |= among({p: room[p] for p in failing}, left + sum(found[p] for p in failing))
        return found

    def _record(self, tx: Transaction, actions: ScalingActions) -> list[tuple[str, str, str]]:
        """Gives the pool, the name and the token of each pod to start."""
        backend = self._backend
        self._require_leadership(tx)
        queries.pods.forget(tx, actions.forget)
        if actions.retire:
            queries.pods.retire_unless_busy(tx, actions.retire)
        SCALING_STATUS.put(tx, ScalingStatus(actions.wanted, actions.problems))
        hold_only(tx, self._controller, actions.holds)
        if backend.shared:
            # Its pods outlive the template that they were made from, and claim through any of us.
            pools = self._rules.resources.pools.defined
            queries.pods.put_revisions(tx, backend.name, {p: backend.revision(p) for p in pools})
        to_start = []
        for pool, count in actions.start.items():
            names = [f"{backend.name_prefix(pool)}-{secrets.token_hex(5)}" for _ in range(count)]
            origin = {"backend": backend.name, "pool": pool, "revision": backend.revision(pool)}
            tokens = queries.pods.register(tx, names, backend.token_suffix, **origin)
            to_start += [(pool, name, token) for name, token in tokens.items()]
        return to_start

    def _leave(self, tx: Transaction) -> None:
        if self._backend.shared:
            step_down(tx, self._holder)
        else:
            queries.pods.forget(tx, self._own_names(tx))
            SCALING_STATUS.put(tx, ScalingStatus())


def _published_of(actions: ScalingActions) -> ScalingActions:
    return ScalingActions(actions.wanted, actions.problems, actions.holds)
