import pytest

from controller.budgets.enforcement import Budget
from controller.budgets.forecast import Forecaster
from controller.holds import kinds, pauses
from controller.store import queries, schema, scopes
from deskfleet.schema.pod_protocol import AccountProblem, ErrorKind
from deskfleet.schema.result import Reason, Tokens
from tests.support.permit_store import MODELS, limit_headers

AMPLE = limit_headers(requests=10**6)


def finish_one(store, batch, usd=0.0, reason=None):
    (attempt,) = store.running(batch)
    if usd:
        store.spend(attempt, usd)
    store.end(attempt, reason)


def report_problem(store, attempt, problem=AccountProblem.NO_CREDIT):
    store.settle(attempt, error=ErrorKind.ACCOUNT, account_problem=problem, message="No funds.")


def test_priority_comes_first_and_then_batches_alternate(store):
    large, small = store.batch(), store.batch()
    store.running(large, 2)
    a, b = store.queue(large, 5), store.queue(small, 3)
    (urgent,) = store.queue(large, 1, priority=1)
    assert store.startable(6) == [urgent, b[0], b[1], b[2], a[0], a[1]]


def test_only_batch_means_that_batch_of_the_default_project(store):
    store.batch(2, name="mine", project="other")
    store.batch(2)
    mine = store.queue(store.batch(name="mine"), 2)
    assert store.startable(only_batch="mine") == mine


def test_max_running_counts_tasks_that_wait_for_a_person(store):
    batch = store.batch(max_running=5)
    attempts = store.running(batch, 3)
    store.change(schema.batches, batch, running=2, waiting=1)
    queued = store.queue(batch, 10)
    assert store.startable() == queued[:2]
    for key in queued[:2]:
        assert store.refusal(key) is None
        store.start(key)
    assert (store.startable(), store.hold(batch)) == ([], None)
    assert "5 tasks" in store.refusal(queued[2])
    store.end(attempts[0])
    assert store.startable() == [queued[2]]


def test_tasks_that_the_rate_limit_cannot_feed_stay_queued(store):
    store.learn(requests=120)
    batch = store.batch(200)
    fed = store.startable()
    assert 2 < len(fed) < 12
    attempts = [store.start(key) for key in fed]
    assert (store.startable(), store.hold(batch)) == ([], None)
    assert "rate limits" in store.refusal(fed[-1] + 1)

    other_model = store.queue(batch, 2, model="claude-opus-5-5")
    assert store.startable() == other_model
    store.end(attempts[0])
    assert store.startable() == [fed[-1] + 1, *other_model]


def test_a_model_at_its_limit_does_not_hide_other_models_behind_a_long_queue(store):
    store.learn(requests=120)
    batch = store.batch(300)
    for _ in range(30):
        store.batch(1)
    for key in store.startable():
        store.start(key)
    behind = store.queue(batch, 1, model="claude-opus-5-5")
    behind += store.queue(store.batch(), 1, model="claude-opus-5-5", priority=-1)
    assert store.startable(3) == behind


def test_the_time_after_a_tasks_last_call_counts_toward_how_many_may_run(store):
    store.learn(requests=600)
    batch = store.batch(500)
    before = len(store.startable())
    (attempt,) = store.running(batch)
    assert store.granted([attempt])
    store.settle(attempt)
    store.now += 40
    store.end(attempt)
    assert len(store.startable()) > 3 * before


def test_until_the_limits_are_known_pods_may_start_but_few_tasks_do(store):
    queued = store.queue(store.batch(), 200)
    assert store.startable() == queued
    attempts = [store.start(key) for key in queued[:16]]
    assert store.startable() == [] and "rate limits" in store.refusal(queued[16])
    assert store.granted(attempts[:1])
    assert store.startable() == []
    store.settle(attempts[0], headers=AMPLE)
    assert store.startable() == queued[16:]


def test_tasks_that_have_long_made_no_call_leave_their_place_to_others(store):
    store.learn(requests=120)
    store.batch(200)
    for key in store.startable():
        store.start(key)
    store.now += 61
    assert store.startable()


