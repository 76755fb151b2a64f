import pytest

from controller.permits import ledger
from controller.rate_limits.shared_state import rate_limits
from controller.rate_limits.token_bucket import USE_MEMORY_S
from controller.store import schema
from deskfleet.schema.pod_protocol import Call, ErrorKind
from deskfleet.schema.result import Reason, Tokens
from deskfleet.schema.task import DEFAULT_MODEL
from tests.support.permit_store import MODELS, limit_headers
from tests.support.statements import statements_run


def grant_in_turn(store, attempts, every_s=0.5):
    """When each attempt got its permit, in the order they did."""
    times = {}
    while waiting := [attempt for attempt in attempts if attempt not in times]:
        times |= dict.fromkeys(store.granted(waiting), store.now)
        store.now += every_s
    return times


def test_asking_again_gives_the_same_permit_and_reserves_it_once(store):
    first, second = store.running(store.batch(max_cost_usd=0.101), 2)
    assert [store.ask(first).max_tokens for _ in range(3)] == [4000] * 3
    assert store.ask(second).max_tokens == 4000


def test_a_late_copy_of_an_old_request_disturbs_nothing(store):
    (attempt,) = store.running(store.batch())
    old = store.request(attempt)
    store.spend(attempt, 0.01)
    assert store.granted([attempt])
    assert store.round({attempt: old}).answers[attempt].verdict == "wait"
    store.settle(attempt, tokens=Tokens(output=1000))
    (task,) = store.rows(schema.tasks)
    assert [task.cost_usd, task.unconfirmed_usd] == pytest.approx([0.02, 0])


def test_an_attempt_without_a_lease_gets_no_permit(store):
    (attempt,) = store.running(store.batch())
    store.end(attempt)
    result = store.round({attempt: store.request(attempt)})
    assert (result.lost, result.answers) == ({attempt}, {})


@pytest.mark.parametrize("scope", ["task", "batch", "project", "fleet"])
def test_max_tokens_is_lowered_to_fit_a_budget_but_not_below_1024(store, configure, scope):
    budget = {scope: 0.030005}
    store.daily_budget("default", budget.get("project"))
    configure(daily_budget_usd=budget.get("fleet", ""))
    batch = store.batch(max_cost_usd=budget.get("batch"))
    (attempt,) = store.running(batch, max_cost_usd=budget.get("task"), acted=True)

    assert store.ask(attempt).max_tokens == 2000
    store.settle(attempt, tokens=Tokens(output=976))
    assert store.ask(attempt).max_tokens == 1024
    store.settle(attempt, tokens=Tokens(output=1))
    answer = store.ask(attempt)
    assert answer.verdict == "over_budget"
    assert answer.message.startswith(f"The {scope}'s ")


def test_a_pod_waits_for_anothers_reservation_rather_than_fail_or_be_cut_short(store):
    first, second = store.running(store.batch(max_cost_usd=0.09), 2)
    assert store.granted([first, second]) == [first]
    assert store.ask(second) is None
    store.settle(first, tokens=Tokens(output=100))
    assert store.ask(second).max_tokens == 4000


def test_small_calls_do_not_slip_past_a_large_one_that_waits_for_money(store):
    holder, large, small = store.running(store.batch(max_cost_usd=0.2), 3)
    assert store.granted([holder])
    assert store.ask(large, prompt_tokens=60_000) is None
    store.now += 1
    assert store.ask(small) is None
    store.settle(holder)
    assert store.ask(large, prompt_tokens=60_000).verdict == "granted"


def test_what_a_dead_pod_may_have_spent_counts_against_the_budget(store):
    dead, alive = store.running(store.batch(max_cost_usd=0.06), 2, acted=True)
    assert store.granted([dead, alive]) == [dead]
    store.end(dead, Reason.INTERRUPTED)
    assert store.ask(alive).verdict == "over_budget"


@pytest.mark.parametrize(("whose", "verdict"), [("batch", "give_back"), ("task", "over_budget")])
def test_only_its_own_budget_uses_up_a_task_that_has_not_acted(store, whose, verdict):
    budget = {whose: 0.01}
    batch = store.batch(max_cost_usd=budget.get("batch"))
    (attempt,) = store.running(batch, max_cost_usd=budget.get("task"))
    assert store.ask(attempt).verdict == verdict


def test_projects_share_a_rate_limit_whatever_their_pods_and_priorities(store):
    store.learn(requests=120)
    many = store.running(store.batch(project="many"), 12, priority=9)
    few = store.running(store.batch(project="few"), 2)
    grants = []
    while len(grants) < 60:
        for attempt in store.granted(many + few):
            store.settle(attempt, headers=limit_headers(requests=120))
            grants.append(attempt in few)
        store.now += 0.5
    assert 0.45 <= sum(grants) / len(grants) <= 0.55


