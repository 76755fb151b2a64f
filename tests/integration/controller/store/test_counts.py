"""The counts that triggers keep always equal a recount."""

import random
import sys
from collections import defaultdict

import pytest
from sqlalchemy import delete, insert, select, update

from controller.store import queries, schema
from controller.store.database import Database
from controller.store.database_copy import copy_database, load, open_copy
from controller.store.migrate import migrate, upgrade
from controller.store.schema import COUNTS, leases, permits, pods, tasks

TASKS = range(1, 13)
NOW = 1_700_000_000.25
CHOICES = {
    tasks: {
        "cost_usd": [0, 0.1, 0.37],
        "unconfirmed_usd": [0, 0.2],
        "max_cost_usd": [None, 0.3, 5],
    },
    leases: {
        "batch": [1, 2],
        "project": ["a", "b"],
        "model": ["small", "large"],
        "host": ["", "erp"],
        "started_at": [NOW, NOW + 70.5],
        "job": [0, 1, 2],
        "account": ["erp", "crm"],
        "login": [None, "ann", "bob"],
        "lacks_session": [False, True],
        "routine": [1, 2],
        "branch": [None, 0],
        "hand_over": [None, "dialog"],
        "is_free": [False, True],
    },
    permits: {
        "state": list(schema.PermitState),
        "granted_at": [None, NOW + 1, NOW + 80],
        "max_tokens": [100, 4000],
        "prompt_usd": [0.01, 0.07],
        "token_usd": [1e-5, 3e-5],
    },
    pods: {"state": list(schema.PodState), "pool": ["default", "office"]},
}


def new_row(table, key, chance):
    fixed = {
        tasks: {"key": key, "batch": 1, "id": str(key), "spec": "{}", "model": "small"}
        | {"priority": 0, "status": "running", "created_at": NOW, "queued_at": NOW},
        leases: {"attempt": key, "task": key, "priority": 0, "labels": {}, "until": NOW},
        permits: {"attempt": key, "index": 0, "rate_group": "g", "asked_at": NOW, "seen_at": NOW}
        | {"uncached_tokens": 0, "input_estimate": 0, "output_estimate": 0},
        pods: {"name": str(key), "token_digest": str(key), "created_at": NOW, "seen_at": NOW},
    }[table]
    return fixed | {name: chance.choice(values) for name, values in CHOICES[table].items()}


def change_at_random(tx, chance):
    """One statement, on any rows of any table, in any order."""
    table, keys = chance.choice(list(CHOICES)), chance.sample(TASKS, chance.randint(1, 4))
    (key,) = table.primary_key
    these = key.in_([str(each) for each in keys] if table is pods else keys)
    how = "update" if table is tasks else chance.choice(["upsert", "upsert", "update", "delete"])
    names = chance.sample(list(CHOICES[table]), chance.randint(1, 2))
    if how == "upsert":
        tx.upsert(table, [new_row(table, each, chance) for each in keys], replace=tuple(names))
    elif how == "update":
        changed = {name: chance.choice(CHOICES[table][name]) for name in names}
        tx.run(update(table).where(these).values(changed))
    else:
        tx.run(delete(table).where(these))


def fill(tx, chance):
    for table in CHOICES:
        tx.run_many(insert(table), [new_row(table, key, chance) for key in TASKS])


def recount(tx):
    found = defaultdict(float)

    def add(table, key, *amounts):
        for position, amount in enumerate(amounts):
            found[table.name, *key, position] += amount

    for pod in tx.all(schema.PodRow, select(pods)):
        add(schema.pod_counts, (pod.pool, pod.state), 1)
    for lease in tx.all(schema.LeaseRow, select(leases)):
        task = queries.tasks.get(tx, lease.task)
        permit = next(iter(queries.permits.of_attempts(tx, [lease.attempt])), None)
        if lease.job:
            is_replaying = lease.branch is not None and lease.hand_over is None
            add(schema.job_counts, (lease.job, lease.routine if is_replaying else 0), 1)
        if lease.login:
            login = (lease.project, lease.account, lease.login)
            add(schema.login_counts, login, 1, lease.lacks_session)
        if not lease.is_free:
            alike = (lease.batch, lease.model, lease.host, task.max_cost_usd is not None)
            left = max(0, (task.max_cost_usd or 0) - task.cost_usd - task.unconfirmed_usd)
            add(schema.cost_counts, alike, 1, task.cost_usd, task.cost_usd**2, left)
        if permit and permit.state == "open":
            worst = permit.prompt_usd + permit.token_usd * permit.max_tokens
            add(schema.reservations, (lease.batch, lease.project), 1, worst)
        if permit or not lease.is_free:
            at = (permit and permit.granted_at) or lease.started_at
            second = 10**15 if permit and permit.state == "waiting" else round(at)
            add(schema.call_counts, (second, lease.model), 1)
    return dict(found)


def assert_counted(tx):
    kept = {
        (table.name, *row[: len(table.primary_key)], position): amount
        for table in COUNTS
        for row in tx.tuples(select(table))
        for position, amount in enumerate(row[len(table.primary_key) :])
    }
    assert kept == pytest.approx(recount(tx), abs=1e-9)
    return {name for name, *_ in kept}


def test_after_any_changes_the_counts_equal_a_recount(store):
    chance, seen = random.Random(24), set()
    store.do(fill, chance)
    for _ in range(80):
        with store.database.writing() as tx:
            for _ in range(5):
                change_at_random(tx, chance)
            seen |= assert_counted(tx)
    assert seen == {table.name for table in COUNTS}

    for table in (leases, pods):
        store.do(lambda tx, table=table: tx.run(delete(table)))
    assert store.read(assert_counted) == set()


def test_an_upgrade_counts_what_is_running(tmp_path, postgres):
    for url in (f"sqlite:///{tmp_path}/store.db", postgres.new_database()):
        database = Database(url)
        with database.writing() as tx:
            upgrade(tx.connection, "0009")
            fill(tx, random.Random(1))
            upgrade(tx.connection)
            assert len(assert_counted(tx)) == len(COUNTS)
        database.close()


def test_a_backup_and_its_restore_count_nothing_twice(store, tmp_path):
    store.do(fill, random.Random(1))
    store.do(lambda tx: tx.now)  # A restore reads the copy's clock.
    copy_database(store.database, tmp_path / "copy.db")
    restored = Database(f"sqlite:///{tmp_path}/restored.db")
    migrate(restored)
    with open_copy(tmp_path / "copy.db") as copy, restored.writing() as tx:
        assert len(assert_counted(copy)) == len(COUNTS)
        load(tx, copy)
        assert assert_counted(tx) == {table.name for table in COUNTS} - {"pod_counts"}
    restored.close()


@pytest.mark.parametrize("huge_usd", [1e18, sys.float_info.max])
def test_a_huge_budget_neither_overflows_a_sum_nor_swallows_the_others(store, huge_usd):
    chance = random.Random(1)
    alike = {"batch": 1, "model": "small", "host": "", "is_free": False}
    with store.database.writing() as tx:
        for key, limit_usd in ((1, 5), (2, huge_usd)):
            spent = {"max_cost_usd": limit_usd, "cost_usd": 0, "unconfirmed_usd": 0}
            tx.run(insert(tasks), new_row(tasks, key, chance) | spent)
            tx.run(insert(leases), new_row(leases, key, chance) | alike)
        tx.run(update(tasks).values(cost_usd=1))
        queries.leases.remove(tx, 2)
        assert tx.column(select(schema.cost_counts.c.own_left_usd)) == [pytest.approx(4)]
