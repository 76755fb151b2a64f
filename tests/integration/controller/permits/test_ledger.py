import json

import pytest
from pytest import approx

from controller.permits import ledger
from controller.store import schema
from deskfleet.schema.pod_protocol import Call, ErrorKind
from deskfleet.schema.result import Reason, Tokens
from deskfleet.schema.task import DEFAULT_MODEL
from tests.support.permit_store import MODELS

USAGE = Tokens(input=1000, cache_read=50_000, cache_write=4000, cache_write_1h=2000, output=300)
COST = 0.002 + 0.005 + 0.01 + 0.008 + 0.003


def totals(store, name):
    rows = [row for row in store.rows(schema.totals) if row.name == name]
    return [(json.loads(row.labels), row.value) for row in rows]


@pytest.fixture
def attempt(store):
    """It holds a permit that reserves five cents."""
    (task,) = store.queue(store.batch(), 1)
    attempt = store.start(task, labels={"team": "claims"})
    assert store.granted([attempt])
    return attempt


def test_a_call_reported_again_is_counted_once_everywhere(store, attempt):
    call = store.settle(attempt, tokens=USAGE)
    lease = store.row(schema.leases, attempt)
    assert store.granted([attempt])
    store.do(ledger.settle_calls, MODELS, [(lease, call), (lease, call)])

    (task,), (batch,), (minute,) = map(store.rows, (schema.tasks, schema.batches, schema.minutes))
    today = store.read(ledger.cost_today, "default")
    assert [task.cost_usd, batch.cost_usd, minute.cost_usd, today] == approx([COST] * 4)
    assert {kind: getattr(task, f"{kind}_tokens") for kind, _ in USAGE} == dict(USAGE)
    assert {labels["kind"]: n for labels, n in totals(store, "tokens")} == dict(USAGE)
    labels = {"model": DEFAULT_MODEL, "project": "default", "label_team": "claims"}
    assert totals(store, "cost_usd") == [(labels, approx(COST))]
    assert totals(store, "model_requests") == [({"model": DEFAULT_MODEL}, 1)]
    assert task.unconfirmed_usd == 0


def test_calls_settled_together_each_reach_their_own_task(store):
    attempts = store.running(store.batch(), 2) + store.running(store.batch(project="other"))
    assert store.granted(attempts) == attempts
    calls = [
        (store.row(schema.leases, attempt), Call(permit=0, tokens=Tokens(output=output)))
        for attempt, output in zip(attempts, (100, 200, 400), strict=True)
    ]
    store.do(ledger.settle_calls, MODELS, calls + calls)
    assert sorted(task.cost_usd for task in store.rows(schema.tasks)) == approx([1e-3, 2e-3, 4e-3])
    assert sorted(batch.cost_usd for batch in store.rows(schema.batches)) == approx([3e-3, 4e-3])
    assert store.read(ledger.cost_today, "other") == approx(4e-3)


def test_a_refused_call_costs_nothing_and_counts_as_an_error(store, attempt):
    store.settle(attempt, error=ErrorKind.OVERLOADED)
    store.end(attempt, Reason.MODEL_ERROR)
    (task,) = store.rows(schema.tasks)
    assert (task.cost_usd, task.unconfirmed_usd) == (0, 0)
    assert totals(store, "errors") == [({"source": "model", "kind": "overloaded"}, 1)]


def test_a_dead_pods_reservation_becomes_unconfirmed_spending_once(store, attempt):
    lease = store.row(schema.leases, attempt)
    store.end(attempt, Reason.INTERRUPTED)
    store.do(ledger.abandon_permits, lease)
    (task,), (batch,) = store.rows(schema.tasks), store.rows(schema.batches)
    assert [task.unconfirmed_usd, batch.unconfirmed_usd] == approx([0.05, 0.05])
    assert totals(store, "unconfirmed_usd") == [({"project": "default"}, approx(0.05))]
    assert task.cost_usd == 0


@pytest.mark.parametrize(
    ("seen", "cost", "unconfirmed"),
    [(Tokens(), 0, 0.05), (Tokens(cache_read=4000, output=1000), 0.0104, 0.03)],
    ids=["before its first event", "after its prompt was priced"],
)
def test_a_cut_stream_leaves_unconfirmed_only_what_is_unknown(
    store, attempt, seen, cost, unconfirmed
):
    store.settle(attempt, tokens=seen, confirmed=False, error=ErrorKind.CUT_STREAM)
    (task,) = store.rows(schema.tasks)
    assert [task.cost_usd, task.unconfirmed_usd] == approx([cost, unconfirmed])


def test_a_permit_that_is_never_reported_is_written_off_at_the_next(store, attempt):
    following = store.request(attempt).model_copy(update={"index": 1})
    assert store.round({attempt: following}).answers[attempt].verdict == "granted"
    assert store.rows(schema.tasks)[0].unconfirmed_usd == approx(0.05)


def test_a_model_that_lost_its_price_is_never_counted_as_free(store, attempt):
    store.change(schema.leases, attempt, model="withdrawn")
    store.settle(attempt, tokens=USAGE)
    assert store.rows(schema.tasks)[0].unconfirmed_usd == approx(0.05)
    assert "no price" in store.ask(attempt).message


def test_todays_cost_starts_again_at_midnight_utc(store, attempt):
    store.settle(attempt, tokens=USAGE)
    store.now += 12 * 3600 - 1
    assert store.read(ledger.cost_today, "default") == approx(COST)
    store.now += 1
    assert store.read(ledger.cost_today, "default") == 0