def test_no_task_starts_during_a_long_429(store):
    batch = store.batch(5)
    (attempt,) = store.running(batch)
    assert store.granted([attempt])
    store.settle(attempt, error=ErrorKind.RATE_LIMITED, retry_after_s=150)
    assert store.startable() == []
    store.now += 150
    assert store.startable()


@pytest.mark.parametrize(("budget", "starting"), [(0.01, 0), (0.1, 1), (2, 4), (100, 50)])
def test_with_no_finished_task_to_judge_by_a_small_budget_starts_few(store, budget, starting):
    batch = store.batch(50, max_cost_usd=budget)
    assert len(store.startable()) == starting
    assert (store.hold(batch) is not None) == (starting == 0)


def test_tasks_own_budgets_bound_what_they_are_expected_to_cost(store):
    store.batch(50, max_cost_usd=1.001, task={"max_cost_usd": 0.05})
    assert len(store.startable()) == 20


def test_a_task_starts_only_if_the_budget_covers_it_and_those_running(store):
    store.learn()
    batch = store.batch(max_cost_usd=1)
    for _ in range(5):
        finish_one(store, batch, 0.1)
    queued = store.queue(batch, 20)
    assert store.startable() == queued[:4]
    for key in queued[:4]:
        store.start(key)
    assert "too little" in store.refusal(queued[4])
    assert (store.startable(), store.hold(batch)) == ([], None)


def test_a_daily_budget_counts_the_running_tasks_of_every_batch_and_model(store):
    store.learn()
    store.daily_budget("default", 1)
    first, second = store.batch(), store.batch(10, task={"max_cost_usd": 0.11})
    store.running(first, 2, max_cost_usd=0.1)
    store.running(first, 1, max_cost_usd=0.2, model="claude-opus-5-5")
    store.running(second, 1, max_cost_usd=0.2)
    store.running(store.batch(project="another", max_cost_usd=9), 3)
    assert len(store.startable()) == 3


def test_a_daily_budget_goes_by_what_earlier_small_batches_cost(store):
    store.learn()
    store.daily_budget("default", 5 + 5 * 0.88)
    for _ in range(5):
        finish_one(store, store.batch(), 0.88)
    for _ in range(20):
        store.batch(1)
    assert len(store.startable()) == 5


def test_other_batches_costs_hold_no_batch_for_ever(store):
    store.learn()
    finish_one(store, store.batch(), 3)
    store.now += 86_400
    store.daily_budget("default", 1)
    batch = store.batch(5, max_cost_usd=0.5)
    assert (len(store.startable()), store.hold(batch)) == (1, None)


def test_a_task_cut_short_does_not_make_the_rest_look_cheap(store):
    batch = store.batch(50, max_cost_usd=2)
    finish_one(store, batch, 0.001, Reason.CANCELLED)
    assert len(store.startable()) == 4


def test_a_spent_budget_keeps_the_queue_until_it_is_raised(store):
    batch = store.batch(3, max_cost_usd=0.25)
    finish_one(store, batch, 0.2)
    assert store.startable() == []
    assert store.hold(batch).model_dump(include={"kind", "message"}) == {
        "kind": "batch_budget",
        "message": "The batch's budget of $0.25 has $0.05 left, and the next task needs about "
        "$0.31. Queued tasks are kept until it is raised.",
    }
    store.change(schema.batches, batch, max_cost_usd=5)
    assert (len(store.startable()), store.hold(batch)) == (3, None)


def test_a_first_task_that_runs_out_of_budget_is_not_followed_by_another(store):
    batch = store.batch(3, max_cost_usd=0.2)
    (attempt,) = store.running(batch, acted=True)
    store.spend(attempt, 0.1)
    assert store.ask(attempt, prompt_tokens=40_000).verdict == "over_budget"
    store.end(attempt, Reason.BUDGET)
    assert (store.startable(), store.hold(batch).kind) == ([], "batch_budget")


