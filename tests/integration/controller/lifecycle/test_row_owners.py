"""Seeded random histories of the key table, judged by what a simulated application ends up holding.

Submissions are planned, accepted and applied part by part with everything else in between, as when
two people submit at once, or a controller dies and another finishes its change.
"""

import json
import math
import random
from collections import Counter

import pytest

from controller.errors import ConflictError
from controller.jobs.corrections import cells_of, newest
from controller.lifecycle import bulk_changes, claims, endings, plans, row_needs, submission
from controller.lifecycle.cancellation import Cancel
from controller.lifecycle.deletion import Delete
from controller.lifecycle.retries import Retry
from controller.lifecycle.retry_policy import need_of
from controller.lifecycle.settling import Settle
from controller.scheduling import fair_order
from controller.store import queries, schema
from controller.store.schema import DEFAULT_PROJECT, BulkChangeRow, TaskRow
from deskfleet.schema import api
from deskfleet.schema.inbox_api import Settlement
from deskfleet.schema.pod_protocol import Ending, Report
from deskfleet.schema.result import Status

NAMES = list("ABCDEFGHIJKL")
FILES = ["a", "b", "c"]
WAIT_S = 10
STEPS = 250


class World:
    def __init__(self, fleet, seed):
        self.fleet, self.rules, self.dice = fleet, fleet.controller.rules, random.Random(seed)
        self.is_keyed = seed % 4 != 3
        self.lookup = ["honest", "none", "always_no"][seed % 3]
        self.wording = 0
        self.entered = {}
        """By name: when the application's search first shows it."""
        self.running = {}
        self.changes = {}
        self.pods = 0
        self.seen = Counter()
        self.corrected = set()
        """Each name with an amount that a person has replaced."""
        self.deleted = set()

    def job(self):
        job = {
            "job": "pay",
            "instruction": f"{self.wording} {{name}} {{amount}}",
            "allow_hosts": [],
        }
        job |= {"key": "{name}"} if self.is_keyed else {}
        asks = {"check": "true", "already_done": "ask {name}", "already_done_wait_s": WAIT_S}
        return job | ({} if self.lookup == "none" else asks)

    def file(self, name, names, amounts, **more):
        rows = [{"cells": {"name": n, "amount": self.dice.choice(amounts)}} for n in names]
        request = api.BatchRequest(name=name, job=self.job(), rows=rows, done_before="skip", **more)
        return submission.prepare(request, DEFAULT_PROJECT, self.rules.resources)

    def begin(self, tx, name, request):
        if name not in self.changes:
            try:
                plan = request.plan(tx)
            except ConflictError:
                return
            queries.bulk.add(tx, BulkChangeRow(DEFAULT_PROJECT, name, name, tx.now, True))
            self.changes[name] = [None, *plan.parts], plan

    def go_on(self, tx):
        if not self.changes:
            return
        name = self.dice.choice(sorted(self.changes))
        left, plan = self.changes[name]
        if part := left.pop(0):
            stored = plans.Part(*json.loads(json.dumps(part)))
            only = plans.Plan(plan.changed, [stored])
            bulk_changes.apply_whole(tx, self.rules, DEFAULT_PROJECT, name, only)
        else:
            plan.accept(tx)
        if not left:
            del self.changes[name]
            queries.bulk.remove(tx, name, accepted=True)

    def submit(self, tx):
        names = self.dice.sample(NAMES, self.dice.randint(1, 7))
        left = self.dice.choice([None, "report", "cancel"])
        name = self.dice.choice(FILES)
        self.begin(tx, name, self.file(name, names, "1112" if self.is_keyed else "1", left=left))

    def edit(self, tx):
        self.wording += 1

    def steer(self, tx):
        found = tasks(tx)
        if not found:
            return
        task = self.dice.choice(found)
        batch = queries.batches.get(tx, task.batch)
        if self.dice.random() < 0.15:
            request = Delete(batch, [task.key])
            self.deleted.add(name_of(task))
        elif not task.status.is_final:
            request = Cancel(batch.key, api.CancelRequest(ids=[task.id]))
        else:
            request = Retry(batch.key, api.RetryRequest())
        self.begin(tx, batch.name, request)

    def look(self, tx):
        """A person takes a row from the inbox, and finds the truth in the application."""
        if not (listed := tx.all(schema.NeedRow, schema.needs.select().order_by("task"))):
            return
        task = queries.tasks.get(tx, self.dice.choice(listed).task)
        name, batch = name_of(task), queries.batches.get(tx, task.batch).name
        if batch in self.changes:
            return
        truth = "done" if name in self.entered else "not_done"
        request = Settlement(finding=self.dice.choice([truth] * 4 + ["set_aside"]))
        if request.finding == "not_done" and self.dice.random() < 0.7:
            request = Settlement(finding=truth, cells={"amount": f"right {len(self.corrected)}"})
            self.corrected.add((name, cells_of(newest(task))["amount"]))
        plan = Settle(self.rules, self.rules.resources, task.key, "clerk", request).plan(tx)
        bulk_changes.apply_whole(tx, self.rules, DEFAULT_PROJECT, batch, plan)

    def claim(self, tx):
        ready = fair_order.startable(tx, self.rules, 20)
        # A queue can also deliver a message that is out of date.
        stale = [task.key for task in tasks(tx)] if self.dice.random() < 0.2 else []
        if ready or stale:
            self.pods += 1
            queries.pods.register(tx, [pod := f"pod-{self.pods}"])
            answer = claims.claim(tx, self.rules, pod, self.dice.choice(ready + stale))
            if answer.claim:
                name, amount = answer.claim.task.row.values()
                assert (name, amount) not in self.corrected or name in self.deleted
                self.running[answer.claim.attempt] = answer.claim, tx.now

    def work(self, tx, fate=None):
        if not self.running:
            return
        claim, asked_at = self.running.pop(self.dice.choice(sorted(self.running)))
        name = claim.task.row["name"]
        fate = fate or self.dice.choice(
            ["done", "lost early", *["lost before", "lost after", "rejected"] * 2, "rehearsed"]
        )
        is_found = self.lookup == "honest" and self.entered.get(name, math.inf) <= asked_at
        lookup = {"honest": "yes", "always_no": "missed"}.get(self.lookup)
        if fate == "lost early":
            ending = None
        elif is_found:
            fate, ending = "found", Ending(verified=True, lookup="yes")
        elif claim.task.already_done and not claim.trust_no:
            fate, ending = "untrusted", Ending(reason="interrupted", lookup="untrusted_no")
        elif fate == "rehearsed":
            ending = Ending(rehearsal=True)
        else:
            queries.attempts.mark_acted(tx, [queries.leases.require(tx, claim.attempt)])
            if fate in ("done", "lost after"):
                assert name not in self.entered, f"{name} was entered twice"
                self.entered[name] = tx.now + WAIT_S - 0.1
            ending = {
                "done": Ending(lookup=lookup, report=Report()),
                "rejected": Ending(reason="gave_up", outcome="rejected"),
            }.get(fate)
        self.seen[fate] += 1
        if ending:
            assert endings.finish(tx, self.rules, [(claim.attempt, ending)]) == [None]
        else:
            endings.lose(tx, self.rules, queries.leases.require(tx, claim.attempt), "Lost.")
            self.claim(tx)

    def pass_time(self, tx):
        self.fleet.now += self.dice.choice([1, 2, WAIT_S])

    def do(self, step):
        with self.fleet.database.writing() as tx:
            step(tx)
            self.check(tx)

    def check(self, tx):
        found = tasks(tx)
        for batch in queries.batches.newest(tx, DEFAULT_PROJECT, 0, 10):
            own = [task for task in found if task.batch == batch.key]
            assert +Counter(batch.counts) == Counter(task.status for task in own)
            parts = Counter(queries.batches.Counters.of(task).part for task in own)
            assert all(getattr(batch, name) == parts[name] for name in api.Breakdown.model_fields)
            finishes = [task.finish for task in own if task.status.is_final]
            assert len(set(finishes)) == len(finishes)
            assert all(finish <= batch.finishes for finish in finishes)
        unfinished = [task for task in found if not task.status.is_final]
        active = [task for task in unfinished if task.duplicate_of is None]
        lanes = tx.all(schema.LaneRow, schema.lanes.select())
        in_lanes = Counter(task.batch for task in active if task.status == Status.QUEUED)
        assert Counter({lane.batch: lane.queued for lane in lanes}) == in_lanes
        assert len({name_of(task) for task in active}) == len(active)
        assert {name_of(task) for task in unfinished} == {name_of(task) for task in active}
        done = (task for task in found if task.status == Status.SUCCEEDED and not task.is_void)
        assert {name_of(task) for task in done} <= self.entered.keys()
        self.check_needs(tx, found)

    def check_needs(self, tx, found):
        listed = tx.all(schema.NeedRow, schema.needs.select())
        standing = [task for task in found if task.key in row_needs.standing_for_rows(tx, [task])]
        needs = {task.key: need for task in standing if (need := need_of(row_needs.undone(task)))}
        assert {row.task: row.need for row in listed} == needs
        assert +Counter(queries.needs.counts(tx)) == Counter(needs.values())
        assert len({name_of(task) for task in found if task.key in needs}) == len(needs)

    def settle(self):
        """Everything that is queued runs, with no more faults."""
        for _ in range(300):
            while self.changes:
                self.do(self.go_on)
            with self.fleet.database.reading() as tx:
                if all(task.status.is_final for task in tasks(tx)):
                    return
            self.fleet.now += WAIT_S
            self.do(self.claim)
            self.do(lambda tx: self.work(tx, "done"))
        raise AssertionError("Some task never ends.")


