"""Faults outside a task, as pods report them over HTTP."""

import json
from datetime import UTC, datetime

import pytest

from controller.holds import kinds, upkeep
from controller.lifecycle.retry_policy import MAX_SETBACKS
from controller.scheduling import fair_order
from controller.store import schema
from tests.support.in_process_controller import InProcessFleet, ok, task

ERP, CRM = "127.0.0.1:8001", "127.0.0.1:8002"
OPUS = "claude-opus-5-5"


def on(host, count=1, **fields):
    return [task(start_url=f"http://{host}/", **fields)] * count


async def startable(fleet):
    return await fleet.database.read(fair_order.startable, fleet.controller.rules, 99)


async def wait(fleet, seconds):
    fleet.now += seconds
    await fleet.database.write(upkeep.tick, fleet.controller.rules)


async def shown(fleet, path="/v1/fleet", client=None):
    return ok(await (client or fleet.http).get(path))


async def holds(fleet, path="/v1/fleet", client=None):
    return [(h["kind"], h["scope"], h["name"]) for h in (await shown(fleet, path, client))["holds"]]


async def find_down(attempt, host=ERP, source="host", **more):
    fault = {"source": source, "host": host, **more}
    ok(await attempt.post("finish", reason="setup_failed", message="It said 503.", fault=fault))


async def open_page(attempt):
    step = {"index": 0, "complete": True, "at": datetime.now(UTC).isoformat()}
    ok(await attempt.post("report", steps=[step]))


async def succeed(attempt):
    await open_page(attempt)
    ok(await attempt.post("finish"))


async def ask(attempt, index=0):
    sizes = {"prompt_tokens": 100, "uncached_tokens": 100, "max_tokens": 100}
    return ok(await attempt.post("permit", index=index, **sizes))


async def call(attempt, index=0, **ending):
    assert (await ask(attempt, index))["verdict"] == "granted"
    ending = ending or {"tokens": {"input": 100}}
    ok(await attempt.post("report", calls=[{"permit": index, **ending}]))


async def test_a_host_that_is_down_is_probed_with_backoff_and_uses_up_no_row(fleet):
    await fleet.submit(*on(ERP, 3), *on(CRM))
    await wait(fleet, 1)
    await find_down(await fleet.claim(), answered=True)
    assert await holds(fleet) == await holds(fleet, "/v1/batches/b") == [("host_down", "host", ERP)]
    assert (await shown(fleet, "/v1/batches/b"))["hold"] is None
    await succeed(await fleet.claim())
    hold = (await shown(fleet, "/v1/batches/b"))["hold"]
    assert "It said 503." in hold["message"] and not hold["never_answered"]

    waits, probes = [], []
    for _ in range(30):
        waits.append(0)
        while not await startable(fleet):
            await wait(fleet, 2 if len(waits) < 6 else 60)
            waits[-1] += 2
        assert len(await startable(fleet)) == 1
        probes.append(await fleet.claim())
        await wait(fleet, 1)
        assert await startable(fleet) == []
        await find_down(probes[-1], answered=True)
    assert waits[:5] == [2, 4, 8, 16, 32]
    assert [probe.claim["task"]["id"] for probe in probes[:4]] == ["2", "3", "1", "2"]

    await wait(fleet, 900)
    await open_page(await fleet.claim())
    assert (await holds(fleet), len(await startable(fleet))) == ([], 2)
    assert (await shown(fleet))["tasks"]["failed"] == 0


async def test_a_row_that_alone_finds_its_host_down_fails_in_the_end_and_blocks_nobody(fleet):
    await fleet.submit(*on(ERP, MAX_SETBACKS + 4))
    while (await fleet.result())["status"] != "failed":
        await wait(fleet, kinds.USUAL_PROBE_S)
        attempt = await fleet.claim()
        is_bad = attempt.claim["task"]["id"] == "1"
        await (find_down(attempt, answered=True) if is_bad else succeed(attempt))
    result = await fleet.result()
    assert (result["reason"], result["attempts"]) == ("setup_failed", MAX_SETBACKS + 1)


