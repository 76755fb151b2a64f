import pytest

from controller import holds
from controller.permits.account import PROBE_EVERY_S
from controller.store import tables
from deskfleet.schema.pod_protocol import AccountProblem, ErrorKind
from deskfleet.schema.result import Reason


def finish_one(books, batch, usd=0.0, reason=None):
    (attempt,) = books.running(batch)
    if usd:
        books.spend(attempt, usd)
    books.end(attempt, reason)


def report_problem(books, attempt, problem=AccountProblem.NO_CREDIT):
    books.settle(attempt, error=ErrorKind.ACCOUNT, account_problem=problem, message="No funds.")


def test_priority_comes_first_and_then_batches_take_turns(books):
    large, small = books.batch(), books.batch()
    books.running(large, 2)
    a, b = books.queue(large, 5), books.queue(small, 3)
    (urgent,) = books.queue(large, 1, priority=1)
    assert books.startable(6) == [urgent, b[0], b[1], b[2], a[0], a[1]]


def test_only_batch_means_that_batch_of_the_default_project(books):
    books.batch(2, name="mine", project="other")
    books.batch(2)
    mine = books.queue(books.batch(name="mine"), 2)
    assert books.startable(only_batch="mine") == mine


def test_max_running_counts_tasks_that_wait_for_a_person(books):
    batch = books.batch(max_running=5)
    attempts = books.running(batch, 3)
    books.change(tables.batches, batch, running=2, waiting=1)
    queued = books.queue(batch, 10)
    assert books.startable() == queued[:2]
    for key in queued[:2]:
        assert books.refusal(key) is None
        books.start(key)
    assert (books.startable(), books.hold(batch)) == ([], None)
    assert "5 tasks" in books.refusal(queued[2])
    books.end(attempts[0])
    assert books.startable() == [queued[2]]


def test_tasks_that_the_rate_limit_cannot_feed_stay_queued(books):
    books.learn(requests=120)
    batch = books.batch(200)
    fed = books.startable()
    assert 2 < len(fed) < 12
    attempts = [books.start(key) for key in fed]
    assert (books.startable(), books.hold(batch)) == ([], None)
    assert "rate limits" in books.refusal(fed[-1] + 1)

    other_model = books.queue(batch, 2, model="claude-opus-5-5")
    assert books.startable() == other_model
    books.end(attempts[0])
    assert books.startable() == [fed[-1] + 1, *other_model]


def test_the_time_after_a_tasks_last_call_counts_toward_how_many_may_run(books):
    books.learn(requests=600)
    batch = books.batch(500)
    before = len(books.startable())
    (attempt,) = books.running(batch)
    assert books.granted([attempt])
    books.settle(attempt)
    books.now += 40
    books.end(attempt)
    assert len(books.startable()) > 3 * before


def test_until_the_limits_are_known_pods_may_start_but_few_tasks_do(books):
    queued = books.queue(books.batch(), 200)
    assert books.startable() == queued
    attempts = [books.start(key) for key in queued[:16]]
    assert books.startable() == [] and "rate limits" in books.refusal(queued[16])
    assert books.granted(attempts[:1])
    assert books.startable() == []
    books.settle(attempts[0])
    assert books.startable() == queued[16:]


def test_tasks_that_have_long_made_no_call_leave_their_place_to_others(books):
    books.learn(requests=120)
    books.batch(200)
    for key in books.startable():
        books.start(key)
    books.now += 61
    assert books.startable()


def test_no_task_starts_during_a_long_429(books):
    batch = books.batch(5)
    (attempt,) = books.running(batch)
    assert books.granted([attempt])
    books.settle(attempt, error=ErrorKind.RATE_LIMITED, retry_after_s=150)
    assert books.startable() == []
    books.now += 150
    assert books.startable()


@pytest.mark.parametrize(("budget", "starting"), [(0.01, 0), (0.1, 1), (2, 4), (100, 50)])
def test_with_no_finished_task_to_judge_by_a_small_budget_starts_few(books, budget, starting):
    batch = books.batch(50, max_cost_usd=budget)
    assert len(books.startable()) == starting
    assert (books.hold(batch) is not None) == (starting == 0)


def test_tasks_own_budgets_bound_what_they_are_expected_to_cost(books):
    books.batch(50, max_cost_usd=1.001, task={"max_cost_usd": 0.05})
    assert len(books.startable()) == 20


def test_a_task_starts_only_if_the_budget_covers_it_and_those_running(books):
    books.learn()
    batch = books.batch(max_cost_usd=1)
    for _ in range(5):
        finish_one(books, batch, 0.1)
    queued = books.queue(batch, 20)
    assert books.startable() == queued[:4]
    for key in queued[:4]:
        books.start(key)
    assert "too little" in books.refusal(queued[4])
    assert (books.startable(), books.hold(batch)) == ([], None)


def test_a_daily_budget_counts_the_running_tasks_of_every_batch_and_model(books):
    books.learn()
    books.daily_budget("default", 1)
    first, second = books.batch(), books.batch(10, task={"max_cost_usd": 0.11})
    books.running(first, 2, max_cost_usd=0.1)
    books.running(first, 1, max_cost_usd=0.2, model="claude-opus-5-5")
    books.running(second, 1, max_cost_usd=0.2)
    books.running(books.batch(project="another", max_cost_usd=9), 3)
    assert len(books.startable()) == 3


def test_a_task_cut_short_does_not_make_the_rest_look_cheap(books):
    batch = books.batch(50, max_cost_usd=2)
    finish_one(books, batch, 0.001, Reason.CANCELLED)
    assert len(books.startable()) == 4


