"""The pool's loop: look, decide, write the decision down, and only then act on it."""

import asyncio
import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import structlog
from sqlalchemy import bindparam, delete, func, select, update

from controller.config.settings import PoolSettings, Settings
from controller.pool.autoscaler import Autoscaler, PoolSnapshot, ScalingActions
from controller.pool.backend import Backend, BackendError
from controller.pool.local_backend import LocalBackend
from controller.scheduling import admission
from controller.store.database import Database, StoreUnavailableError
from controller.store.leader_election import step_down, try_to_lead
from controller.store.queries.pods import PodState, enrol, retire_unless_busy, token_digest
from controller.store.schema import pods
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

log = structlog.get_logger()

_TERM_S = 15.0
_LOOK_EVERY_S = 1.0
_RETRY_S = 2.0


async def run_pool(
    database: Database,
    models: Mapping[str, ModelSpec],
    settings: Settings,
    controller_id: str,
    url: str,
    wake: asyncio.Event,
    draining: Callable[[], bool],
    stopping: asyncio.Event,
) -> None:
    """Run until `stopping`, and let local pods finish; or until cancelled, and end them at once.

    Kubernetes pods pass to another controller either way.
    """
    limits = PoolSettings()
    backend: Backend
    if limits.pool == "kubernetes":
        # Importing the client takes seconds, which neither a fleet on one machine nor the pods
        # that are renewing their leases should wait for.
        await asyncio.to_thread(importlib.import_module, "controller.pool.kubernetes.backend")
        from controller.pool.kubernetes.backend import KubernetesBackend

        backend = KubernetesBackend(limits, wake)
    else:
        backend = LocalBackend(settings, url, wake)
    reconciler = Reconciler(
        database, models, settings, limits, backend, controller_id, wake, draining
    )
    async with asyncio.TaskGroup() as group:
        reconciling = group.create_task(reconciler.run())
        await stopping.wait()
        await backend.drain()
        reconciling.cancel()


class _LeadershipLostError(Exception):
    """Another controller scales the pool now."""


class Reconciler:
    def __init__(
        self,
        database: Database,
        models: Mapping[str, ModelSpec],
        settings: Settings,
        limits: PoolSettings,
        backend: Backend,
        controller_id: str,
        wake: asyncio.Event,
        draining: Callable[[], bool],
    ) -> None:
        self._database = database
        self._models = models
        self._settings = settings
        self._limits = limits
        self._backend = backend
        self._holder = f"{controller_id}/pool"
        self._wake = wake
        self._draining = draining
        self._autoscaler = Autoscaler(backend, limits)
        self._published: tuple[int, str | None] | None = None
        self._written_at = 0.0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._serve_term()
                except _LeadershipLostError:
                    self._published = None
                except BackendError as error:
                    await self._step_down(str(error))
                except StoreUnavailableError as error:
                    log.error("the pool is not being scaled", problem=str(error))
                await asyncio.sleep(_RETRY_S)
        finally:
            with suppress(StoreUnavailableError):
                await self._database.write(self._leave)

    async def _serve_term(self) -> None:
        known = await self._database.write(self._take_over)
        async with self._backend.open(known):
            while True:
                self._wake.clear()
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
                        await self._wake.wait()

    async def _round(self) -> float:
        """Say how long the next round can wait."""
        backend, settings = self._backend, self._settings
        seen = backend.observations()
        snapshot = await self._database.read(
            _take_snapshot,
            backend.pool,
            self._models,
            self._limits.max_pods,
            settings.only_batch,
            settings.lease_s,
        )
        actions = self._autoscaler.decide(snapshot, seen, self._draining())
        tokens: dict[str, str] = {}
        if actions.start or actions.retire or actions.forget or self._is_write_due(actions):
            tokens = await self._database.write(self._record, actions)
            self._note_published(actions.wanted, actions.problem)
        await asyncio.gather(
            *(self._stop(name, snapshot.now) for name in actions.stop[: backend.most_per_round]),
            *(self._protect(name) for name in actions.protect[: backend.most_per_round]),
            *(self._start(name, token, snapshot.now) for name, token in tokens.items()),
        )
        more = actions.start or actions.retire or len(actions.stop) > backend.most_per_round
        return 0 if more else _LOOK_EVERY_S

    async def _start(self, name: str, token: str, now: float) -> None:
        try:
            await self._backend.start(name, token)
        except BackendError as error:
            self._autoscaler.backoff.note_failure(now, str(error))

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
        return term_is_old or self._published != (actions.wanted, actions.problem)

    def _note_published(self, wanted: int, problem: str | None) -> None:
        if problem and (self._published is None or self._published[1] != problem):
            log.error("pods do not start", problem=problem)
        self._published = (wanted, problem)
        self._written_at = time.monotonic()

    async def _step_down(self, problem: str) -> None:
        """Say why, and let a controller that can reach the site have the duty."""

        def write(tx: Transaction) -> None:
            _publish(tx, (tx.fact("pool") or {}).get("wanted", 0), problem)
            step_down(tx, self._holder)

        log.error("the pool is not being scaled", problem=problem)
        self._published = None
        with suppress(StoreUnavailableError):
            await self._database.write(write)

    def _require_leadership(self, tx: Transaction) -> None:
        # A draining controller lets its term run out, so that another can keep the fleet warm.
        if self._backend.shared and (
            self._draining()
            or not try_to_lead(tx, f"pool {self._backend.pool}", self._holder, _TERM_S)
        ):
            raise _LeadershipLostError

    def _take_over(self, tx: Transaction) -> list[str]:
        self._require_leadership(tx)
        forget_abandoned(tx, self._backend.pool)
        return own_names(tx, self._backend.pool)

    def _record(self, tx: Transaction, actions: ScalingActions) -> dict[str, str]:
        backend = self._backend
        self._require_leadership(tx)
        forget(tx, actions.forget)
        if actions.retire:
            retire_unless_busy(tx, actions.retire)
        _publish(tx, actions.wanted, actions.problem)
        names = [backend.new_name() for _ in range(actions.start)]
        return enrol_with_suffix(tx, names, backend.pool, backend.revision, backend.token_suffix)

    def _leave(self, tx: Transaction) -> None:
        if self._backend.shared:
            step_down(tx, self._holder)
        else:
            forget_pool(tx, self._backend.pool)
            _publish(tx, 0, None)