@pytest.mark.parametrize("scope", ["project", "fleet"])
def test_a_daily_budget_holds_tasks_until_the_next_day(store, configure, scope):
    if scope == "project":
        store.daily_budget("default", 1)
    else:
        configure(daily_budget_usd=1)
    batch = store.batch(1)
    assert store.fleet_hold("default") is None
    finish_one(store, batch, 0.6)
    assert store.startable() == []
    assert store.hold(batch) == store.fleet_hold("default")
    assert store.hold(batch).kind == "daily_budget"
    assert f"The {scope}'s daily budget of $1.00" in store.hold(batch).message
    store.now += 12 * 3600
    assert (len(store.startable()), store.hold(batch)) == (1, None)


@pytest.mark.parametrize("problem", [p for p in AccountProblem if "model" not in p])
def test_an_account_problem_pauses_the_fleet_by_name_and_fails_nothing(store, problem):
    batch = store.batch()
    queued, attempts = store.queue(batch, 50), store.running(batch, 3, acted=True)
    assert store.granted(attempts[:1])
    report_problem(store, attempts[0], problem)

    hold = store.hold(batch)
    assert hold.kind == problem.value and hold.message.endswith("The API said: No funds.")
    assert hold == store.fleet_hold("another project")
    assert store.refusal(queued[0]) == hold.message
    assert store.startable() == []
    assert store.round({a: store.request(a) for a in attempts}).answers == {}

    store.do(pauses.resume_fleet)
    assert store.granted(attempts) == attempts
    store.settle(attempts[0], headers=AMPLE)
    assert store.startable() == queued


def test_one_call_at_a_time_tries_the_account_again_until_it_is_fixed(store):
    batch = store.batch(1)
    first, earlier, *others = store.running(batch, 4, acted=True)
    assert store.granted([first, earlier]) == [first, earlier]
    report_problem(store, first)
    store.settle(earlier)
    assert store.hold(batch).kind == "no_credit"

    waiting = [first, earlier, *others]
    for is_fixed in (False, True):
        store.now += kinds.USUAL_PROBE_S
        (probe,) = store.granted(waiting)
        assert store.granted([attempt for attempt in waiting if attempt != probe]) == []
        if is_fixed:
            store.settle(probe, tokens=Tokens(input=1), headers=AMPLE)
        else:
            report_problem(store, probe)
    store.now += 1
    assert store.hold(batch) is None
    assert sorted(store.granted(waiting)) == waiting


def test_a_task_that_has_acted_does_not_keep_a_new_pod_with_a_new_key_from_probing(store):
    batch = store.batch()
    queued, (stale,) = store.queue(batch, 3), store.running(batch, acted=True)
    assert store.granted([stale])
    report_problem(store, stale, AccountProblem.BAD_KEY)
    store.now += kinds.USUAL_PROBE_S
    assert store.granted([stale])
    report_problem(store, stale, AccountProblem.BAD_KEY)

    (key,) = store.startable()
    probe = store.start(key)
    queued.remove(key)
    assert store.startable() == [] and store.granted([stale, probe]) == [probe]
    store.settle(probe, tokens=Tokens(input=1))
    assert (store.hold(batch), store.startable()) == (None, queued)

    request = store.request(stale).model_copy(update={"after_failure": True})
    store.now += 1
    store.spend(probe, 0.01)
    assert store.round({stale: request}).answers[stale].others_succeeded


def test_a_batchs_own_hold_does_not_hide_why_its_running_tasks_wait(store):
    batch = store.batch(1)
    (attempt,) = store.running(batch)
    store.do(pauses.pause_batch, store.row(schema.batches, batch))
    assert store.granted([attempt])
    report_problem(store, attempt)
    assert store.hold(batch).kind == "no_credit"


