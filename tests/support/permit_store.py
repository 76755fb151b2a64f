"""A real store on a fake clock, with just enough of a fleet to hold permits, budgets and holds."""

import itertools

from sqlalchemy import delete, insert, select, update

from controller.permits import ledger
from controller.permits.grant import grant_round
from controller.scheduling import admission, holds
from controller.store import schema
from controller.store.database import Database
from controller.store.records import metadata
from deskfleet.schema.models import load_models
from deskfleet.schema.pod_protocol import Call, PermitRequest
from deskfleet.schema.result import Tokens
from deskfleet.schema.task import DEFAULT_MODEL

MODELS = load_models()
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
        self.database = Database(url, clock=lambda: self.now)
        self._numbers = itertools.count(1)
        self._indexes = {}
        with self.database.writing() as tx:
            metadata.create_all(tx.connection)

    def do(self, work, *args):
        with self.database.writing() as tx:
            return work(tx, *args)

    def read(self, work, *args):
        with self.database.reading() as tx:
            return work(tx, *args)

    def rows(self, table):
        return self.read(lambda tx: tx.tuples(select(table)))

    def row(self, table, key):
        (column,) = table.primary_key
        return self.read(lambda tx: tx.run(select(table).where(column == key)).first())

    def change(self, table, key, **values):
        (column,) = table.primary_key
        self.do(lambda tx: tx.run(update(table).where(column == key).values(values)))

    def empty(self):
        with self.database.writing() as tx:
            for table in metadata.sorted_tables:
                tx.run(delete(table))

    def daily_budget(self, project, usd):
        row = {"name": project, "daily_budget_usd": usd}
        self.do(lambda tx: tx.upsert(schema.projects, [row], replace=("daily_budget_usd",)))

    def batch(self, count=0, *, project="default", name=None, task=None, **limits):
        key = next(self._numbers)
        row = {"key": key, "project": project, "name": name or str(key), "created_at": self.now}
        self.do(lambda tx: tx.run(insert(schema.batches), row | limits))
        self.queue(key, count, **(task or {}))
        return key

    def queue(self, batch, count, **fields):
        keys = [next(self._numbers) for _ in range(count)]
        row = {"batch": batch, "spec": "{}", "model": DEFAULT_MODEL, "priority": 0}
        row |= {"status": "queued", "created_at": self.now, "queued_at": self.now, **fields}
        with self.database.writing() as tx:
            tx.run_many(insert(schema.tasks), [row | {"key": key, "id": str(key)} for key in keys])
            _count(tx, batch, queued=count)
        return keys

    def start(self, key, labels=None):
        """Gives the attempt's key."""
        task, attempt = self.row(schema.tasks, key), next(self._numbers)
        lease = {"attempt": attempt, "task": key, "batch": task.batch, "model": task.model}
        lease |= {"project": self.row(schema.batches, task.batch).project, "labels": labels or {}}
        lease |= {"priority": task.priority, "started_at": self.now, "until": self.now + 24}
        with self.database.writing() as tx:
            tx.run(insert(schema.leases), lease)
            tx.run(update(schema.tasks).where(schema.tasks.c.key == key).values(status="running"))
            _count(tx, task.batch, queued=-1, running=1)
        self._indexes[attempt] = 0
        return attempt

    def running(self, batch, count=1, **fields):
        return [self.start(key) for key in self.queue(batch, count, **fields)]

    def end(self, attempt, reason=None):
        lease = self.row(schema.leases, attempt)
        task, status = self.row(schema.tasks, lease.task), "failed" if reason else "succeeded"
        with self.database.writing() as tx:
            ledger.abandon_permits(tx, lease)
            holds.note_result(tx, task, reason)
            tx.run(delete(schema.leases).where(schema.leases.c.attempt == attempt))
            tx.run(update(schema.tasks).where(schema.tasks.c.key == task.key).values(status=status))
            _count(tx, task.batch, running=-1, **{status: 1})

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

    def learn(self, **per_minute):
        """Let the fleet hear its limits, or that the API states none."""
        (attempt,) = self.running(self.batch(project="earlier"))
        assert self.granted([attempt])
        self.now += 4
        tokens = Tokens(cache_write=4000, output=300)
        self.settle(attempt, tokens=tokens, headers=limit_headers(**per_minute))
        self.end(attempt)
        self.now += 1

    def startable(self, limit=1000, only_batch=None):
        return self.read(admission.startable, MODELS, limit, only_batch)

    def refusal(self, key):
        return self.read(admission.refusal, MODELS, self.row(schema.tasks, key))

    def hold(self, batch):
        return self.read(holds.batch_hold, MODELS, self.row(schema.batches, batch))


def _count(tx, batch, **changes):
    batches = schema.batches
    values = {name: batches.c[name] + change for name, change in changes.items()}
    tx.run(update(batches).where(batches.c.key == batch).values(values))
