"""A job's hours and `max_running`, its history, and queued tasks that cannot start yet."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from controller.holds import breaker, hours, pauses, table, upkeep
from controller.metrics import catalogue
from controller.metrics_export.gauges import read_gauges
from controller.scheduling import fair_order
from controller.store import queries, schema, scopes
from controller.views import holds
from deskfleet.schema.api import HoldKind
from deskfleet.schema.result import Reason, Status
from tests.support.permit_store import NOON, RULES
from tests.support.statements import statements_run

HOUR = 3600


def add_job(store, name="invoices", **columns):
    columns = {"name": name, "version": 1, "hours": [], "column_sets": []} | columns
    return store.do(lambda tx: queries.jobs.add(tx, "default", **columns)).key


def edit(store, job, **columns):
    store.do(lambda tx: (queries.jobs.change(tx, job, **columns), hours.review(tx, job)))


def without_a_tick(store, limit=99):
    return store.read(fair_order.startable, RULES, limit)


def held(store):
    store.review()
    return [(h.kind, h.scope, h.name) for h in store.read(holds.of_project, "default")["holds"]]


def causes(store):
    store.review()
    gauges = store.read(read_gauges, RULES, [], None)
    return {cause: n for (cause,), n in gauges[catalogue.QUEUED_TASKS].items() if n}


def resume(store, batch):
    store.do(lambda tx: pauses.resume_batch(tx, queries.batches.get(tx, batch)))


def add_duplicate(store, batch):
    (key,) = store.queue(batch, 1, duplicate_of="earlier/1")
    model = store.row(schema.tasks, key).model
    store.do(queries.lanes.leave, batch, [(key, 0, model, "", "", "default")])


def test_rows_start_only_within_the_hours_and_running_ones_finish(store):
    batch = store.batch(job=add_job(store, hours=["09:00-13:00"]))
    (running,), keys = store.running(batch), store.queue(batch, 2)
    store.now = NOON + HOUR - 0.001
    assert store.startable() == keys and store.hold(batch) is None

    store.now = NOON + HOUR
    assert without_a_tick(store) == []
    assert "in UTC, since it has no timezone" in store.refusal(keys[0])
    hold = store.hold(batch)
    assert (hold.kind, hold.scope, hold.name) == ("outside_hours", "job", "invoices")
    assert (hold.opens_at.timestamp(), hold.next_probe_at) == (NOON + 21 * HOUR, None)
    assert hold.message.endswith("It opens on Sat 5 Oct at 09:00 UTC.")
    assert store.ask(running).verdict == "granted"
    store.end(running)
    other = store.queue(store.batch(), 1)
    assert store.startable() == other
    assert causes(store) == {"outside_hours": 2, "pods": 1}

    resume(store, batch)
    store.do(pauses.resume_fleet)
    assert store.read(holds.of_project, "default")["holds"] == [hold]

    store.now = NOON + 21 * HOUR
    assert set(without_a_tick(store)) == {*keys, *other}
    assert held(store) == [] == store.rows(schema.holds)


def test_hours_open_on_time_after_an_outage_and_after_the_clock_is_set_back(store, monkeypatch):
    batch = store.batch(job=add_job(store, hours=["18:00-07:00"], timezone="Asia/Dubai"))
    keys = store.queue(batch, 1)
    assert store.hold(batch).opens_at == datetime.fromtimestamp(NOON + 2 * HOUR, UTC)
    monkeypatch.setattr(store.database.clock, "longest_gap_s", 2)
    store.now += 2 * HOUR
    assert without_a_tick(store) == keys
    store.now += 24 * 7 * HOUR - HOUR
    assert store.startable() == []
    store.now = NOON + 3 * HOUR
    assert store.startable() == keys


def test_an_edit_of_the_hours_takes_effect_at_once(store):
    job = add_job(store, name=None)
    keys = store.queue(store.batch(job=job, name="rent"), 1)
    edit(store, job, hours=["Sun"])
    (hold,) = store.read(holds.of_project, "default")["holds"]
    assert hold.name is None and hold.message.endswith("It is the job of batch rent.")
    edit(store, job, hours=["Sat"])
    (hold,) = store.read(holds.of_project, "default")["holds"]
    assert hold.opens_at.timestamp() == NOON + 12 * HOUR
    edit(store, job, hours=["Fri"])
    assert without_a_tick(store) == keys


def test_a_closed_job_with_nothing_queued_shows_no_hold(store):
    batch = store.batch(job=add_job(store, hours=["Sun"]))
    assert held(store) == []
    (key,) = store.queue(batch, 1)
    assert held(store) == [("outside_hours", "job", "invoices")]
    store.do(queries.tasks.change, store.row(schema.tasks, key), Status.CANCELLED)
    assert held(store) == [] and store.read(queries.holds.counts) == {}


def test_a_host_is_neither_probed_nor_held_for_a_closed_job(store):
    store.queue(store.batch(job=add_job(store, hours=["Sun"])), 1, host="erp:443")
    store.do(table.place, scopes.host("default", "erp:443"), HoldKind.HOST_DOWN, "Down.")
    store.now += 5
    assert without_a_tick(store) == []
    assert held(store) == [("outside_hours", "job", "invoices")]


def test_max_running_counts_over_all_of_a_jobs_batches(store):
    job = add_job(store, max_running=3)
    narrow, wide = store.batch(4, job=job, max_running=1), store.batch(4, job=job)
    free = store.batch(1)
    chosen = store.startable()
    by_batch = Counter(store.row(schema.tasks, key).batch for key in chosen)
    assert by_batch == {narrow: 1, wide: 2, free: 1}
    attempts = [store.start(key) for key in chosen]
    (late,) = store.queue(store.batch(job=job), 1)
    assert store.startable() == [] and causes(store) == {"max_running": 6}
    assert store.refusal(late) == "The job allows 3 tasks to run at once."
    edit(store, job, max_running=4)
    assert without_a_tick(store) == [late]
    edit(store, job, max_running=2)
    store.end(attempts[0])
    assert without_a_tick(store) == []
    store.end(attempts[1])
    assert len(without_a_tick(store)) == 1


def test_a_batch_that_is_given_a_job_brings_its_running_and_queued_tasks(store):
    batch, job = store.batch(), add_job(store, max_running=1)
    store.running(batch)
    store.queue(batch, 2)
    store.do(lambda tx: queries.batches.change(tx, batch, job=job))
    assert store.startable() == [] and causes(store) == {"max_running": 2}


def test_a_full_job_hides_no_probe(store):
    job = add_job(store, max_running=1)
    store.running(store.batch(job=job))
    for _ in range(25):
        store.batch(1, job=job, task={"host": "erp:443"})
    probe = store.queue(store.batch(), 1, host="erp:443")
    store.do(table.place, scopes.host("default", "erp:443"), HoldKind.HOST_DOWN, "Down.")
    store.now += 5
    assert store.startable() == probe


def count_statements(store, work):
    with store.database.writing() as tx, statements_run(store.database) as seen:
        work(tx)
        return len(seen)


def test_choosing_takes_no_more_statements_for_more_closed_or_full_batches(store):
    full = add_job(store, max_running=1)
    store.running(store.batch(job=full))
    store.batch(9, task={"priority": -1})

    def statements_with(more):
        for _ in range(more):
            store.batch(1, job=full)
            store.batch(1, job=add_job(store, name=None, hours=["Sun"]))
            store.running(store.batch(1, max_running=1))
        assert len(store.startable(5)) == 5
        choose = count_statements(store, lambda tx: fair_order.startable(tx, RULES, 5))
        return choose, count_statements(store, lambda tx: upkeep.tick(tx, RULES))

    assert statements_with(2) == statements_with(12)


def test_a_project_with_no_daily_budget_adds_nothing_to_a_tick(store):
    before = count_statements(store, lambda tx: upkeep.tick(tx, RULES))
    store.batch(1, project="other")
    assert count_statements(store, lambda tx: upkeep.tick(tx, RULES)) == before


def test_a_job_that_fails_in_each_small_batch_is_held_though_its_host_works(store, configure):
    configure(max_consecutive_failures=3)
    job = add_job(store)
    for _ in range(3):
        store.end(*store.running(store.batch(job=job), host="erp:443"), Reason.CHECK_FAILED)
        store.end(*store.running(store.batch(), host="erp:443"))
    today = store.batch(1, job=job, task={"host": "erp:443"})
    other = store.queue(store.batch(), 1, host="erp:443")
    assert store.startable() == other and causes(store) == {"failures": 1, "pods": 1}
    assert store.hold(today).message.startswith("3 of the job's tasks failed in a row")
    resume(store, today)
    store.end(*store.running(today), Reason.CHECK_FAILED)
    assert held(store) == []


@pytest.mark.parametrize(
    ("reason", "columns", "is_held"),
    [
        (Reason.GAVE_UP, {}, True),
        (Reason.GAVE_UP, {"outcome": "no_such_customer"}, False),
        (Reason.GAVE_UP, {"duplicate_of": "earlier/1"}, False),
        (Reason.CONFLICT, {}, False),
    ],
)
def test_outcomes_copies_and_conflicts_do_not_count_towards_a_hold(store, reason, columns, is_held):
    for key in store.queue(store.batch(1, job=add_job(store)), 10, **columns):
        store.do(breaker.note_result, store.read(queries.tasks.get, key), reason)
    assert bool(held(store)) == is_held


def test_a_new_batch_with_a_budget_goes_by_what_its_job_has_cost(store):
    store.learn()
    job = add_job(store)
    for attempt in store.running(store.batch(job=job), 3):
        store.spend(attempt, 0.02)
        store.end(attempt)
    known, unknown = (store.batch(5, job=each, max_cost_usd=0.5) for each in (job, 0))
    started = Counter(store.row(schema.tasks, key).batch for key in store.startable())
    assert started == {known: 5, unknown: 1}


def test_duplicates_and_tasks_that_wait_have_causes_of_their_own(store):
    batch = store.batch()
    add_duplicate(store, batch)
    (waiting,) = store.queue(batch, 1, queued_at=store.now + 30)
    assert store.startable() == [] and store.hold(batch) is None
    assert causes(store) == {"duplicate": 1, "already_done_wait": 1}
    assert store.read(read_gauges, RULES, [], None)[catalogue.QUEUE_AGE] == {(): 0}
    ready = store.queue(batch, 1)
    assert store.startable() == ready
    store.do(table.place, scopes.batch("default", batch), HoldKind.MANUAL, "Paused.")
    assert causes(store) == {"duplicate": 1, "manual": 2}
    resume(store, batch)
    store.now += 30
    assert without_a_tick(store) == [waiting, *ready]


def test_a_batch_of_duplicates_is_not_stopped_by_its_own_failures(store):
    batch = store.batch()
    add_duplicate(store, batch)
    store.do(table.place, scopes.batch("default", batch), HoldKind.FAILURES, "Failed.")
    assert store.hold(batch) is None and held(store) == []


def test_a_budget_that_cannot_pay_for_a_waiting_task_is_held_before_its_time_comes(store):
    batch = store.batch(max_cost_usd=1, cost_usd=1)
    store.queue(batch, 1, queued_at=store.now + 30)
    assert store.hold(batch).kind == "batch_budget"