def test_a_pause_by_hand_starts_nothing_and_lets_running_tasks_finish(store):
    paused, other = store.batch(1), store.batch()
    (attempt,), others = store.running(paused), store.queue(other, 1)
    store.do(pauses.pause_batch, store.row(schema.batches, paused))
    assert (store.startable(), store.hold(paused).kind) == (others, "manual")
    store.do(pauses.pause_fleet)
    store.spend(attempt, 0.01)
    assert (store.startable(), store.hold(other).kind) == ([], "manual")
    store.do(pauses.resume_fleet)
    assert store.startable() == others
    store.do(pauses.resume_batch, store.row(schema.batches, paused))
    assert len(store.startable()) == 2


def test_a_run_of_failures_pauses_the_batch_and_keeps_its_queue(store, configure):
    configure(max_consecutive_failures=3)
    batch, failed = store.batch(), Reason.CHECK_FAILED
    queued = store.queue(batch, 2)
    for reason in (failed, failed, None, failed, Reason.CANCELLED, Reason.DENIED, failed):
        finish_one(store, batch, reason=reason)
        assert store.hold(batch) is None
    finish_one(store, batch, reason=Reason.GAVE_UP)
    hold = store.hold(batch)
    assert (
        hold.kind == "failures" and "3 tasks failed in a row, the last as gave_up" in hold.message
    )
    assert (store.startable(), store.refusal(queued[0])) == ([], hold.message)

    store.do(pauses.resume_batch, store.row(schema.batches, batch))
    finish_one(store, batch, reason=failed)
    assert store.startable() == queued


def test_the_pause_on_failures_can_be_switched_off(store, configure):
    configure(max_consecutive_failures=0)
    batch = store.batch(1)
    for _ in range(11):
        finish_one(store, batch, reason=Reason.GAVE_UP)
    assert store.hold(batch) is None


@pytest.mark.parametrize(("hosts", "scope"), [(["erp:443"], "host"), (["a:1", "b:1"], "project")])
def test_failures_are_counted_across_batches_of_one_task(store, hosts, scope):
    batches = [store.batch(1, task={"host": hosts[n % len(hosts)]}) for n in range(30)]
    stranger = store.queue(store.batch(project="other"), 1, host=hosts[0], priority=-1)
    used_up = 0
    while mine := [key for key in store.startable() if key not in stranger]:
        store.end(store.start(mine[0]), Reason.CHECK_FAILED)
        used_up += 1
    hold = store.hold(batches[-1])
    assert (used_up, hold.kind, hold.scope, hold.next_probe_at) == (10, "failures", scope, None)
    assert store.startable() == stranger
    store.do(pauses.resume_batch, store.row(schema.batches, batches[-1]))
    assert len(store.startable()) == 21


def test_one_failing_batch_holds_neither_its_host_nor_its_project(store):
    bad, good = store.batch(), store.batch()
    queued = store.queue(good, 1, host="erp:443")
    for attempt in store.running(bad, 25, host="erp:443"):
        store.end(attempt, Reason.CHECK_FAILED)
    store.queue(bad, 1, host="erp:443")
    assert (store.hold(bad).scope, store.startable()) == ("batch", queued)


@pytest.mark.parametrize("spent", [[0, 0], [0.5, 0.5], [2, 2], [0, 0.25, 0.5, 0.75, 1], [0, 0, 9]])
def test_sums_never_forecast_less_than_each_running_task_alone_would(store, spent):
    batch = store.batch(1, max_cost_usd=99)
    scope = scopes.batch("default", batch)
    store.do(lambda tx: queries.histories.change(tx, [scope], finished=1, sum_usd=1))
    for usd in spent:
        store.running(batch, cost_usd=usd)

    def to_come(tx):
        (lane,) = queries.backlog.first_lanes(tx, scope, 1)
        return Forecaster(tx, MODELS).of_running(Budget("batch", 99, 0), lane).mean_usd

    one_by_one = sum(max(1 - usd, max(1, usd) / 4) for usd in spent)
    most = one_by_one * (1 if len(set(spent)) == 1 else 2)
    assert one_by_one - 1e-6 <= store.read(to_come) <= most + 1e-6
