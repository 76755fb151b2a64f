"""The pool's loop: look, decide, write the decision down, and only then act on it."""

import asyncio
import importlib
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from controller.duties import give_up_duties, take_duty
from controller.pods import retire_unless_busy
from controller.pool import register
from controller.pool.local import LocalSite
from controller.pool.scaler import Round, Scaler
from controller.pool.settings import PoolSettings
from controller.pool.site import Site, SiteError
from controller.settings import Settings
from controller.store.database import Database, StoreUnavailableError
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

log = structlog.get_logger()

_TERM_S = 15.0
_LOOK_EVERY_S = 1.0
_RETRY_S = 2.0


async def keep_pool(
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
    site: Site
    if limits.pool == "kubernetes":
        # Importing the client takes seconds, which neither a fleet on one machine nor the pods
        # that are renewing their leases should wait for.
        await asyncio.to_thread(importlib.import_module, "controller.pool.kubernetes")
        from controller.pool.kubernetes import KubernetesSite

        site = KubernetesSite(limits, wake)
    else:
        site = LocalSite(settings, url, wake)
    keeper = Keeper(database, models, settings, limits, site, controller_id, wake, draining)
    async with asyncio.TaskGroup() as group:
        keeping = group.create_task(keeper.run())
        await stopping.wait()
        await site.drain()
        keeping.cancel()


class _DutyLostError(Exception):
    """Another controller scales the pool now."""


class Keeper:
    def __init__(
        self,
        database: Database,
        models: Mapping[str, ModelSpec],
        settings: Settings,
        limits: PoolSettings,
        site: Site,
        controller_id: str,
        wake: asyncio.Event,
        draining: Callable[[], bool],
    ) -> None:
        self._database = database
        self._models = models
        self._settings = settings
        self._limits = limits
        self._site = site
        self._holder = f"{controller_id}/pool"
        self._wake = wake
        self._draining = draining
        self._scaler = Scaler(site, limits)
        self._published: tuple[int, str | None] | None = None
        self._written_at = 0.0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._serve_term()
                except _DutyLostError:
                    self._published = None
                except SiteError as error:
                    await self._step_down(str(error))
                except StoreUnavailableError as error:
                    log.error("the pool is not being scaled", problem=str(error))
                await asyncio.sleep(_RETRY_S)
        finally:
            with suppress(StoreUnavailableError):
                await self._database.write(self._leave)

    async def _serve_term(self) -> None:
        known = await self._database.write(self._take_over)
        async with self._site.open(known):
            while True:
                self._wake.clear()
                began = time.monotonic()
                try:
                    pause_s = await self._round()
                except (SiteError, _DutyLostError):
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
        site, settings = self._site, self._settings
        seen = site.sightings()
        census = await self._database.read(
            register.take_census,
            site.pool,
            self._models,
            self._limits.max_pods,
            settings.only_batch,
            settings.lease_s,
        )
        todo = self._scaler.decide(census, seen, self._draining())
        tokens: dict[str, str] = {}
        if todo.start or todo.retire or todo.forget or self._is_write_due(todo):
            tokens = await self._database.write(self._record, todo)
            self._note_published(todo.wanted, todo.problem)
        await asyncio.gather(
            *(self._stop(name, census.now) for name in todo.stop[: site.most_per_round]),
            *(self._protect(name) for name in todo.protect[: site.most_per_round]),
            *(self._start(name, token, census.now) for name, token in tokens.items()),
        )
        more = todo.start or todo.retire or len(todo.stop) > site.most_per_round
        return 0 if more else _LOOK_EVERY_S

    async def _start(self, name: str, token: str, now: float) -> None:
        try:
            await self._site.start(name, token)
        except SiteError as error:
            self._scaler.backoff.note_failure(now, str(error))

    async def _stop(self, name: str, now: float) -> None:
        try:
            await self._site.stop(name)
        except SiteError as error:
            log.warning("pod not stopped", pod=name, problem=str(error))
        else:
            self._scaler.note_stopped(name, now)

    async def _protect(self, name: str) -> None:
        try:
            await self._site.protect(name)
        except SiteError as error:
            log.warning("pod not protected from eviction", pod=name, problem=str(error))

    def _is_write_due(self, todo: Round) -> bool:
        term_is_old = time.monotonic() - self._written_at > _TERM_S / 3
        return term_is_old or self._published != (todo.wanted, todo.problem)

    def _note_published(self, wanted: int, problem: str | None) -> None:
        if problem and (self._published is None or self._published[1] != problem):
            log.error("pods do not start", problem=problem)
        self._published = (wanted, problem)
        self._written_at = time.monotonic()

    async def _step_down(self, problem: str) -> None:
        """Say why, and let a controller that can reach the site have the duty."""

        def write(tx: Transaction) -> None:
            _publish(tx, (tx.fact("pool") or {}).get("wanted", 0), problem)
            give_up_duties(tx, self._holder)

        log.error("the pool is not being scaled", problem=problem)
        self._published = None
        with suppress(StoreUnavailableError):
            await self._database.write(write)

    def _hold_duty(self, tx: Transaction) -> None:
        # A draining controller lets its term run out, so that another can keep the fleet warm.
        if self._site.shared and (
            self._draining() or not take_duty(tx, f"pool {self._site.pool}", self._holder, _TERM_S)
        ):
            raise _DutyLostError

    def _take_over(self, tx: Transaction) -> list[str]:
        self._hold_duty(tx)
        register.forget_abandoned(tx, self._site.pool)
        return register.own_names(tx, self._site.pool)

    def _record(self, tx: Transaction, todo: Round) -> dict[str, str]:
        site = self._site
        self._hold_duty(tx)
        register.forget(tx, todo.forget)
        if todo.retire:
            retire_unless_busy(tx, todo.retire)
        _publish(tx, todo.wanted, todo.problem)
        names = [site.new_name() for _ in range(todo.start)]
        return register.enrol_with_suffix(tx, names, site.pool, site.revision, site.token_suffix)

    def _leave(self, tx: Transaction) -> None:
        if self._site.shared:
            give_up_duties(tx, self._holder)
        else:
            register.forget_pool(tx, self._site.pool)
            _publish(tx, 0, None)


def _publish(tx: Transaction, wanted: int, problem: str | None) -> None:
    tx.set_fact("pool", {"wanted": wanted, "problem": problem})
