import asyncio

from sqlalchemy import update

from controller.store.queries import pods
from controller.store.schema import tasks
from tests.support.in_process_controller import ok, task

CLICK = {"tool": "computer", "name": "left_click", "input": {"coordinate": [5, 5]}}


async def test_two_copies_of_one_message_give_one_run(fleet):
    await fleet.submit(task())
    address = {"task": await fleet.next_task()}
    rivals = [await fleet.pod() for _ in range(4)]
    answers = await asyncio.gather(*(pod.post("/pod/claim", json=address) for pod in rivals))
    assert sum(ok(answer)["claim"] is not None for answer in answers) == 1


async def test_a_repeated_claim_gives_the_same_attempt(fleet):
    await fleet.submit(task(), task())
    attempt = await fleet.claim()
    again = await attempt.pod.post("/pod/claim", json={"task": await fleet.next_task()})
    assert ok(again)["claim"] == attempt.claim
    assert (await fleet.result("2"))["status"] == "queued"


async def test_a_claim_of_no_task_or_by_a_retired_pod_is_refused(fleet):
    await fleet.submit(task())
    enrolled = ok(await fleet.http.post("/v1/pods"))
    pod = fleet.client(enrolled["token"])
    for key in (0, 999, 10**30):
        assert ok(await pod.post("/pod/claim", json={"task": key}))["refusal"]
    await fleet.database.write(pods.retire_unless_busy, [enrolled["name"]])
    answer = ok(await pod.post("/pod/claim", json={"task": await fleet.next_task()}))
    assert (answer["claim"], answer["retire"]) == (None, True)


async def test_a_task_lost_before_acting_runs_again_and_the_old_pod_can_write_nothing(fleet):
    await fleet.submit(task())
    old = await fleet.claim()
    await fleet.pass_time(5)
    new = await fleet.claim()
    assert new.claim["number"] == 2
    for route, body in [("renew", {}), ("report", {"acted": True}), ("finish", {"answer": "old"})]:
        assert (await old.post(route, **body)).status_code == 410
    ok(await new.post("finish", answer="new"))
    result = await fleet.result()
    assert (result["answer"], result["attempts"], result["acted"]) == ("new", 2, False)