async def test_a_host_that_has_never_answered_is_told_apart(fleet):
    await fleet.submit(*on(ERP, 2))
    await find_down(await fleet.claim())
    (hold,) = (await shown(fleet))["holds"]
    assert hold["never_answered"] and "Check its address" in hold["message"]
    await wait(fleet, 2)
    await succeed(await fleet.claim())
    await find_down(await fleet.claim())
    assert not (await shown(fleet))["holds"][0]["never_answered"]


async def test_a_refused_sign_in_is_never_probed(fleet):
    await fleet.submit(*on(ERP, 2))
    await find_down(await fleet.claim(), source="sign_in")
    await wait(fleet, 86_400)
    ok(await fleet.http.post("/v1/fleet/resume", params={"keep_pause": True}))
    hold = (await shown(fleet))["holds"][0]
    assert (hold["kind"], hold["next_probe_at"], await startable(fleet)) == (
        "sign_in_refused",
        None,
        [],
    )
    ok(await fleet.http.post("/v1/batches/b/resume"))
    assert len(await startable(fleet)) == 2


async def test_another_host_than_the_start_pages_holds_only_the_batch_that_needs_it(fleet):
    await fleet.submit(*on(ERP))
    await find_down(await fleet.claim(), host=CRM)
    await fleet.submit(*on(ERP), name="other")
    assert await holds(fleet) == [("host_down", "batch", "b")]
    assert (await fleet.claim()).claim["batch"] == "other"


async def test_a_projects_holds_are_its_own_and_reach_its_webhooks(fleet):
    stranger = await fleet.token("other", "admin")
    hook = {"url": "http://127.0.0.1:1/", "events": ["hold.placed", "hold.lifted"]}
    mine = ok(await fleet.http.post("/v1/webhooks", json=hook))["id"]
    theirs = ok(await stranger.post("/v1/webhooks", json=hook))["id"]
    await fleet.submit(*on(ERP))
    for _ in range(2):
        await find_down(await fleet.claim())
        assert await holds(fleet, client=stranger) == []
        await wait(fleet, 10)
    ok(await fleet.http.post("/v1/batches/b/cancel"))
    await wait(fleet, 1)
    assert await holds(fleet) == []
    ok(await fleet.http.post("/v1/fleet/pause"))

    sent = await fleet.database.read(lambda tx: tx.named_rows(schema.deliveries.select()).all())
    bodies = [(row.webhook, json.loads(row.body)) for row in sent]
    assert sorted((to, body["data"]["kind"], body["type"]) for to, body in bodies) == [
        (mine, "host_down", "hold.lifted"),
        (mine, "host_down", "hold.placed"),
        (mine, "manual", "hold.placed"),
        (theirs, "manual", "hold.placed"),
    ]


@pytest.mark.parametrize(
    ("problem", "kind"),
    [("model_forbidden", "forbidden"), ("model_unavailable", "model_unavailable")],
)
async def test_a_refused_model_is_held_alone_and_gives_its_pods_back(fleet, problem, kind):
    await fleet.submit(task(model=OPUS), task(model=OPUS), task())
    await wait(fleet, 1)
    first = await fleet.claim()
    await call(first, error="model.account", account_problem=problem)
    assert await holds(fleet) == [(kind, "model", OPUS)] and not (await shown(fleet))["hold"]
    assert (await ask(first, 1))["verdict"] == "give_back"
    ok(await first.post("finish", reason="model_error", fault={"source": "model"}))

    other = await fleet.claim()
    await call(other)
    assert (other.claim["task"]["id"], await startable(fleet)) == ("3", [])
    await wait(fleet, 2)
    await call(await fleet.claim())
    assert (await holds(fleet), (await fleet.result())["status"]) == ([], "queued")


