"""A real store on a fake clock, with just enough of a fleet to hold permits, budgets and holds."""

import itertools
import math
from dataclasses import replace

from sqlalchemy import delete, insert, select, update

from controller.config.task_resources import Rules, TaskResources
from controller.holds import breaker, budgets, outages, upkeep
from controller.permits import ledger
from controller.permits.grant import grant_round
from controller.scheduling import fair_order
from controller.scheduling.admission import Admission
from controller.store import queries, schema
from controller.store.clock import FleetClock
from controller.store.database import Database
from controller.store.migrate import upgrade
from controller.store.records import metadata
from controller.views import holds
from deskfleet.schema.models import load_models
from deskfleet.schema.pod_protocol import Call, Ending, PermitRequest
from deskfleet.schema.result import Status, Tokens
from deskfleet.schema.task import DEFAULT_MODEL

MODELS = load_models()
RULES = Rules(TaskResources(MODELS), "key", controller="here")
NOON = 20_000 * 86_400 + 43_200.0


def limit_headers(**per_minute):
    return {
        f"anthropic-ratelimit-{kind.replace('_', '-')}-{part}": str(limit)
        for kind, limit in per_minute.items()
        for part in ("limit", "remaining")
    }


class PermitStore:
    """The default model costs $2.50 a million tokens written to the cache, and $10 for output."""

    def __init__(self, url):
        self.now = NOON
        self.database = Database(url, FleetClock(lambda: self.now, lambda: self.now, math.inf))
        self._numbers = itertools.count(1)
        self._indexes = {}
        with self.database.writing() as tx:
            upgrade(tx.connection)

    def do(self, work, *args):
        with self.database.writing() as tx:
            return work(tx, *args)

    def read(self, work, *args):
        with self.database.reading() as tx:
            return work(tx, *args)

    def rows(self, table):
        return self.read(lambda tx: tx.named_rows(select(table)).all())

    def row(self, table, key):
        (column,) = table.primary_key
        return self.read(lambda tx: tx.named_rows(select(table).where(column == key)).first())

    def change(self, table, key, **values):
        (column,) = table.primary_key
        self.do(lambda tx: tx.run(update(table).where(column == key).values(values)))

    def empty(self):
        with self.database.writing() as tx:
            for table in (schema.leases, *metadata.sorted_tables):
                tx.run(delete(table))

    def daily_budget(self, project, usd):
        row = {"name": project, "daily_budget_usd": usd}
        self.do(lambda tx: tx.upsert(schema.projects, [row], replace=("daily_budget_usd",)))

    def batch(self, count=0, *, project="default", name=None, task=None, **limits):
        key = next(self._numbers)
        row = {"key": key, "project": project, "name": name or str(key), "created_at": self.now}
        self.do(lambda tx: tx.run(insert(schema.batches), row | limits))
        self.do(lambda tx: tx.upsert(schema.project_counts, [{"project": project}]))
        self.queue(key, count, **(task or {}))
        return key

    def queue(self, batch, count, **fields):
        keys = [next(self._numbers) for _ in range(count)]
        row = {"batch": batch, "spec": "{}", "model": DEFAULT_MODEL, "priority": 0, "host": ""}
        row |= {"status": "queued", "created_at": self.now, "queued_at": self.now, **fields}
        with self.database.writing() as tx:
            tx.run_many(insert(schema.tasks), [row | {"key": key, "id": str(key)} for key in keys])
            queries.batches.recount(tx, batch, None, queries.batches.Counters(Status.QUEUED), count)
            lane = (row["priority"], row["model"], row["host"], row.get("account", ""))
            lane += (row.get("pool", "default"),)
            queries.lanes.enter(tx, batch, [(key, *lane) for key in keys])
        return keys

    def start(self, key, labels=None):
        """Gives the attempt's key."""
        task, attempt = self.row(schema.tasks, key), next(self._numbers)
        project = self.row(schema.batches, task.batch).project
        with self.database.writing() as tx:
            lane = queries.backlog.lane_of(tx, task)
            probed = [] if self._refusal(tx, task) else Admission(tx, RULES).holds_on(lane)
            outages.note_probe(tx, probed, attempt)
            terms = {"project": project, "labels": labels or {}, "until": self.now + 24}
            queries.leases.add(tx, attempt, task, **terms)
            queries.tasks.change(tx, task, Status.RUNNING)
            queries.batches.note_start(tx, project, attempt)
        self._indexes[attempt] = 0
        return attempt

    def running(self, batch, count=1, *, acted=False, **fields):
        attempts = [self.start(key) for key in self.queue(batch, count, **fields)]
        for attempt in attempts if acted else ():
            self.change(schema.leases, attempt, acted=True)
        return attempts

    def end(self, attempt, reason=None):
        lease = self.row(schema.leases, attempt)
        task = self.row(schema.tasks, lease.task)
        with self.database.writing() as tx:
            ledger.abandon_permits(tx, lease)
            outages.note_ending(tx, lease, task, Ending(reason=reason))
            queries.leases.remove(tx, attempt)
            queries.tasks.change(tx, task, Status.FAILED if reason else Status.SUCCEEDED)
            breaker.note_result(tx, task, reason)

    def request(self, attempt, prompt_tokens=4000, max_tokens=4000):
        """The attempt's next request. The defaults reserve five cents."""
        return PermitRequest(
            index=self._indexes[attempt],
            prompt_tokens=prompt_tokens,
            uncached_tokens=prompt_tokens,
            max_tokens=max_tokens,
        )

    def round(self, requests):
        return self.do(grant_round, MODELS, requests)

    def ask(self, attempt, **sizes):
        """The answer, or None while it waits."""
        return self.round({attempt: self.request(attempt, **sizes)}).answers.get(attempt)

    def granted(self, attempts):
        answers = self.round({attempt: self.request(attempt) for attempt in attempts}).answers
        return [attempt for attempt, answer in answers.items() if answer.verdict == "granted"]

    def settle(self, attempt, **fields):
        call = Call(permit=self._indexes[attempt], **fields)
        self.do(ledger.settle_calls, MODELS, [(self.row(schema.leases, attempt), call)])
        self._indexes[attempt] += 1
        return call

    def spend(self, attempt, usd, **fields):
        """One call that costs this much."""
        output = round(usd * 100_000)
        assert self.ask(attempt, prompt_tokens=0, max_tokens=output).max_tokens == output
        self.settle(attempt, tokens=Tokens(output=output), **fields)

    def learn(self, *, are_stated=True, **per_minute):
        """Let the fleet hear its limits, which are ample unless given, or that none is stated."""
        per_minute = (per_minute or {"requests": 10**6}) if are_stated else {}
        (attempt,) = self.running(self.batch(project="earlier"))
        assert self.granted([attempt])
        self.now += 4
        tokens = Tokens(cache_write=4000, output=300)
        self.settle(attempt, tokens=tokens, headers=limit_headers(**per_minute))
        self.end(attempt)
        self.now += 1

    def review(self):
        """What the controller does by itself, and after each request that these methods skip."""
        with self.database.writing() as tx:
            upkeep.tick(tx, RULES)
            for batch in tx.all(schema.BatchRow, select(schema.batches)):
                budgets.review(tx, MODELS, batch)

    def startable(self, limit=1000, only_batch=None):
        self.review()
        return self.read(fair_order.startable, replace(RULES, only_batch=only_batch), limit)

    def refusal(self, key):
        return self.read(self._refusal, self.row(schema.tasks, key))

    def _refusal(self, tx, task):
        refusal = Admission(tx, RULES).refusal(queries.backlog.lane_of(tx, task), task)
        return refusal and refusal.message

    def hold(self, batch):
        self.review()
        return self.read(lambda tx: holds.of_batch(tx, queries.batches.get(tx, batch)))["hold"]

    def fleet_hold(self, project="default"):
        self.review()
        return self.read(holds.of_project, project)["hold"]
