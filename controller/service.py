"""One running controller: its parts, and the background jobs that it repeats."""

import asyncio
import hashlib
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from controller.accounts import lockout, sessions
from controller.config.settings import Settings
from controller.config.task_resources import Rules, TaskResources
from controller.dispatch.offers import InProcessQueue, Queue, offer_tasks
from controller.errors import (
    FileStoreError,
    MissingResourceError,
    QueueUnavailableError,
    StoreUnavailableError,
)
from controller.holds import file_store, upkeep
from controller.lifecycle import claims, expiry, job_edits, lease_expiry, retention
from controller.lifecycle.bulk_changes import BulkChanges
from controller.lifecycle.live_view import LiveView
from controller.lifecycle.stored_files import StoredFiles
from controller.permits.service import PermitService
from controller.pool.reconciler import Reconciler, open_backend
from controller.store import queries
from controller.store.database import Database
from controller.store.dry_run import write_if_needed
from controller.store.file_store import FileStore
from controller.store.group_commit import GroupCommit
from controller.store.leader_election import step_down, try_to_lead
from controller.store.notifications import DELIVERIES, DEMAND, rest_after
from controller.store.queries.fleet_state import StateEntry
from controller.store.schema import DEFAULT_PROJECT, ProjectRow
from controller.store.transaction import Transaction
from controller.webhooks.delivery import WebhookSender
from deskfleet.schema.pod_protocol import ClaimAnswer, ClaimRequest

log = structlog.get_logger()

_RETENTION_EVERY_S = 3600
_ERASE_EVERY_S = 10
_CLAIMS_AT_ONCE = 10


@dataclass(frozen=True)
class _Identity:
    """The fleet's name on the broker, and its signing key."""

    id: str = field(default_factory=lambda: secrets.token_hex(4))
    key: str = field(default_factory=lambda: secrets.token_hex(32))


_IDENTITY = StateEntry(queries.fleet_state.IDENTITY, _Identity)


