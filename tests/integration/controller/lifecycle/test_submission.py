import base64
import json
import random
from urllib.parse import quote

from controller.store.file_store import digest_of
from deskfleet import limits
from tests.support.in_process_controller import ok, open_fleet, task


async def test_a_name_sent_again_adds_only_the_new_ids(fleet):
    await fleet.submit(task(id="a", labels={"x": "1", "y": "2"}), max_cost_usd=5)
    same_in_other_words = task(id="a", labels={"y": "2", "x": "1"}, max_steps=30)
    again = await fleet.submit(same_in_other_words, task(id="b"))
    assert (again["added"], again["total"], again["max_cost_usd"]) == (1, 2, 5)


async def test_a_known_id_with_other_content_refuses_the_whole_request(fleet):
    await fleet.submit(task(id="a"))
    request = {"name": "b", "max_cost_usd": 1, "tasks": [task(id="new"), task(id="a", max_steps=3)]}
    refusal = await fleet.http.post("/v1/batches", json=request)
    assert refusal.status_code == 409
    assert "'a'" in refusal.text and "max_steps" in refusal.text
    batch = ok(await fleet.http.get("/v1/batches/b"))
    assert (batch["total"], batch["max_cost_usd"]) == (1, None)


async def test_amended_guards_run_again_only_what_failed_without_acting(fleet):
    endings = {
        "untouched": ("gave_up", False),
        "acted": ("gave_up", True),
        "denied": ("denied", False),
        "done": (None, True),
    }
    ids = [*endings, "queued"]
    await fleet.submit(*(task(id=name) for name in ids))
    for reason, acted in endings.values():
        attempt = await fleet.claim()
        ok(await attempt.post("finish", reason=reason, report={"acted": acted}))

    hosts = ["127.0.0.1:1"]
    again = await fleet.submit(*(task(id=name, allow_hosts=hosts) for name in ids))
    assert again["added"] == 0
    statuses = [(await fleet.result(name))["status"] for name in ids]
    assert statuses == ["queued", "failed", "failed", "succeeded", "queued"]

    async def stored():
        return [(await fleet.result(name, part="/record"))["task"]["allow_hosts"] for name in ids]

    assert await stored() == [hosts, [], [], [], hosts]
    ok(await fleet.http.post("/v1/batches/b/retry", json={"include_acted": True}))
    assert await stored() == [hosts, hosts, hosts, [], hosts]


async def test_a_script_that_may_be_the_judge_or_the_work_is_refused_until_it_says_which(fleet):
    def fixing(**visible):
        files = [{"path": "sum.py", "text": "print(1)", **visible}]
        return task(instruction="Mend sum.py.", check="python3 sum.py", files=files)

    refusal = await fleet.http.post("/v1/batches", json={"tasks": [fixing()]})
    assert refusal.status_code == 422 and "Add `visible: true`" in refusal.text
    assert (await fleet.submit(fixing(visible=True)))["added"] == 1


async def test_the_browser_toolset_is_refused_with_a_model_that_lacks_it(fleet):
    fields = {"tools": ["browser"], "model": "claude-opus-4-7"}
    request = {"name": "b", "tasks": [task(id="x", **fields)]}
    job = {"definition": {"instruction": "Post {n}.", "key": "{n}", **fields}}
    submitted = await fleet.http.post("/v1/batches", json=request)
    saved = await fleet.http.put("/v1/jobs/bills", json=job)
    previewed = ok(await fleet.http.post("/v1/batches/preview", json=request))
    assert (submitted.status_code, saved.status_code) == (422, 422)
    for said in (submitted.json()["detail"], saved.json()["detail"], previewed["refusal"]):
        problem, others = said.split("a model that has it: ")
        assert "tools: claude-opus-4-7 lacks the browser toolset" in problem
        assert "claude-opus-4-8" in others and "claude-haiku-4-5" not in others
    assert (await fleet.submit(task(tools=["browser"], model="claude-opus-4-8")))["added"] == 1


async def test_a_bad_task_is_refused_by_name_and_nothing_is_stored(fleet):
    deep = {}
    for _ in range(limits.NESTING_DEPTH):
        deep = {"not": deep}
    cases = [
        (task(id="x", max_step=3), "'max_steps'"),
        (task(id="x", model="claude-unheard-of"), "model"),
        (task(id="x", model="claude-haiku-4-5", effort="max"), "effort"),
        (task(id="x", secrets=["ABSENT"]), "DESKFLEET_SECRET_ABSENT"),
        (task(id="x", tools=["mcp:absent"]), "tools"),
        (task(id="x", instruction="a\0b"), "instruction"),
        (task(id="x", instruction="\ud800"), "instruction"),
        (task(id="x", instruction="a" * (limits.TEXT_CHARS + 1)), "instruction"),
        (task(id="x", max_cost_usd=float("nan")), "max_cost_usd"),
        (task(id="x", allow_hosts=["https://example.com/"]), "allow_hosts"),
        (task(id="x", approve_when=["("]), "approve_when"),
        (task(id="x", collect=["../up"]), "collect"),
        (task(id="x", files=[{"path": "f", "base64": "?"}]), "files"),
        (task(id="x", files=[{"path": "f", "digest": "0" * 64}]), "not uploaded"),
        (task(id="x", examples=[{"text": "no picture"}]), "examples"),
        (task(id="x", output_schema={"type": "thing"}), "output_schema"),
        (task(id="x", output_schema={"$ref": "http://127.0.0.1:1/"}), "output_schema"),
        (task(id="x", output_schema=deep), "nested"),
    ]
    for bad, named in cases:
        body = json.dumps({"tasks": [task(), bad]})
        refusal = await fleet.http.post(
            "/v1/batches", content=body, headers={"content-type": "application/json"}
        )
        assert refusal.status_code == 422, bad
        assert "task 'x'" in refusal.json()["detail"] and named in refusal.json()["detail"]
    twice = await fleet.http.post("/v1/batches", json={"tasks": [task(), task(id=1)]})
    assert twice.status_code == 422 and "same id" in twice.text
    assert ok(await fleet.http.get("/v1/batches"))["batches"] == []


