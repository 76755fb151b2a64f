"""Which rows teach, what becomes of their lessons, and why a job has no routine."""

import asyncio
import threading

import pytest

from controller.errors import ConflictError, NotFoundError
from controller.routines import policy, teaching
from deskfleet.routines import learner
from deskfleet.schema.lesson import MAX_BYTES
from tests.support import routine_pods as pods
from tests.support.in_process_controller import ok, task
from tests.support.routine_pods import by_model, learn, now, rows, states, submit, versions


def terms(attempt):
    return attempt.claim["teaches"], (attempt.claim["replay"] or {}).get("version")


async def test_three_verified_rows_give_a_version_that_the_next_replays(fleet):
    await submit(fleet, rows(range(4)))
    assert (await now(fleet)).why_none == "No verified row has taught it yet."
    assert terms(await by_model(fleet)) == (True, None)
    assert "1 of the 3 lessons" in (await now(fleet)).why_none
    await by_model(fleet), await by_model(fleet)

    (version,) = await versions(fleet)
    assert (version.state, (await now(fleet)).why_none) == ("active", None)
    assert version.baseline_usd == pytest.approx((await fleet.result("INV-1000"))["cost_usd"])
    assert version.baseline_s == pytest.approx(pods.MODEL_ROW_S)
    assert terms(await fleet.claim()) == (True, 1)


@pytest.mark.parametrize(
    ("job", "why"), [({"check": None}, "no `check`"), ({"replay": False}, "`replay` is `off`")]
)
async def test_a_job_that_cannot_have_a_routine_asks_for_no_lesson_and_takes_none(fleet, job, why):
    await submit(fleet, rows([0]), job=job)
    attempt = await fleet.claim()
    await by_model(fleet, attempt, lesson=pods.lesson_of(attempt.claim["task"]["row"]))
    assert terms(attempt) == (False, None)
    assert why in (await now(fleet)).why_none and (await now(fleet)).lessons == 0


async def test_only_a_sheets_row_that_has_not_acted_teaches_or_replays(fleet):
    await learn(fleet, rows([3]), job={"retries": 1})
    await pods.begin(fleet)
    await fleet.pass_time(6)
    assert terms(await by_model(fleet)) == (False, None)
    assert [(row.id, row.replayed_steps) for row in await pods.rows_of(fleet, 1)] == [
        ("INV-1003", 2)
    ]

    await fleet.submit(task(check="true"), name="loose")
    assert terms(await fleet.claim()) == (False, None)


async def test_a_routine_is_learned_outside_the_write_lock(fleet, monkeypatch):
    learn, threads = learner.learn, []

    def noting(*given):
        threads.append(threading.current_thread().name.partition("_")[0])
        return learn(*given)

    monkeypatch.setattr(learner, "learn", noting)
    await pods.submit(fleet, pods.rows(range(3)))
    attempts = [await fleet.claim() for _ in range(3)]
    lessons = [pods.lesson_of(each.claim["task"]["row"]) for each in attempts]
    await asyncio.gather(
        *(a.post("finish", verified=True, lesson=b) for a, b in zip(attempts, lessons, strict=True))
    )
    assert (await pods.states(fleet), threads) == (["active"], ["asyncio"] * 3)


async def test_a_lesson_that_is_not_kept_does_not_stay_in_memory(fleet):
    await submit(fleet, rows([0]))
    await by_model(fleet, rehearsal=True)
    assert ((await now(fleet)).lessons, teaching._learned.cache_info().currsize) == (0, 0)


