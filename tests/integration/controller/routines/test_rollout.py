"""A version's trial, its counters and its withdrawal."""

import pytest

from controller.routines import policy
from tests.support import routine_pods as pods
from tests.support.in_process_controller import ok, task
from tests.support.routine_pods import (
    begin,
    by_model,
    hand_over,
    learn,
    now,
    replay,
    rows,
    startable,
    states,
    versions,
)


async def metrics(fleet):
    lines = (await fleet.http.get("/metrics")).text.splitlines()
    pairs = (line.removeprefix("deskfleet_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


async def test_a_trial_doubles_with_each_passed_check_and_holds_back_no_other_job(fleet):
    await learn(fleet, rows(range(3, 15)))
    (key,) = await startable(fleet)
    first = await begin(fleet)
    assert "on trial" in await pods.try_claim(fleet, key + 1)
    await fleet.submit(task(priority=-1), name="other")
    assert await pods.causes(fleet) == {"trial": 11, "pods": 1}
    assert (await fleet.claim()).claim["batch"] == "other"

    await replay(fleet, first)
    assert len(await startable(fleet)) == 2
    second, third = await begin(fleet), await begin(fleet)
    assert await startable(fleet) == []
    await hand_over(second, "dialog")
    assert len(await startable(fleet)) == 1
    await by_model(fleet, second, lesson=None), await replay(fleet, third)
    assert len(await startable(fleet)) == 4


async def test_a_repeated_claim_gives_the_same_terms_after_a_withdrawal(fleet):
    await learn(fleet, rows([3]))
    attempt = await fleet.claim()
    await pods.withdraw(fleet)
    assert ok(await attempt.pod.post("/pod/claim", json={"task": 1}))["claim"] == attempt.claim
    assert attempt.claim["replay"]["branch"]["steps"]


async def test_what_is_sent_twice_is_counted_once(fleet):
    await learn(fleet, rows([3, 4]))
    whole, part = await replay(fleet), await begin(fleet)
    ok(await whole.post("finish", verified=True))
    await begin(fleet, part)
    await hand_over(await hand_over(part, "read_back"), "page")
    await by_model(fleet, part, lesson=None)

    (version,) = await versions(fleet)
    assert (version.whole, version.part, version.verified) == (1, 1, 2)
    assert version.hand_overs == {"read_back": 1}
    assert version.saved_usd == pytest.approx(version.baseline_usd) and version.saved_usd > 0
    done = [
        (r.replayed_steps, r.steps, r.hand_over, r.saved_s) for r in await pods.rows_of(fleet, 1)
    ]
    assert done == [(2, 2, None, pytest.approx(3)), (2, 3, "read_back", pytest.approx(0, abs=1e-3))]
    expected = {
        'replayed_tasks_total{how="whole",project="default"}': 1,
        'replayed_tasks_total{how="part",project="default"}': 1,
        "replayed_steps_total": 4,
        'hand_overs_total{cause="read_back"}': 1,
        'hand_overs_total{cause="page"}': 0,
        "replay_saved_usd_total": version.saved_usd,
        "replay_saved_seconds_total": version.saved_s,
        'routine_changes_total{change="learned"}': 1,
    }
    exported = await metrics(fleet)
    assert {name: exported[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("is_reported", [True, False])
async def test_the_first_failed_check_withdraws_it_from_the_rows_under_way(fleet, is_reported):
    await learn(fleet, rows(range(3, 8)))
    await replay(fleet)
    bad, other = await begin(fleet), await begin(fleet)
    if is_reported:
        await hand_over(bad, "check")
        assert await states(fleet) == ["withdrawn"]
    ok(await bad.post("finish", reason="check_failed"))
    assert ok(await other.post("renew"))["routine_withdrawn"]
    ok(await other.post("finish", reason="check_failed"))

    standing = await now(fleet)
    assert "The check failed" in standing.why_none and standing.lessons == 0
    assert [row.status for row in await pods.rows_of(fleet, 1)] == ["succeeded", "failed", "failed"]
    assert (await metrics(fleet))['routine_changes_total{change="withdrawn"}'] == 1
    assert len(await startable(fleet)) == 2 and (await fleet.claim()).claim["replay"] is None


async def test_a_check_that_met_an_outage_withdraws_nothing(fleet):
    await learn(fleet, rows([3]))
    fault = {"source": "host", "host": pods.SITE}
    ok(await (await begin(fleet)).post("finish", reason="check_failed", fault=fault))
    assert await states(fleet) == ["active"]


async def test_a_job_whose_routines_keep_failing_their_check_stops_learning(fleet):
    await pods.submit(fleet, rows(range(13)))
    for _ in range(policy.MAX_FAILED_CHECKS):
        for _ in range(3):
            await by_model(fleet)
        ok(await (await begin(fleet)).post("finish", reason="check_failed"))
    assert await states(fleet) == ["withdrawn"] * 3
    assert not (await fleet.claim()).claim["teaches"]
    assert "3 versions were withdrawn for a failed check" in (await now(fleet)).why_none


async def test_three_rescues_in_a_row_withdraw_it_and_teach_the_next(fleet):
    async def rescue(**more):
        await by_model(fleet, await hand_over(await begin(fleet), "target"), **more)

    await learn(fleet, rows(range(3, 10)))
    await rescue(lesson=None), await rescue(lesson=None), await replay(fleet)
    await rescue(button="Book"), await rescue(button="Book")
    assert await states(fleet) == ["active"]
    await rescue(button="Book")
    old, new = await versions(fleet)
    assert (old.state, new.state, new.lessons) == ("withdrawn", "active", 3)
    assert "seems to have changed" in old.why and new.baseline_usd == old.baseline_usd
    assert "Book" in str((await fleet.claim()).claim["replay"])


async def test_a_row_whose_pod_was_lost_is_listed_only_if_it_acted(fleet):
    await learn(fleet, rows([3]))
    await fleet.claim()
    await fleet.pass_time(6)
    assert await pods.rows_of(fleet, 1) == []
    ok(await (await fleet.claim()).post("report", acted=True))
    await fleet.pass_time(6)
    assert [row.reason for row in await pods.rows_of(fleet, 1)] == ["interrupted"]
    (version,) = await versions(fleet)
    assert (version.state, version.part, version.passed) == ("active", 1, 0)


async def test_a_rehearsal_and_a_row_found_done_do_not_widen_a_trial(fleet):
    await learn(fleet, rows(range(3, 7)), job={"already_done": "echo no"})
    await by_model(fleet, rehearsal=True)
    ok(await (await fleet.claim()).post("finish", verified=True, lookup="yes"))
    (version,) = await versions(fleet)
    assert (version.whole, version.part, len(await startable(fleet))) == (0, 0, 1)
    assert await pods.rows_of(fleet, 1) == []
