import json

import pytest
from pytest import approx

from controller.permits import ledger
from controller.store import tables
from deskfleet.schema.pod_protocol import Call, ErrorKind
from deskfleet.schema.result import Reason, Tokens
from deskfleet.schema.task import DEFAULT_MODEL
from tests.support.permit_store import MODELS

USAGE = Tokens(input=1000, cache_read=50_000, cache_write=4000, cache_write_1h=2000, output=300)
COST = 0.002 + 0.005 + 0.01 + 0.008 + 0.003


def totals(books, name):
    rows = [row for row in books.rows(tables.totals) if row.name == name]
    return [(json.loads(row.labels), row.value) for row in rows]


@pytest.fixture
def attempt(books):
    """It holds a permit that reserves five cents."""
    (task,) = books.queue(books.batch(), 1)
    attempt = books.start(task, labels={"team": "claims"})
    assert books.granted([attempt])
    return attempt


def test_a_call_reported_again_is_counted_once_everywhere(books, attempt):
    call = books.settle(attempt, tokens=USAGE)
    lease = books.row(tables.leases, attempt)
    assert books.granted([attempt])
    books.do(ledger.settle_calls, MODELS, [(lease, call), (lease, call)])

    (task,), (batch,), (minute,) = map(books.rows, (tables.tasks, tables.batches, tables.minutes))
    today = books.read(ledger.cost_today, "default")
    assert [task.cost_usd, batch.cost_usd, minute.cost_usd, today] == approx([COST] * 4)
    assert {kind: getattr(task, f"{kind}_tokens") for kind, _ in USAGE} == dict(USAGE)
    assert {labels["kind"]: n for labels, n in totals(books, "tokens")} == dict(USAGE)
    labels = {"model": DEFAULT_MODEL, "project": "default", "label_team": "claims"}
    assert totals(books, "cost_usd") == [(labels, approx(COST))]
    assert totals(books, "model_requests") == [({"model": DEFAULT_MODEL}, 1)]
    assert task.unconfirmed_usd == 0


def test_calls_settled_together_each_reach_their_own_task(books):
    attempts = books.running(books.batch(), 2) + books.running(books.batch(project="other"))
    assert books.granted(attempts) == attempts
    calls = [
        (books.row(tables.leases, attempt), Call(permit=0, tokens=Tokens(output=output)))
        for attempt, output in zip(attempts, (100, 200, 400), strict=True)
    ]
    books.do(ledger.settle_calls, MODELS, calls + calls)
    assert sorted(task.cost_usd for task in books.rows(tables.tasks)) == approx([1e-3, 2e-3, 4e-3])
    assert sorted(batch.cost_usd for batch in books.rows(tables.batches)) == approx([3e-3, 4e-3])
    assert books.read(ledger.cost_today, "other") == approx(4e-3)


def test_a_refused_call_costs_nothing_and_counts_as_an_error(books, attempt):
    books.settle(attempt, error=ErrorKind.OVERLOADED)
    books.end(attempt, Reason.MODEL_ERROR)
    (task,) = books.rows(tables.tasks)
    assert (task.cost_usd, task.unconfirmed_usd) == (0, 0)
    assert totals(books, "errors") == [({"source": "model", "kind": "overloaded"}, 1)]


def test_a_dead_pods_reservation_becomes_unconfirmed_spending_once(books, attempt):
    lease = books.row(tables.leases, attempt)
    books.end(attempt, Reason.INTERRUPTED)
    books.do(ledger.abandon_permits, lease)
    (task,), (batch,) = books.rows(tables.tasks), books.rows(tables.batches)
    assert [task.unconfirmed_usd, batch.unconfirmed_usd] == approx([0.05, 0.05])
    assert totals(books, "unconfirmed_usd") == [({"project": "default"}, approx(0.05))]
    assert task.cost_usd == 0


@pytest.mark.parametrize(
    ("seen", "cost", "unconfirmed"),
    [(Tokens(), 0, 0.05), (Tokens(cache_read=4000, output=1000), 0.0104, 0.03)],
    ids=["before its first event", "after its prompt was priced"],
)
def test_a_cut_stream_leaves_unconfirmed_only_what_is_unknown(
    books, attempt, seen, cost, unconfirmed
):
    books.settle(attempt, tokens=seen, confirmed=False, error=ErrorKind.CUT_STREAM)
    (task,) = books.rows(tables.tasks)
    assert [task.cost_usd, task.unconfirmed_usd] == approx([cost, unconfirmed])


def test_a_permit_that_is_never_reported_is_written_off_at_the_next(books, attempt):
    following = books.request(attempt).model_copy(update={"index": 1})
    assert books.round({attempt: following}).answers[attempt].verdict == "granted"
    assert books.rows(tables.tasks)[0].unconfirmed_usd == approx(0.05)


def test_a_model_that_lost_its_price_is_never_counted_as_free(books, attempt):
    books.change(tables.leases, attempt, model="withdrawn")
    books.settle(attempt, tokens=USAGE)
    assert books.rows(tables.tasks)[0].unconfirmed_usd == approx(0.05)
    assert "no price" in books.ask(attempt).message


def test_todays_cost_starts_again_at_midnight_utc(books, attempt):
    books.settle(attempt, tokens=USAGE)
    books.now += 12 * 3600 - 1
    assert books.read(ledger.cost_today, "default") == approx(COST)
    books.now += 1
    assert books.read(ledger.cost_today, "default") == 0