@pytest.mark.parametrize(
    ("error", "kind", "never_answered"),
    [
        ("model.rate_limited", "no_quota", False),
        ("model.overloaded", "api_down", False),
        ("model.connection", "api_down", True),
    ],
)
async def test_a_model_is_held_once_nothing_has_got_through(fleet, error, kind, never_answered):
    await fleet.submit(task())
    attempt = await fleet.claim()
    ok(await attempt.post("report", acted=True))
    for index in range(3):
        assert await holds(fleet) == []
        await call(attempt, index, error=error)
        await wait(fleet, 40)
    hold = (await shown(fleet, "/v1/batches/b"))["hold"]
    assert (hold["kind"], hold["never_answered"]) == (kind, never_answered)
    await call(attempt, 3)
    assert await holds(fleet) == []


async def test_a_restart_tries_a_refused_key_again_at_once(fleet):
    await fleet.submit(task())
    for _ in range(6):
        await wait(fleet, 60)
        attempt = await fleet.claim()
        await call(attempt, error="model.account", account_problem="bad_key")
        ok(await attempt.post("finish", reason="model_error", fault={"source": "model"}))
    assert await startable(fleet) == []
    running = fleet.controller.permits
    fleet.restart()
    fleet.controller.permits = running
    await call(await fleet.claim())
    assert await holds(fleet) == []


async def test_a_drain_is_shown_stops_one_controller_and_is_lifted(fleet, tmp_path, database_url):
    other = InProcessFleet(tmp_path, database_url)
    await fleet.submit(task())
    assert ok(await fleet.http.post("/v1/fleet/drain"))["hold"]["kind"] == "drained"
    assert (await startable(fleet), len(await startable(other))) == ([], 1)
    for _ in range(5):
        await wait(fleet, 10)
    assert await startable(fleet) == []
    assert ok(await fleet.http.post("/v1/fleet/resume"))["hold"] is None
    assert len(await startable(fleet)) == 1

    ok(await other.http.post("/v1/fleet/drain"))
    other.database.close()
    await wait(fleet, 60)
    assert await holds(fleet) == []


async def test_a_controller_that_lacks_a_secret_leaves_the_task_queued(
    fleet, tmp_path, database_url
):
    (tmp_path / "PASSWORD").write_text("mine")
    await fleet.submit(task(secrets=["PASSWORD"]))
    lacking = InProcessFleet(tmp_path, database_url)
    pod = await lacking.pod()
    assert ok(await pod.post("/pod/claim", json={"task": await lacking.next_task()}))["refusal"]
    (hold,) = (await shown(fleet))["holds"]
    assert hold["kind"] == "missing"
    assert "PASSWORD" in hold["message"] and lacking.controller.id in hold["message"]
    assert await startable(lacking) == []
    lacking.database.close()
    assert (await fleet.claim()).claim["secrets"] == {"PASSWORD": "mine"}


async def test_a_secret_that_comes_back_lifts_its_hold(fleet, tmp_path):
    (secret := tmp_path / "PASSWORD").write_text("mine")
    await fleet.submit(task(secrets=["PASSWORD"]))
    secret.unlink()
    pod = await fleet.pod()
    assert ok(await pod.post("/pod/claim", json={"task": await fleet.next_task()}))["refusal"]
    secret.write_text("new")
    await wait(fleet, 2)
    assert (await fleet.claim()).claim["number"] == 1 and await holds(fleet) == []


async def test_resuming_another_batch_does_not_try_refused_credentials_again(fleet):
    await fleet.submit(*on(ERP))
    await fleet.submit(*on(ERP), name="good")
    attempt = await fleet.claim()
    fault, said = {"source": "sign_in", "host": ERP}, f"http://robot:wrong@{ERP}/ said 401."
    ok(await attempt.post("finish", reason="setup_failed", message=said, fault=fault))
    assert await startable(fleet) == [] and "wrong" not in json.dumps(await shown(fleet))
    ok(await fleet.http.post("/v1/batches/good/resume"))
    assert ((await fleet.claim()).claim["batch"], await startable(fleet)) == ("good", [])


