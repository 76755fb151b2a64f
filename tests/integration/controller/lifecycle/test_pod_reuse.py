"""A pod that stays after its task, as the controller sees it."""

from controller.store import queries
from tests.support.in_process_controller import Attempt, ok, open_fleet, task


async def finished(fleet, **ending):
    attempt = await fleet.claim()
    ok(await attempt.post("finish", **{"pod_stays": True} | ending))
    return attempt


async def claim_after(fleet, last):
    asked = {"task": await fleet.next_task(), "after": last.claim["attempt"]}
    return ok(await last.pod.post("/pod/claim", json=asked))


async def following(fleet, last):
    claim = (await claim_after(fleet, last))["claim"]
    return Attempt(fleet.client(claim["token"]), last.pod, claim)


async def heartbeat(last, *, ready=True, **said):
    said = {"ready": ready, "hold_s": 0, "after": last.claim["attempt"]} | said
    return ok(await last.pod.post("/pod/wait", json=said))


async def pods(fleet):
    return {s: n for s, n in ok(await fleet.http.get("/v1/fleet"))["pods"].items() if n}


async def test_a_pod_that_stays_is_starting_then_idle_then_busy_again(fleet):
    await fleet.submit(task(), task(), task())
    first = await finished(fleet)
    assert await pods(fleet) == {"starting": 1}
    assert not (await heartbeat(first))["retire"]
    assert await pods(fleet) == {"idle": 1}
    second = await following(fleet, first)
    assert await pods(fleet) == {"busy": 1}
    assert (await claim_after(fleet, first))["claim"] == second.claim

    ok(await second.post("finish"))
    assert await pods(fleet) == {}
    assert "\ndeskfleet_pod_reuses_total 1.0\n" in (await fleet.http.get("/metrics")).text


async def test_late_requests_from_before_a_task_do_nothing_to_an_idle_pod(fleet):
    await fleet.submit(task(), task())
    first = await finished(fleet)
    await heartbeat(first)

    late = ok(await first.pod.post("/pod/claim", json={"task": await fleet.next_task()}))
    assert late["claim"] is None
    await heartbeat(first, ready=False, after=None)
    ok(await first.post("finish", pod_stays=False))
    assert await pods(fleet) == {"idle": 1}
    assert (await fleet.result("2"))["attempts"] == 0


async def test_the_last_attempts_token_and_requests_do_nothing_to_the_next(fleet):
    await fleet.submit(task(), task(), task())
    first = await finished(fleet, answer="first")
    second = await following(fleet, first)
    ok(await second.post("renew", input_key="0" * 64))

    ok(await first.post("finish", answer="first", pod_stays=True))
    for route, body in [("renew", {}), ("report", {"acted": True})]:
        assert (await first.post(route, **body)).status_code == 410
        assert (await first.http.post(f"{second.path}/{route}", json=body)).status_code == 401
    assert (await claim_after(fleet, first))["claim"] is None
    await heartbeat(first)
    assert await pods(fleet) == {"busy": 1}

    ok(await second.post("finish", answer="second"))
    result = await fleet.result("2")
    assert (result["answer"], result["attempts"], result["acted"]) == ("second", 1, False)


async def test_a_pod_never_gets_an_attempt_that_it_has_finished(fleet):
    """As when the database fails over to a replica that has the claim, and nothing later."""
    await fleet.submit(task(), task())
    answer = await claim_after(fleet, await fleet.claim())
    assert (answer["claim"], answer["retire"]) == (None, True)


async def test_a_pod_that_lost_its_lease_is_retired_whatever_it_had_said(fleet):
    await fleet.submit(task(), task())
    lost = await fleet.claim()
    ok(await lost.post("report", provisional={"pod_stays": True}))
    await fleet.pass_time(5)
    assert (await fleet.result())["status"] == "succeeded"
    assert (await heartbeat(lost))["retire"]
    assert (await claim_after(fleet, lost))["retire"]


async def test_a_pod_that_goes_silent_between_tasks_is_retired(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    await fleet.pass_time(8, renewing=[attempt])
    ok(await attempt.post("finish", pod_stays=True))
    await fleet.pass_time(3)
    assert await pods(fleet) == {"starting": 1}
    await fleet.pass_time(2)
    assert await pods(fleet) == {}


async def test_a_pod_serves_one_project_only(fleet):
    await fleet.submit(task())
    first = await finished(fleet)
    other = await fleet.token("other", "submit")
    ok(await other.post("/v1/batches", json={"name": "theirs", "tasks": [task()]}))

    answer = await claim_after(fleet, first)
    assert (answer["claim"], answer["retire"]) == (None, True)
    assert await pods(fleet) == {}
    claim = (await fleet.claim()).claim
    assert (claim["batch"], claim["number"]) == ("theirs", 1)


async def test_a_pod_from_an_earlier_template_takes_no_further_task(fleet):
    await fleet.submit(task(), task(), task())
    first = await finished(fleet)
    name = (await fleet.result(part="/record"))["attempts"][0]["pod"]
    write = fleet.database.write
    await write(queries.pods.change, {name: {"backend": "cluster", "revision": "old"}})
    await write(queries.pods.put_revisions, "cluster", {"default": "old"})
    second = await following(fleet, first)
    ok(await second.post("finish", pod_stays=True))

    await write(queries.pods.put_revisions, "cluster", {"default": "new"})
    answer = await claim_after(fleet, second)
    assert (answer["claim"], answer["retire"]) == (None, True)


async def test_with_one_task_a_pod_the_controller_refuses_a_second(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db", pod_tasks=1) as fleet:
        await fleet.submit(task(), task())
        answer = await claim_after(fleet, await finished(fleet))
    assert (answer["claim"], answer["retire"]) == (None, True)