async def test_a_task_lost_after_acting_is_interrupted_and_shows_its_last_action(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    screen = await attempt.store(b"\x89PNG the form")
    opening = {"index": 0, "screenshot": screen, "complete": True}
    ok(await attempt.post("report", acted=True, steps=[opening, {"index": 1, "actions": [CLICK]}]))
    await fleet.pass_time(5)

    record = await fleet.result(part="/record")
    assert (record["result"]["status"], record["result"]["reason"]) == ("failed", "interrupted")
    assert record["attempts"][0]["steps"][-1]["actions"][0]["state"] == "planned"
    shown = await fleet.http.get(f"/v1/batches/b/tasks/1/files/{record['screenshot']}")
    assert shown.content == b"\x89PNG the form"


async def test_retries_allows_that_many_repeats_after_acting(fleet):
    await fleet.submit(task(retries=1))
    for expected in ("queued", "failed"):
        ok(await (await fleet.claim()).post("report", acted=True))
        await fleet.pass_time(5)
        assert (await fleet.result())["status"] == expected


async def test_a_task_that_kills_every_pod_fails_after_a_few_tries(fleet):
    await fleet.submit(task())
    for _ in range(3):
        ok(await (await fleet.claim()).pod.post("/pod/exit", json={"failure": "It broke."}))
    result = await fleet.result()
    assert (result["reason"], result["attempts"], result["message"]) == (
        "pod_failed",
        3,
        "It broke.",
    )


async def test_an_outage_of_every_controller_does_not_count_against_a_lease(fleet):
    await fleet.submit(task(), task())
    alive, _dead = await fleet.claim(), await fleet.claim()
    await fleet.pass_time(3)
    fleet.outage(3600)
    await fleet.pass_time(3)
    ok(await alive.post("renew"))
    await fleet.pass_time(2, renewing=[alive])
    assert [(await fleet.result(name))["status"] for name in "12"] == ["running", "queued"]


async def test_a_renewal_that_ends_an_outage_gets_one_lease_and_no_more(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    await fleet.pass_time(1)
    fleet.outage(3600)
    ok(await attempt.post("renew"))
    await fleet.pass_time(5)
    assert (await fleet.result())["status"] == "queued"


async def test_a_report_or_an_ending_sent_twice_counts_once(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    permit = {"index": 0, "prompt_tokens": 1000, "uncached_tokens": 1000, "max_tokens": 2000}
    assert ok(await attempt.post("permit", **permit))["verdict"] == "granted"
    planned = {"index": 1, "actions": [CLICK]}
    done = {"index": 1, "complete": True, "text": "a\0b", "seconds": {"model": 2}}
    report = {
        "calls": [{"permit": 0, "tokens": {"input": 1000, "output": 100}}],
        "events": [{"index": 0, "kind": "setup", "text": "ok"}],
        "errors": {"tool.failed": 2},
    }
    for step in (planned, done, planned, done):
        ok(await attempt.post("report", steps=[step], **report))
    ok(await attempt.post("finish", reason="gave_up", message="No\0 form.", report=report))
    ok(await attempt.post("finish", answer="a second result", report=report))

    record = await fleet.result(part="/record")
    result, (only,) = record["result"], record["attempts"]
    assert (result["reason"], result["steps"], result["cost_usd"]) == ("gave_up", 1, 0.003)
    assert ([step["text"] for step in only["steps"]], len(only["events"])) == (["a\0b"], 1)
    metrics = (await fleet.http.get("/metrics")).text
    assert "deskfleet_steps_total 1.0" in metrics
    assert 'deskfleet_errors_total{kind="failed",source="tool"} 2.0' in metrics
    assert 'deskfleet_step_duration_seconds_count{phase="model"} 1.0' in metrics
    report = ok(await fleet.http.get("/v1/batches/b/report"))
    assert (report["failures"], report["step_seconds"]["total"]["p50"]) == ({"gave_up": 1}, 2)
    history = ok(await fleet.http.get("/v1/fleet/history", params={"minutes": 60, "points": 12}))
    assert len(history) == 12
    assert [history[-1][name] for name in ("failed", "steps", "cost_usd")] == [1, 1, 0.003]


async def test_a_cancel_wakes_a_held_renewal_and_ends_queued_tasks_at_once(fleet):
    await fleet.submit(task(), task(), task())
    attempt = await fleet.claim()
    held = asyncio.create_task(attempt.post("renew", hold_s=30))
    await asyncio.sleep(0.1)
    assert not held.done()
    assert ok(await fleet.http.post("/v1/batches/b/cancel"))["count"] == 3
    assert ok(await held)["stop"] == "cancel"
    await fleet.pass_time(5)

    page = ok(await fleet.http.get("/v1/batches/b/results"))
    assert [(r["id"], r["status"]) for r in page["results"]] == [(n, "cancelled") for n in "231"]
    assert page["batch"]["counts"]["cancelled"] == page["batch"]["total"] == 3


async def test_an_interrupt_keeps_a_task_that_has_not_acted_however_often_it_comes(fleet):
    await fleet.submit(task())
    for _ in range(5):
        attempt = await fleet.claim()
        ok(await fleet.http.post("/v1/batches/b/interrupt"))
        ok(await attempt.post("finish", reason="interrupted"))
    assert (await fleet.result())["status"] == "queued"


async def test_retry_needs_a_flag_for_a_task_that_has_acted(fleet):
    await fleet.submit(task(), task(), task())
    for acted, reason in [(True, "timeout"), (False, "timeout"), (False, "gave_up")]:
        ok(await (await fleet.claim()).post("finish", reason=reason, report={"acted": acted}))

    async def retry(**request):
        return await fleet.http.post("/v1/batches/b/retry", json=request)

    assert ok(await retry(reasons=["timeout"])) == {"count": 1, "skipped_acted": 1}
    assert [(await fleet.result(n))["status"] for n in "123"] == ["failed", "queued", "failed"]
    assert (await retry(ids=["2"])).status_code == 409
    assert ok(await retry(ids=["1"], include_acted=True))["count"] == 1
    ok(await (await fleet.claim()).post("finish"))
    page = ok(await fleet.http.get("/v1/batches/b/results"))
    assert [(r["id"], r["reason"]) for r in page["results"]] == [("3", "gave_up"), ("1", None)]


async def test_waiting_for_results_returns_when_one_comes(fleet):
    await fleet.submit(task(), task())
    waiting = asyncio.create_task(fleet.http.get("/v1/batches/b/results?wait_s=60"))
    ok(await (await fleet.claim()).post("finish", output={"total": 3}))
    page = ok(await waiting)
    assert ([r["output"] for r in page["results"]], page["cursor"]) == ([{"total": 3}], 1)


async def test_a_silent_idle_pod_is_retired(fleet):
    pod = await fleet.pod()
    ok(await pod.post("/pod/wait", json={"ready": True, "hold_s": 0}))
    assert ok(await fleet.http.get("/v1/fleet"))["pods"]["idle"] == 1
    await fleet.pass_time(5)
    assert ok(await pod.post("/pod/wait", json={"ready": True, "hold_s": 0}))["retire"]


async def test_tasks_that_a_later_release_would_refuse_still_end(fleet):
    await fleet.submit(task(), task())
    ok(await (await fleet.claim()).post("report", acted=True))
    stale = '{"instruction": "Pay.", "start_url": "gopher://127.0.0.1/"}'
    await fleet.database.write(lambda tx: tx.run(update(tasks).values(spec=stale)))
    await fleet.pass_time(5)
    pod = await fleet.pod()
    assert ok(await pod.post("/pod/claim", json={"task": await fleet.next_task()}))["refusal"]
    running, queued = await fleet.result("1"), await fleet.result("2")
    assert (running["reason"], queued["reason"]) == ("interrupted", "setup_failed")
    assert "start_url" in queued["message"]