async def test_a_start_page_that_leads_to_its_tls_port_is_one_host(fleet):
    await fleet.submit(*on("localhost"))
    await find_down(await fleet.claim(), host="localhost:443")
    assert await holds(fleet) == [("host_down", "host", "localhost:80")]


async def test_the_tasks_that_one_outage_catches_at_work_do_not_trip_the_breaker(fleet):
    await fleet.submit(*on(ERP, 13))
    running = [await fleet.claim() for _ in range(12)]
    for attempt in running:
        ok(await attempt.post("report", acted=True))
        await find_down(attempt, answered=True)
    assert await holds(fleet) == [("host_down", "host", ERP)]


async def test_a_host_whose_start_page_works_and_whose_forms_do_not_trips_the_breaker(fleet):
    await fleet.submit(*on(ERP, 30))
    while await startable(fleet):
        await open_page(attempt := await fleet.claim())
        ok(await attempt.post("report", acted=True))
        await find_down(attempt, answered=True)
        await wait(fleet, 2)
    assert (await shown(fleet))["tasks"]["failed"] == 10


async def test_a_second_host_uses_up_no_row_and_lifts_only_when_a_task_gets_to_its_end(fleet):
    await fleet.submit(*on(ERP, 2))
    for _ in range(3 * MAX_SETBACKS):
        await open_page(attempt := await fleet.claim())
        await find_down(attempt, host=CRM, answered=True)
        await wait(fleet, 900)
    (hold,) = (await shown(fleet))["holds"]
    assert (hold["probes"], (await shown(fleet))["tasks"]["failed"]) == (3 * MAX_SETBACKS - 1, 0)
    await succeed(await fleet.claim())
    assert await holds(fleet) == []


async def test_probes_reach_other_batches_than_one_whose_host_is_down_too(fleet):
    await fleet.submit(*on(ERP, 25))
    await fleet.submit(*on(CRM), name="healthy")
    attempt = await fleet.claim()
    await call(attempt, error="model.account", account_problem="no_credit")
    ok(await attempt.post("finish", reason="model_error", fault={"source": "model"}))
    for _ in range(2):
        await wait(fleet, 60)
        attempt = await fleet.claim()
        await (find_down(attempt) if attempt.claim["batch"] == "b" else call(attempt))
    assert not (await shown(fleet))["hold"]


async def test_a_hold_that_no_task_can_probe_stays_overdue(fleet):
    await fleet.submit(*on(ERP, 2))
    await find_down(await fleet.claim())
    ok(await fleet.http.post("/v1/batches/b/pause"))
    before = (await shown(fleet))["holds"]
    await wait(fleet, 600)
    assert (await shown(fleet))["holds"] == before


async def test_a_held_model_hides_no_task_of_its_batch(fleet):
    await fleet.submit(*(on(f"127.0.0.1:{9000 + n}", model=OPUS)[0] for n in range(12)), *on(ERP))
    await call(await fleet.claim(), error="model.account", account_problem="model_forbidden")
    assert (await fleet.claim()).claim["task"]["id"] == "13"


async def test_a_call_that_was_never_sent_lifts_no_hold(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    ok(await attempt.post("report", acted=True))
    await call(attempt, error="model.account", account_problem="bad_key")
    await wait(fleet, 3)
    await call(attempt, 1, confirmed=True)
    assert await holds(fleet) == [("bad_key", "fleet", None)]


async def test_a_check_that_waits_for_its_host_shows_as_a_hold(fleet):
    await fleet.submit(*on(ERP))
    attempt, fault = await fleet.claim(), {"source": "host", "host": ERP}
    ok(await attempt.post("report", acted=True, host_wait={"fault": fault}))
    await wait(fleet, 60)
    hold = (await shown(fleet, "/v1/batches/b"))["hold"]
    assert (hold["kind"], hold["never_answered"]) == ("host_down", False)
    ok(await attempt.post("report", host_wait={"fault": fault, "is_over": True}))
    assert await holds(fleet) == []