async def test_input_past_a_limit_is_refused(fleet):
    claimed = {"content-length": str(limits.REQUEST_BYTES + 1)}
    assert (await fleet.http.post("/v1/batches", content=b"", headers=claimed)).status_code == 413
    too_large = await fleet.http.post("/v1/files", content=bytes(limits.FILE_BYTES + 1))
    assert too_large.status_code == 413 and "32 MiB" in too_large.text
    json_type = {"content-type": "application/json"}
    for broken in (b"[" * 100_000, b"{", b"\xff", b'{"tasks": 1}'):
        refusal = await fleet.http.post("/v1/batches", content=broken, headers=json_type)
        assert refusal.status_code in (400, 422) and isinstance(refusal.json()["detail"], str)
    assert (await fleet.http.get("/v1/batches/a%00b")).status_code == 422


async def test_any_name_can_be_found_again(fleet):
    names = ["INV/2026/01", "a/record", "100%", "%2F", "東京 ?#", "'; DROP TABLE tasks; --"]
    await fleet.submit(*(task(id=name) for name in names), name="q/1")
    for name in names:
        assert (await fleet.result(quote(name, safe=""), "q%2F1"))["id"] == name


async def test_a_file_is_stored_once_and_reaches_only_its_task(fleet, tmp_path):
    inline = {"path": "a.txt", "base64": base64.b64encode(b"hello").decode()}
    digest = ok(await fleet.http.post("/v1/files", content=b"hello"))["digest"]
    other = ok(await fleet.http.post("/v1/files", content=b"other"))["digest"]
    await fleet.submit(task(files=[inline]), task(files=[{"path": "b.txt", "text": "hello"}]))
    assert digest == digest_of(b"hello")
    assert len([path for path in (tmp_path / "files").rglob("*") if path.is_file()]) == 2

    attempt = await fleet.claim()
    assert attempt.claim["task"]["files"][0]["digest"] == digest
    assert (await attempt.http.get(f"{attempt.path}/files/{digest}")).content == b"hello"
    assert (await attempt.http.get(f"{attempt.path}/files/{other}")).status_code == 404
    stranger = await fleet.token("other", "submit")
    borrowed = {"tasks": [task(files=[{"path": "f", "digest": digest}])]}
    assert (await stranger.post("/v1/batches", json=borrowed)).status_code == 422


async def test_a_task_gets_only_the_secrets_that_it_lists_of_its_own_project(fleet, tmp_path):
    (tmp_path / "PASSWORD").write_bytes(b"mine\r\n")
    (tmp_path / "UNLISTED").write_text("unlisted")
    (tmp_path / "other.PASSWORD").write_text("theirs")
    stranger = await fleet.token("other", "submit")
    refusal = await stranger.post("/v1/batches", json={"tasks": [task(secrets=["UNLISTED"])]})
    assert refusal.status_code == 422

    await fleet.submit(task(secrets=["PASSWORD"]))
    assert (await fleet.claim()).claim["secrets"] == {"PASSWORD": "mine"}
    ok(await stranger.post("/v1/batches", json={"tasks": [task(secrets=["PASSWORD"])]}))
    assert (await fleet.claim()).claim["secrets"] == {"PASSWORD": "theirs"}


async def test_pages_and_filters_give_each_task_once(fleet):
    await fleet.submit(*(task(labels={"team": f"t{n % 2}", "k": "a=b"}) for n in range(7)))
    ok(await fleet.http.post("/v1/batches/b/tasks/3/cancel"))

    async def ids(**query):
        found, after = [], 0
        while after is not None:
            params = query | {"limit": 2, "after": after}
            page = ok(await fleet.http.get("/v1/batches/b/tasks", params=params))
            found += [result["id"] for result in page["results"]]
            after = page["next"]
        return "".join(found)

    assert await ids() == "1234567"
    assert await ids(label=["team=t0", "k=a=b"]) == "1357"
    assert await ids(label="team=t0", status="queued") == "157"
    assert await ids(label=["team=t0", "team=t1"]) == ""
    assert await ids(reason="cancelled") == "3"


async def test_the_longest_label_is_stored_and_found_and_a_longer_one_is_refused(fleet):
    def wide(length):
        return "".join(map(chr, random.Random(length).sample(range(0x20000, 0x2A000), length)))

    name, value = wide(limits.NAME_CHARS), wide(limits.LABEL_CHARS)
    await fleet.submit(task(), task(labels={name: value, "a": "b"}), task(labels={"a": "b"}))
    await fleet.submit(task(labels={name: value}), name="another")
    wanted = {"label": [f"{name}={value}", "a=b"]}
    page = ok(await fleet.http.get("/v1/batches/b/tasks", params=wanted))
    assert [result["id"] for result in page["results"]] == ["2"]
    refused = await fleet.http.post(
        "/v1/batches", json={"tasks": [task(labels={"a": value + "x"})]}
    )
    assert (
        refused.status_code == 422 and "task 1: labels.a" in refused.text and "400" in refused.text
    )


async def test_a_fleet_that_runs_one_batch_refuses_another(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db", only_batch="b") as fleet:
        await fleet.submit(task())
        refusal = await fleet.http.post("/v1/batches", json={"name": "c", "tasks": [task()]})
        assert refusal.status_code == 409 and "deskfleet serve" in refusal.text