def tasks(tx):
    return tx.all(TaskRow, schema.tasks.select().order_by(schema.tasks.c.key))


def name_of(task):
    return task.spec_field("row")["name"]


@pytest.mark.parametrize("seed", [0, 1, 2, 6, 7, 11])
async def test_whatever_happens_no_row_is_entered_twice_and_each_can_be_entered(
    fleet, seed, monkeypatch, configure
):
    monkeypatch.setattr(plans, "ROWS_PER_PART", 3)
    configure(max_consecutive_failures=0)
    world = World(fleet, seed)
    steps = [world.submit, world.edit, world.steer, world.pass_time, world.claim, world.work]
    for _ in range(STEPS):
        world.do(
            world.dice.choices([*steps, world.go_on, world.look], [3, 1, 3, 2, 6, 5, 10, 2])[0]
        )
    world.settle()
    assert world.seen.total() > 5

    world.do(lambda tx: world.begin(tx, "last", world.file("last", NAMES, "1")))
    world.settle()

    def confirm(tx):
        """As a person who has looked in the application."""
        batch = queries.batches.find(tx, DEFAULT_PROJECT, "last")
        own = (task for task in tasks(tx) if task.batch == batch.key)
        missing = [task.id for task in own if name_of(task) not in world.entered]
        request = api.RetryRequest(ids=missing, include_acted=True)
        world.begin(tx, "last", Retry(batch.key, request))

    world.do(confirm)
    world.settle()
    assert sorted(world.entered) == NAMES