def test_a_spent_budget_keeps_the_queue_until_it_is_raised(books):
    batch = books.batch(3, max_cost_usd=0.25)
    finish_one(books, batch, 0.2)
    assert books.startable() == []
    assert books.hold(batch).model_dump() == {
        "kind": "batch_budget",
        "message": "The batch's budget of $0.25 has $0.05 left, and the next task needs about "
        "$0.31. Queued tasks are kept until it is raised.",
    }
    books.change(tables.batches, batch, max_cost_usd=5)
    assert (len(books.startable()), books.hold(batch)) == (3, None)


def test_a_first_task_that_runs_out_of_budget_is_not_followed_by_another(books):
    batch = books.batch(3, max_cost_usd=0.2)
    (attempt,) = books.running(batch)
    books.spend(attempt, 0.1)
    assert books.ask(attempt, prompt_tokens=40_000).verdict == "over_budget"
    books.end(attempt, Reason.BUDGET)
    assert (books.startable(), books.hold(batch).kind) == ([], "batch_budget")


@pytest.mark.parametrize("scope", ["project", "fleet"])
def test_a_daily_budget_holds_tasks_until_the_next_day(books, configure, scope):
    if scope == "project":
        books.daily_budget("default", 1)
    else:
        configure(daily_budget_usd=1)
    batch = books.batch(1)
    assert books.read(holds.fleet_hold, "default") is None
    finish_one(books, batch, 0.6)
    assert books.startable() == []
    assert books.hold(batch) == books.read(holds.fleet_hold, "default")
    assert books.hold(batch).kind == "daily_budget"
    assert f"The {scope}'s daily budget of $1.00" in books.hold(batch).message
    books.now += 12 * 3600
    assert (len(books.startable()), books.hold(batch)) == (1, None)


@pytest.mark.parametrize("problem", list(AccountProblem))
def test_an_account_problem_pauses_the_fleet_by_name_and_fails_nothing(books, problem):
    batch = books.batch()
    queued, attempts = books.queue(batch, 50), books.running(batch, 3)
    assert books.granted(attempts[:1])
    report_problem(books, attempts[0], problem)

    hold = books.hold(batch)
    assert hold.kind == problem.value and hold.message.endswith("The API said: No funds.")
    assert hold == books.read(holds.fleet_hold, "another project")
    assert books.refusal(queued[0]) == hold.message
    assert books.startable() == []
    assert books.round({a: books.request(a) for a in attempts}).answers == {}

    books.do(holds.resume_fleet)
    assert books.granted(attempts) == attempts
    books.settle(attempts[0])
    assert books.startable() == queued


def test_one_call_at_a_time_tries_the_account_again_until_it_is_mended(books):
    batch = books.batch(1)
    first, earlier, *others = books.running(batch, 4)
    assert books.granted([first, earlier]) == [first, earlier]
    report_problem(books, first)
    books.settle(earlier)
    assert books.hold(batch).kind == "no_credit"

    waiting = [first, earlier, *others]
    for is_mended in (False, True):
        books.now += PROBE_EVERY_S
        (probe,) = books.granted(waiting)
        assert books.granted([attempt for attempt in waiting if attempt != probe]) == []
        books.settle(probe) if is_mended else report_problem(books, probe)
    assert books.hold(batch) is None
    assert sorted(books.granted(waiting)) == waiting


def test_an_account_problem_that_no_task_is_left_to_try_again_asks_for_a_resume(books):
    batch = books.batch(1)
    (attempt,) = books.running(batch)
    assert books.granted([attempt])
    report_problem(books, attempt)
    assert "resume" not in books.hold(batch).message
    books.end(attempt, Reason.INTERRUPTED)
    books.now += 100
    assert "Add credit. Then resume the fleet" in books.hold(batch).message


def test_a_batchs_own_hold_does_not_hide_why_its_running_tasks_wait(books):
    batch = books.batch(1)
    (attempt,) = books.running(batch)
    books.do(holds.pause_batch, batch)
    assert books.granted([attempt])
    report_problem(books, attempt)
    assert books.hold(batch).kind == "no_credit"


def test_a_pause_by_hand_starts_nothing_and_lets_running_tasks_finish(books):
    paused, other = books.batch(1), books.batch()
    (attempt,), others = books.running(paused), books.queue(other, 1)
    books.do(holds.pause_batch, paused)
    assert (books.startable(), books.hold(paused).kind) == (others, "manual")
    books.do(holds.pause_fleet)
    books.spend(attempt, 0.01)
    assert (books.startable(), books.hold(other).kind) == ([], "manual")
    books.do(holds.resume_fleet)
    assert books.startable() == others
    books.do(holds.resume_batch, paused)
    assert len(books.startable()) == 2


def test_a_run_of_failures_pauses_the_batch_and_keeps_its_queue(books, configure):
    configure(max_consecutive_failures=3)
    batch, failed = books.batch(), Reason.CHECK_FAILED
    queued = books.queue(batch, 2)
    for reason in (failed, failed, None, failed, Reason.CANCELLED, Reason.DENIED, failed):
        finish_one(books, batch, reason=reason)
        assert books.hold(batch) is None
    finish_one(books, batch, reason=Reason.GAVE_UP)
    hold = books.hold(batch)
    assert (
        hold.kind == "failures" and "3 tasks failed in a row, the last as gave_up" in hold.message
    )
    assert (books.startable(), books.refusal(queued[0])) == ([], hold.message)

    books.do(holds.resume_batch, batch)
    finish_one(books, batch, reason=failed)
    assert books.startable() == queued


def test_the_pause_on_failures_can_be_switched_off(books, configure):
    configure(max_consecutive_failures=0)
    batch = books.batch(1)
    for _ in range(11):
        finish_one(books, batch, reason=Reason.GAVE_UP)
    assert books.hold(batch) is None