def test_a_projects_daily_budget_spans_its_batches_and_no_others(store):
    store.daily_budget("default", 0.06)
    projects = ("default", "default", "other")
    first, second, other = (store.running(store.batch(project=name))[0] for name in projects)
    assert store.granted([first, second, other]) == [first, other]


def test_limits_are_learnt_from_headers_and_scaled_by_the_operator(store, configure):
    configure(rate_share=0.5, output_tokens_per_minute=1000)
    store.learn(requests=600, input_tokens=100_000, output_tokens=20_000)
    limits = store.read(rate_limits)
    assert {limit.kind: limit.per_minute for limit in limits} == {
        "requests": 300,
        "input_tokens": 50_000,
        "output_tokens": 1000,
    }
    assert all(0 < limit.used_share <= 1 for limit in limits)


@pytest.mark.parametrize(("reserves", "running"), [(True, 4000 + 4000), (False, 4000 + 3000)])
def test_a_combined_limit_is_counted_as_the_models_provider_does(
    store, configure, monkeypatch, reserves, running
):
    counting = {"output_weight": 10, "reserves_max_tokens": reserves}
    monkeypatch.setitem(MODELS, DEFAULT_MODEL, MODELS[DEFAULT_MODEL].model_copy(update=counting))
    configure(tokens_per_minute=600_000)

    def counted():
        (limit,) = store.read(rate_limits)
        assert (limit.kind, limit.learned) == ("tokens", False)
        return limit.used_share * limit.per_minute / 60 * USE_MEMORY_S

    (attempt,) = store.running(store.batch())
    assert store.granted([attempt])
    assert counted() == pytest.approx(running)
    store.settle(attempt, tokens=Tokens(cache_write=1500, cache_read=9000, output=100))
    assert counted() == pytest.approx(1500 + 1000)


def test_a_limit_that_refusals_teach_is_stored_shown_and_holds_tasks_back(store):
    store.learn(are_stated=False)
    batch = store.batch()
    attempts, (queued,) = store.running(batch, 30), store.queue(batch, 1)
    assert attempts[0] in store.granted(attempts[:3])
    assert (store.read(rate_limits), store.refusal(queued)) == ([], None)
    store.settle(attempts[0], error=ErrorKind.RATE_LIMITED)
    (limit,) = store.read(rate_limits)
    assert (limit.kind, limit.learned) == ("requests", True)
    assert "rate limit" in store.refusal(queued)


def test_each_model_has_its_own_limits(store):
    store.learn(requests=6)
    batch = store.batch()
    assert len(store.granted(store.running(batch, 3))) == 1
    assert len(store.granted(store.running(batch, 3, model="claude-opus-5-5"))) == 3


def test_higher_priority_goes_first_and_equals_go_in_order_of_asking(store):
    store.learn(requests=60)
    batch = store.batch()
    busy, late, early = store.running(batch, 3)
    (urgent,) = store.running(batch, priority=5)
    assert store.granted([busy])
    for attempt in (early, late, urgent):
        assert store.ask(attempt) is None
        store.now += 0.1
    assert list(grant_in_turn(store, [late, early, urgent])) == [urgent, early, late]


def test_a_request_keeps_its_place_across_controllers_until_its_pod_is_gone(store):
    store.learn(requests=120)
    busy, elsewhere, here = store.running(store.batch(), 3)
    assert store.granted([busy])
    assert store.ask(elsewhere) is None
    store.now += 2
    assert store.ask(here) is None
    store.now += 4
    assert store.ask(here).verdict == "granted"


def test_one_429_holds_thirty_pods_for_as_long_as_it_says_and_they_return_spread_out(store):
    store.learn()
    attempts = store.running(store.batch(), 30)
    assert store.granted(attempts) == attempts
    refused_at = store.now
    for attempt in attempts:
        headers = limit_headers(requests=600)
        store.settle(attempt, error=ErrorKind.RATE_LIMITED, retry_after_s=150, headers=headers)
    for store.now in (refused_at, refused_at + 75, refused_at + 149.9):
        assert store.granted(attempts) == []

    times = list(grant_in_turn(store, attempts, every_s=0.25).values())
    assert max(map(times.count, times)) <= 2
    assert 3 < times[-1] - times[0] < 20
    errors = [row.value for row in store.rows(schema.totals) if "rate_limited" in row.labels]
    assert errors == [30]


def test_many_pods_take_no_more_statements_than_two(store):
    store.learn()
    store.daily_budget("default", 1000)
    batch = store.batch(max_cost_usd=1000)

    def statements_for(count):
        attempts = store.running(batch, count)
        calls = [(store.row(schema.leases, attempt), Call(permit=0)) for attempt in attempts]
        with statements_run(store.database) as seen:
            assert len(store.granted(attempts)) == count
            store.do(ledger.settle_calls, MODELS, calls)
        return len(seen)

    assert statements_for(40) == statements_for(2)