class Controller:
    def __init__(
        self, settings: Settings, database: Database, files: FileStore, resources: TaskResources
    ) -> None:
        self.settings = settings
        self.database = database
        self.id = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self.files = StoredFiles(database, files, self.id)
        self.live_view = LiveView(database)
        self._is_drained = False
        self._stopping = asyncio.Event()
        self._erasing = asyncio.Lock()
        database.clock.longest_gap_s = lease_expiry.longest_gap_s(settings.lease_s)
        if database.read_only:
            # It starts no attempt and joins no queue, so it needs neither the key nor the name.
            identity = _Identity()
        else:
            with database.writing() as tx:
                identity = _load_identity(tx)
                if settings.purpose == "work":
                    retention.remember(tx, settings.retention_days)
                    expiry.remember(tx, settings.delete_after_days)
                    # A restart is how a new key or a new setting arrives.
                    queries.holds.make_all_due(tx)
                    with suppress(MissingResourceError):  # The first claim that needs it says so.
                        sessions.rotate(tx, resources.session_keys)
                        lockout.rotate(tx, resources)
        terms = (settings.lease_s, settings.max_losses, settings.only_batch, settings.cost_labels)
        self.rules = Rules(
            resources,
            identity.key,
            *terms,
            self.id,
            settings.data_dir,
            reuses_pods=settings.pod_tasks > 1,
        )
        self.queue = _open_queue(settings, identity.id)
        self.bulk_changes = BulkChanges(database, self.rules)
        self.permits = PermitService(database, resources.models)
        self.claim: GroupCommit[tuple[str, ClaimRequest], ClaimAnswer] = GroupCommit(
            database, self._claim_each, at_once=_CLAIMS_AT_ONCE
        )
        self._versions: dict[int, int] = {}

    async def run(self, url: str) -> None:
        """Work until drained or cancelled. `url` is where pods find this controller."""
        if self.settings.purpose != "work":
            await self._stopping.wait()
            return
        sender = WebhookSender(self.database)
        try:
            async with asyncio.TaskGroup() as group:
                jobs = [
                    group.create_task(job)
                    for job in (
                        self.permits.run(),
                        self._repeat(self._dispatch, 0.5, DEMAND),
                        self._repeat(self.maintain_queue, 2),
                        self._repeat(self._move_rows, 1),
                        self._repeat(self._keep_time, lease_expiry.tick_s(self.rules.lease_s)),
                        self._repeat(self._keep_holds, upkeep.EVERY_S),
                        self._repeat(self.files.watch.keep, file_store.EVERY_S),
                        self._repeat(self.bulk_changes.take_over, 1),
                        self._repeat(self._relay_signals, 0.25),
                        self._repeat(self.live_view.forget_unwatched, 1),
                        self._repeat(sender.start_due, 1, DELIVERIES),
                        self._repeat(self._retain, _RETENTION_EVERY_S),
                        self._repeat(self.erase_deleted, _ERASE_EVERY_S),
                    )
                ]
                await group.create_task(self._run_pool(url))
                for running in jobs:
                    running.cancel()
        finally:
            try:
                await sender.close()
                await self.queue.close()
            finally:
                with suppress(StoreUnavailableError):
                    await self.database.write_even_if_cancelled(self._leave)

    @property
    def draining(self) -> bool:
        return self._stopping.is_set() or self._is_drained

    def stop_when_drained(self) -> None:
        """Start nothing new, and end `run` once no pod is left that needs this controller."""
        self._stopping.set()
        self.database.notifier.announce(DEMAND)

    async def maintain_queue(self) -> None:
        if self.settings.broker:
            # On a fleet that serves any name, only its pods show which pools there are.
            with_pods = await self.database.read(queries.pods.count_by_pool)
            await self.queue.maintain({*self.rules.resources.pools.defined, *with_pods})

    async def erase_deleted(self) -> None:
        """Removes what deleted tasks have left in SQLite's files and in the file store."""
        is_stopped = self.settings.purpose != "work"
        async with self._erasing:
            # The store's own hold says why, and the files stay noted.
            with suppress(FileStoreError):
                # A command may have been given another file store than its stopped fleet had.
                await retention.delete_released(self.database, self.files, only_found=is_stopped)
            try:
                await self.database.erase_deleted_text(at_any_size=is_stopped)
            except StoreUnavailableError as error:
                log.warning("deleted text may be left in the database's file", cause=str(error))

    async def _run_pool(self, url: str) -> None:
        with self.database.notifier.listening(DEMAND) as wake:
            backend = await open_backend(self.settings, self.rules.resources.pools, url, wake)
            pool = Reconciler(self.database, self.rules, backend, self.id, lambda: self.draining)
            await pool.run(wake, self._stopping)

    def _leave(self, tx: Transaction) -> None:
        step_down(tx, self.id)
        upkeep.leave(tx, self.id)

    def _claim_each(
        self, tx: Transaction, asked: Sequence[tuple[str, ClaimRequest]]
    ) -> list[ClaimAnswer]:
        rules, stopping = self.rules, self._stopping.is_set()
        return [
            claims.claim(tx, rules, pod, each.task, each.after, stopping=stopping)
            for pod, each in asked
        ]

    async def _keep_time(self) -> None:
        # Only a write moves the fleet's clock on. So no lease runs out while none can be renewed.
        await self.database.write(lambda tx: tx.now)
        await write_if_needed(self.database, lease_expiry.expire, self.rules)

    async def _keep_holds(self) -> None:
        def keep(tx: Transaction) -> bool:
            lockout.review_held(tx, self.rules.resources)
            return upkeep.tick(tx, self.rules)

        self._is_drained = await write_if_needed(self.database, keep)

    async def _dispatch(self) -> None:
        # A task whose claim waits for the write lock looks unclaimed, and would be offered again.
        await self.claim.caught_up()
        if self._stopping.is_set() or self.queue.problem:
            return
        await offer_tasks(self.database, self.rules, self.queue)

    async def _move_rows(self) -> None:
        if await self.database.read(job_edits.moving):
            await self.database.write_until_done(job_edits.move_rows)

    async def _relay_signals(self) -> None:
        """Wake the pods held here whose directives were written through another controller."""
        before, self._versions = self._versions, await self.database.read(queries.leases.versions)
        changed = self._versions.items() - before.items()
        self.database.notifier.announce(*(("attempt", attempt) for attempt, _ in changed))

    async def _retain(self) -> None:
        if await write_if_needed(
            self.database, try_to_lead, "retention", self.id, _RETENTION_EVERY_S
        ):
            await expiry.delete_old_records(self.bulk_changes)
            await retention.delete_old_screenshots(self.database, self.files)
            await self.database.write(retention.delete_old_charts)

    async def _repeat(
        self, job: Callable[[], Awaitable[object]], every_s: float, topic: Hashable = None
    ) -> None:
        """Run a job on a timer and when notified. It survives errors, and logs an outage once."""
        last_problem = None
        with self.database.notifier.listening(topic) as wake:
            while True:
                began = time.monotonic()
                try:
                    await job()
                    last_problem = None
                except (StoreUnavailableError, QueueUnavailableError) as error:
                    if str(error) != last_problem:
                        log.warning("waiting for a service", cause=str(error))
                    last_problem = str(error)
                except Exception:
                    log.exception("a background job failed")
                await rest_after(began, wake, every_s)


def _load_identity(tx: Transaction) -> _Identity:
    """The fleet's first controller makes it, and the default project."""
    identity = _IDENTITY.get(tx)
    if identity is None:
        _IDENTITY.put(tx, identity := _Identity())
        queries.access.put_project(tx, ProjectRow(DEFAULT_PROJECT, None), replace=False)
    return identity


def _open_queue(settings: Settings, fleet_id: str) -> Queue:
    if settings.broker is None:
        return InProcessQueue()
    from controller.dispatch.rabbitmq import RabbitQueue

    # Fleets that share a broker, and runs that share a store, must not take each other's work.
    name = f"deskfleet.{fleet_id}"
    if settings.only_batch:
        name += "." + hashlib.sha256(settings.only_batch.encode()).hexdigest()[:8]
    return RabbitQueue(settings.broker, name)
