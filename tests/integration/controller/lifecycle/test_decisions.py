"""A decision names its question, and a desktop has one holder."""

import pytest

from tests.support.in_process_controller import ok, task

TASK = "/v1/batches/b/tasks/1"
KEYS = {"actions": [{"name": "key", "text": "Return"}]}
# The base point of X25519, which serves as a public key.
POD_KEY = "09" + "00" * 31


@pytest.fixture
async def attempt(fleet):
    await fleet.submit(task(approval_timeout_s=3))
    attempt = await fleet.claim()
    ok(await attempt.post("renew", input_key=POD_KEY))
    return attempt


async def ask(attempt, index, text):
    ok(await attempt.post("ask", index=index, kind="approval", text=text))


async def refusal(client, route, status, **body):
    answer = await client.post(f"{TASK}/{route}", json=body)
    assert answer.status_code == status, answer.text
    return answer.json()["detail"]


async def verdicts(attempt):
    return [each["verdict"] for each in ok(await attempt.post("renew"))["decisions"].values()]


@pytest.mark.parametrize("verb", ["approve", "deny"])
async def test_a_late_decision_never_lands_on_the_next_question(fleet, attempt, verb):
    await ask(attempt, 0, "Pay 10 to Alice?")
    await fleet.pass_time(4, renewing=[attempt])
    await ask(attempt, 1, "Delete all suppliers?")
    for partly in ({}, {"index": 1}, {"attempt": 1}):
        said = await refusal(fleet.http, verb, 422, **partly)
        assert "Delete all suppliers?" in said and '"attempt": 1, "index": 1' in said
    assert "expired" in await refusal(fleet.http, verb, 409, attempt=1, index=0)
    assert await verdicts(attempt) == ["expired"]


async def test_a_decision_never_lands_on_the_next_attempt(fleet, attempt):
    await ask(attempt, 0, "Pay 10 to Alice?")
    ok(await attempt.pod.post("/pod/exit", json={}))
    await ask(second := await fleet.claim(), 0, "Delete all suppliers?")
    await refusal(fleet.http, "approve", 422, index=0)
    await refusal(fleet.http, "approve", 409, attempt=1, index=0)
    ok(await fleet.http.post(f"{TASK}/deny", json={"attempt": 2, "index": 0}))
    assert "operator has already denied" in await refusal(
        fleet.http, "approve", 409, attempt=2, index=0
    )
    assert await verdicts(second) == ["denied"]


async def test_an_answer_of_no_words_is_refused(fleet, attempt):
    ok(await attempt.post("ask", index=0, kind="question", text="Which account?"))
    named = {"attempt": 1, "index": 0}
    for blank in ("", "\n", " \t\r\n", "\u00a0\u200b"):
        assert "answer is empty" in await refusal(fleet.http, "approve", 422, note=blank, **named)
    declined = ok(await fleet.http.post(f"{TASK}/deny", json=named | {"note": "\n"}))
    assert declined["decision"]["note"] == ""


async def test_only_an_approval_can_be_voided(fleet, attempt):
    for index, verb in enumerate(["approve", "deny", "approve"]):
        await ask(attempt, index, "Pay 10 to Alice?")
        ok(await fleet.http.post(f"{TASK}/{verb}", json={"attempt": 1, "index": index}))
    ok(await attempt.post("report", voided=dict.fromkeys("019", "It changed.")))
    approvals = (await fleet.result(part="/record"))["attempts"][0]["approvals"]
    assert [each["decision"]["voided"] for each in approvals] == ["It changed.", None, None]


async def test_a_hand_back_answers_only_the_question_that_it_names(fleet, attempt):
    await ask(attempt, 0, "Pay 10 to Alice?")
    await fleet.pass_time(4, renewing=[attempt])
    await ask(attempt, 1, "Delete all suppliers?")
    ok(await fleet.http.post(f"{TASK}/takeover"))
    await refusal(fleet.http, "handback", 422, note="Yes, do.")
    await refusal(fleet.http, "handback", 409, note="Yes, do.", attempt=1, index=0)
    assert ok(await attempt.post("renew"))["taken_over"]
    ok(await fleet.http.post(f"{TASK}/handback", json={"note": "No.", "attempt": 1, "index": 1}))
    assert await verdicts(attempt) == ["expired", "handed_back"]


async def test_a_hand_back_does_not_end_a_question_that_came_meanwhile_unseen(fleet, attempt):
    ok(await fleet.http.post(f"{TASK}/takeover"))
    fleet.now += 1
    await ask(attempt, 0, "Delete all suppliers?")
    assert "Delete all suppliers?" in await refusal(fleet.http, "handback", 422)


async def test_only_the_holder_drives_until_the_desktop_is_taken_from_them(fleet, attempt):
    other = await fleet.token("default", "approve")
    await ask(attempt, 0, "Sign in?")
    ok(await fleet.http.post(f"{TASK}/takeover"))
    for route, body in [
        ("input", KEYS),
        ("handback", {}),
        ("takeover", {}),
        ("takeover", {"take_from": "an earlier holder"}),
        ("approve", {"attempt": 1, "index": 0}),
    ]:
        assert "operator has the desktop" in await refusal(other, route, 409, **body)
    assert ok(await attempt.post("renew"))["inputs"] == []
    for seen in (
        await fleet.result(part="/record"),
        *ok(await other.get("/v1/approvals")),
        *ok(await other.get("/v1/running"))["results"],
    ):
        assert seen["holder"]["name"] == "operator"

    ok(await other.post(f"{TASK}/takeover", json={"take_from": "operator"}))
    assert "approve has the desktop" in await refusal(fleet.http, "input", 409, **KEYS)
    ok(await other.post(f"{TASK}/input", json=KEYS))
    assert ok(await other.post(f"{TASK}/handback", json={"attempt": 1, "index": 0}))["acted"]
    record = await fleet.result(part="/record")
    assert record["holder"] is None
    assert "approve took over the mouse and keyboard from operator." in [
        event["text"] for event in record["attempts"][0]["events"]
    ]


@pytest.mark.parametrize("first", [{}, {"holder_id": "first tab"}])
async def test_two_users_of_one_token_are_told_apart(fleet, attempt, first):
    http, second = fleet.http, {"holder_id": "second tab"}
    ok(await http.post(f"{TASK}/takeover", json=first))
    for anybody in ({}, second):
        await refusal(http, "takeover", 409, **anybody)
    await refusal(http, "input", 409, **KEYS, **second)
    await refusal(http, "handback", 409, **second)
    for _ in range(2):
        ok(await http.post(f"{TASK}/takeover", json=second | {"take_from": "operator"}))
    assert "Another user" in await refusal(http, "input", 409, **KEYS, **first)
    ok(await http.post(f"{TASK}/input", json=KEYS | second))
    assert len(ok(await attempt.post("renew"))["inputs"]) == 1


async def test_a_denial_outlives_a_lost_pod_but_not_a_persons_retry(fleet, attempt):
    await ask(attempt, 0, "Pay 10 to Alice?")
    ok(await fleet.http.post(f"{TASK}/deny", json={"attempt": 1, "index": 0, "note": "Paid."}))
    await ask(attempt, 1, "Open when the pod went?")
    for _ in range(2):
        ok(await attempt.pod.post("/pod/exit", json={}))
        attempt = await fleet.claim()
        assert attempt.claim["denials"] == [
            "Denied by operator: Pay 10 to Alice? The note was: Paid."
        ]
    ok(await attempt.post("finish", reason="denied"))
    assert ok(await fleet.http.post("/v1/batches/b/retry", json={}))["count"] == 1
    assert (await fleet.claim()).claim["denials"] == []