def _publish(tx: Transaction, wanted: int, problem: str | None) -> None:
    tx.set_fact("pool", {"wanted": wanted, "problem": problem})


_ABANDONED_AFTER_S = 24 * 3600

_OWN = select(pods).where(pods.c.pool == bindparam("pool"))
_SPARE_ELSEWHERE = select(func.count()).where(
    pods.c.pool.is_distinct_from(bindparam("pool")),
    pods.c.state.in_([PodState.STARTING.value, PodState.IDLE.value]),
    pods.c.seen_at > bindparam("since"),
)


def own_names(tx: Transaction, pool: str) -> list[str]:
    return [row.name for row in tx.all(_OWN, {"pool": pool})]


def _take_snapshot(
    tx: Transaction,
    pool: str,
    models: Mapping[str, ModelSpec],
    max_pods: int,
    only_batch: str | None,
    lease_s: float,
) -> PoolSnapshot:
    rows = tx.all(_OWN, {"pool": pool})
    room = max_pods - sum(row.state == PodState.BUSY for row in rows)
    if room <= 0:
        return PoolSnapshot(tx.now, rows, 0)
    elsewhere = tx.run(_SPARE_ELSEWHERE, {"pool": pool, "since": tx.now - lease_s}).scalar_one()
    startable = len(admission.startable(tx, models, room + elsewhere, only_batch))
    return PoolSnapshot(tx.now, rows, max(0, startable - elsewhere))


def enrol_with_suffix(
    tx: Transaction, names: Sequence[str], pool: str, revision: str, suffix: str
) -> dict[str, str]:
    """Register pods whose whole token is the part given back, and then `suffix`."""
    tokens = enrol(tx, names, pool, revision)
    if suffix:
        tx.run_many(
            update(pods).where(pods.c.name == bindparam("pod")),
            [{"pod": n, "token_digest": token_digest(t + suffix)} for n, t in tokens.items()],
        )
    return tokens


def forget(tx: Transaction, names: Sequence[str]) -> None:
    """A busy pod whose row goes has lost its attempt."""
    tx.run_many(delete(pods).where(pods.c.name == bindparam("pod")), [{"pod": n} for n in names])


def forget_pool(tx: Transaction, pool: str) -> None:
    tx.run(delete(pods).where(pods.c.pool == pool))


def forget_abandoned(tx: Transaction, pool: str) -> None:
    """Clear up after pools whose controller was killed and never came back."""
    tx.run(
        delete(pods).where(
            pods.c.pool != pool,
            pods.c.state != PodState.BUSY.value,
            pods.c.seen_at < tx.now - _ABANDONED_AFTER_S,
        )
    )