async def test_a_lesson_that_cannot_be_used_never_fails_its_row(fleet, monkeypatch):
    async def why_after(**ending):
        attempt = await by_model(fleet, **ending)
        assert (await fleet.result(attempt.claim["task"]["id"]))["verified"]
        return (await now(fleet)).why_none

    await submit(fleet, rows(range(4)))
    lesson = pods.lesson_of(rows([0])[0]["cells"])
    assert "larger than" in await why_after(lesson=lesson | {"answer": "é" * (MAX_BYTES // 2)})
    assert "It was \ufffd retried." in await why_after(lesson=None, no_lesson="It was \0 retried.")
    assert "1 of the 3" in await why_after(lesson=lesson | {"answer": "\0" + "x" * 390_000})
    monkeypatch.setattr(learner, "learn", lambda *_: 1 / 0)
    assert "failed with an error" in await why_after()


async def test_rehearsals_failures_and_rows_found_done_count_for_nothing(fleet, monkeypatch):
    monkeypatch.setattr(policy, "MAX_FRUITLESS", 1)
    await submit(fleet, rows(range(4)), job={"already_done": "echo no"})
    await by_model(fleet, rehearsal=True)
    await by_model(fleet, verified=False, reason="check_failed")
    ok(await (await fleet.claim()).post("finish", verified=True, lookup="yes"))
    assert (await now(fleet))[3:] == (0, "No verified row has taught it yet.", None)


async def test_rows_that_give_no_version_stop_the_teaching_until_an_edit(fleet, monkeypatch):
    monkeypatch.setattr(policy, "MAX_FRUITLESS", 2)
    await submit(fleet, rows(range(4)))
    for _ in range(2):
        await by_model(fleet, lesson=None)
    assert terms(await by_model(fleet)) == (False, None)
    assert "2 verified rows in a row gave no new version" in (await now(fleet)).why_none
    await pods.edit(fleet, instruction="Book {invoice} for {customer}.")
    assert terms(await fleet.claim()) == (True, None)


@pytest.mark.parametrize("cap", ["MAX_FRUITLESS", "MAX_VERSIONS"])
async def test_a_version_that_goes_on_working_lets_its_job_learn_again(fleet, monkeypatch, cap):
    monkeypatch.setattr(policy, "PROVEN_ROWS", 2)
    await learn(fleet, rows(range(3, 7)))
    monkeypatch.setattr(policy, cap, 1)
    signed_in = await pods.hand_over(await pods.begin(fleet), "sign_in")
    await by_model(fleet, signed_in, lesson=None)
    assert [terms(await pods.replay(fleet)) for _ in range(3)] == [
        (False, 1),
        (False, 1),
        (True, 1),
    ]


async def test_rows_under_way_when_it_learns_neither_reach_the_cap_nor_pile_up(fleet, monkeypatch):
    monkeypatch.setattr(policy, "MAX_FRUITLESS", 4)
    await submit(fleet, rows(range(15)))
    for attempt in [await fleet.claim() for _ in range(15)]:
        await by_model(fleet, attempt)
    standing = await now(fleet)
    assert (await states(fleet), standing.why_stopped) == (["active"], None)
    assert standing.lessons == learner.LESSONS_KEPT


async def test_a_row_under_way_that_submits_something_else_withdraws_the_new_version(fleet):
    await submit(fleet, rows(range(5)))
    *first, late = [await fleet.claim() for _ in range(4)]
    for attempt in first:
        await by_model(fleet, attempt)
    assert await states(fleet) == ["active"]
    await by_model(fleet, late, button="Reject")
    (version,) = await versions(fleet)
    assert version.state == "withdrawn" and "submitted something else" in version.why
    assert terms(await fleet.claim()) == (True, None)


async def test_an_unlike_row_goes_to_the_model_and_such_rows_become_a_branch(fleet):
    await learn(fleet, rows(range(3, 7), customer=""))
    first = await by_model(fleet, button="Save as draft")
    assert terms(first) == (True, None)
    (event,) = (await fleet.result("INV-1003", part="/record"))["attempts"][0]["events"]
    assert event["kind"] == "routine" and "'customer'" in event["text"]
    (version,) = await versions(fleet)
    assert (version.hand_overs, version.part) == ({"unlike": 1}, 0)
    assert await pods.rows_of(fleet, 1) == []

    await by_model(fleet, button="Save as draft")
    assert await states(fleet) == ["replaced", "active"]
    assert terms(await fleet.claim()) == (True, 2)


async def test_lessons_go_with_their_task_and_the_routine_stays(fleet):
    await learn(fleet)
    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "ids": ["INV-1000"]}))
    assert (await now(fleet)).lessons == 2
    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "whole_batch": True}))
    await submit(fleet, rows([3]))
    assert ((await now(fleet)).lessons, terms(await fleet.claim())) == (0, (True, 1))


async def test_an_edit_of_what_the_job_does_retires_its_routine_and_no_other_edit_does(fleet):
    await learn(fleet, [*rows([3], customer=""), *rows(range(4, 7))])
    unlike = await fleet.claim()
    await pods.edit(fleet, max_steps=7)
    running = await pods.begin(fleet)

    await submit(fleet, rows([9]), name="c", job={"instruction": "Book {invoice} for {customer}."})
    assert not ok(await running.post("renew"))["routine_withdrawn"]
    await pods.replay(fleet, running), await by_model(fleet, unlike)
    assert (await states(fleet), terms(await fleet.claim())) == (["retired"], (True, None))
    assert (await now(fleet)).why_none.startswith("Version 1 was retired")
    with pytest.raises(ConflictError, match="before the job was edited"):
        await pods.approve(fleet, 1)
    await pods.edit(fleet)
    assert (await now(fleet)).lessons == 0


async def test_an_edit_of_replay_reaches_the_rows_that_have_not_started(fleet):
    await learn(fleet, rows(range(3, 8)))
    await pods.edit(fleet, replay="off")
    assert len(await pods.startable(fleet)) == 5 and terms(await fleet.claim()) == (False, None)
    await pods.edit(fleet, replay="approve")
    assert (await states(fleet), terms(await fleet.claim())) == (["proposed"], (True, None))
    await pods.edit(fleet)
    assert terms(await pods.replay(fleet)) == (True, 1)


async def test_with_approve_the_old_version_goes_on_until_a_person_approves_the_new(fleet):
    more = [*rows([3, 4], customer=""), *rows([5, 6])]
    await learn(fleet, more, job={"replay": "approve"})
    assert (await now(fleet)).why_none == "Version 1 waits for a person's approval."
    assert (await pods.approve(fleet, 1)).changed_by == "ann"
    for _ in range(2):
        await by_model(fleet, button="Save as draft")
    assert await states(fleet) == ["active", "proposed"]
    assert terms(await pods.replay(fleet)) == (True, 1)
    await pods.approve(fleet, 2)
    assert (await states(fleet), terms(await fleet.claim())) == (["replaced", "active"], (True, 2))
    with pytest.raises(NotFoundError):
        await pods.approve(fleet, 2**40)


async def test_a_persons_withdrawal_stops_the_learning_until_an_approval(fleet):
    await learn(fleet, rows(range(3, 9)))
    await pods.replay(fleet)
    running = await pods.begin(fleet)
    assert await pods.withdraw(fleet) == await pods.withdraw(fleet)
    assert ok(await running.post("renew"))["routine_withdrawn"]
    await by_model(fleet, await pods.hand_over(running, "withdrawn"))
    assert terms(await fleet.claim()) == (False, None)
    assert "ann withdrew" in (await now(fleet)).why_none and (await now(fleet)).lessons == 0

    await pods.approve(fleet, 1)
    assert len(await pods.startable(fleet)) == 1 and terms(await fleet.claim()) == (True, 1)
