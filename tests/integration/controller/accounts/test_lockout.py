"""No third try with secrets that have failed twice, and what gets a login going again."""

import random
from collections import Counter

import pytest

from tests.support.account_pods import (
    START,
    STOPPED,
    define,
    held,
    keep_session,
    lock_out,
    logins,
    put_secrets,
    row,
    start,
    startable,
    submit,
)
from tests.support.in_process_controller import ok, task
from tests.support.varied_tasks import scraped, total


async def batch(fleet, name="b"):
    return ok(await fleet.http.get(f"/v1/batches/{name}"))


async def resume(fleet, **request):
    ok(await fleet.http.post("/v1/accounts/erp/resume", json=request))


async def test_two_failures_hold_every_batch_until_the_secret_changes(fleet):
    await submit(fleet, 3)
    await submit(fleet, 2, "c")
    await lock_out(fleet)
    await submit(fleet, 1, "later")
    for path in ("batches/b/resume", "batches/c/resume", "fleet/resume", "accounts/erp/forget"):
        ok(await fleet.http.post(f"/v1/{path}"))
    put_secrets(fleet, TOKEN="another token")
    fleet.restart()
    assert (await held(fleet), await startable(fleet)) == (["erp"], 0)
    for name, queued in {"b": 3, "c": 2, "later": 1}.items():
        shown = await batch(fleet, name)
        assert (shown["hold"]["scope"], shown["counts"]["queued"]) == ("login", queued)
    (login,) = await logins(fleet)
    assert (login["state"], login["hold"]) == ("held", shown["hold"]["message"])
    assert "Correct PW, which lifts" in login["hold"]
    series = scraped(fleet)
    assert total(series, "deskfleet_holds", scope="login", kind="lockout") == 1
    assert total(series, "deskfleet_queued_tasks", cause="lockout") == 6
    assert total(series, "deskfleet_unconfirmed_sign_ins_total") == 2

    (fleet.settings.secrets_dir / "default/PW").unlink()
    assert await held(fleet) == ["erp"]
    put_secrets(fleet, PW="wrong too")
    assert await held(fleet) == []
    await lock_out(fleet)
    put_secrets(fleet, PW="the password")
    assert await held(fleet) == ["erp"]
    put_secrets(fleet, PW="right")
    assert await held(fleet) == []
    await (await start(fleet)).sign_in("first")
    assert (await startable(fleet), (await logins(fleet))[0]["unconfirmed"]) == (5, 0)


async def test_a_resume_of_the_account_allows_one_try(fleet):
    await submit(fleet, 2)
    await lock_out(fleet)
    await resume(fleet)
    await resume(fleet)
    pod = await start(fleet)
    assert await pod.turn(0) == "granted"
    # The same sign-in may go on, to its second factor for one.
    assert await pod.turn(None, is_signed_out=True) == "granted"
    assert (await pod.turn(0), await held(fleet)) == ("granted", [])
    assert (await pod.turn(1), await held(fleet)) == ("held", ["erp"])


async def test_a_lost_sign_in_counts_only_once_it_may_have_used_a_secret(fleet):
    await submit(fleet, 4)
    for number, holds in ((None, []), (0, ["erp"])):
        for _ in range(2):
            pod = await start(fleet)
            assert await pod.turn(number, is_signed_out=True) == "granted"
            ok(await pod.attempt.pod.post("/pod/exit", json={}))
        assert await held(fleet) == holds


async def test_tasks_that_were_running_do_not_try_either(fleet):
    await keep_session(fleet)
    await submit(fleet, 3)
    pods = [await start(fleet) for _ in range(3)]
    for pod in pods[:2]:
        await pod.fail_to_sign_in()
    assert await pods[2].turn(is_signed_out=True) == "held"
    assert await pods[2].turn(0) == "held"


async def test_only_what_used_the_password_confirms_it(fleet):
    await submit(fleet, 4, secrets=["PW", "TOKEN"])
    await (await start(fleet)).fail_to_sign_in()
    pod = await start(fleet)
    await pod.turn(0, ["TOKEN"])
    await pod.save(accepted=["TOKEN"], ends_turn=True)
    await pod.save(is_signed_in=True)
    assert (await logins(fleet))[0]["unconfirmed"] == 1
    await pod.turn(1, ["PW"])
    await pod.save(answered=1, ends_turn=True)
    assert (await logins(fleet))[0]["unconfirmed"] == 1
    await pod.turn(2, ["PW"])
    await pod.save(accepted=["PW"], ends_turn=True)
    assert (await logins(fleet))[0]["unconfirmed"] == 0


async def test_another_session_does_not_confirm_a_sign_in_that_is_under_way(fleet):
    await define(fleet, share=False)
    await submit(fleet, 3)
    signer = await (await start(fleet)).sign_in("one")
    unsure = await start(fleet)
    await unsure.save("two")
    assert await signer.turn(1, is_signed_out=True) == "granted"
    await unsure.save(is_signed_in=True)
    assert (await logins(fleet))[0]["unconfirmed"] == 1


async def test_a_held_login_leaves_the_others_working(fleet):
    await define(fleet, "ann", "bob")
    await submit(fleet, 2)
    await fleet.submit(row(), task(**START, priority=-1), name="mixed")
    await submit(fleet, 1, "crm", account="erp2", priority=-1)
    await lock_out(fleet)
    assert await held(fleet) == ["erp/ann"]
    shown = await batch(fleet)
    assert shown["hold"] is None and "resume erp --login ann" in shown["holds"][0]["message"]

    await lock_out(fleet)
    assert (await held(fleet), await startable(fleet)) == (["erp", "erp/ann", "erp/bob"], 2)
    assert (await batch(fleet))["hold"]["name"].partition("/")[0] == "erp"
    assert (await batch(fleet, "mixed"))["hold"] is None
    assert (await batch(fleet, "crm"))["holds"] == []
    assert total(scraped(fleet), "deskfleet_queued_tasks", cause="lockout") == 3
    stranger = await fleet.token("other", "read")
    assert ok(await stranger.get("/v1/fleet"))["holds"] == []

    await resume(fleet, login="bob")
    assert (await held(fleet), (await start(fleet)).user) == (["erp/ann"], "bob")
    await define(fleet, "bob")
    assert await held(fleet) == []


async def test_a_page_that_no_task_gets_past_is_held_until_a_person_signs_in(fleet):
    await submit(fleet, 3)
    for _ in range(2):
        await (await start(fleet)).finish(**STOPPED)
    assert await held(fleet) == ["erp"]

    asked = ok(await fleet.http.post("/v1/accounts/erp/sign-in"))
    person = await start(fleet)
    assert (person.claim["batch"], await person.turn(is_signed_out=True)) == (
        asked["batch"],
        "granted",
    )
    assert (await held(fleet), (await logins(fleet))[0]["signing_in"]["by_hand"]) == (["erp"], True)
    await person.save("by hand", is_signed_in=True)
    assert (await held(fleet), await startable(fleet)) == ([], 3)
    assert total(scraped(fleet), "deskfleet_sign_ins_total", by="hand") == 1

    pod = await start(fleet)
    assert pod.cookie == "by hand"
    # The secret may still be wrong, and the application may not have forgotten.
    await pod.fail_to_sign_in()
    assert await held(fleet) == ["erp"]


async def test_a_person_may_change_the_password_while_signing_in(fleet):
    await keep_session(fleet)
    ok(await fleet.http.post("/v1/accounts/erp/sign-in"))
    person = await start(fleet)
    assert (person.cookie, await person.turn()) == (None, "granted")
    put_secrets(fleet, PW="a new password")
    await person.save("by hand", is_signed_in=True)
    await submit(fleet, 1)
    assert (await start(fleet)).cookie == "by hand"


class _Walk:
    """Random moves, and what an application would have seen of them."""

    def __init__(self, fleet, seed, at_once):
        self.fleet, self.chance, self.at_once = fleet, random.Random(seed), at_once
        self.pods, self.signers = [], {}
        self.failures = Counter()
        """In a row, by user and password."""
        self.seen = Counter()

    async def claim(self):
        if await startable(self.fleet):
            self.pods.append(pod := await start(self.fleet))
            assert sum(each.user == pod.user for each in self.pods) <= self.at_once
        elif not self.pods:
            assert "erp" in await held(self.fleet)
            self.seen["all held"] += 1

    async def sign_in(self, pod):
        verdict = await pod.turn(self.seen.total(), is_signed_out=self.chance.random() < 0.5)
        self.seen[verdict] += 1
        assert (verdict == "wait") == (self.signers.get(pod.user, pod) is not pod)
        if verdict == "granted":
            self.signers[pod.user] = pod
            self.failures[which := (pod.user, pod.claim["secrets"]["PW"])] += 1
            assert self.failures[which] <= 2
        elif verdict == "held":
            await self.end(pod)

    async def confirm(self, pod):
        if self.signers.get(pod.user) is not pod:
            await pod.save("refreshed")
            return
        await pod.save("new", is_signed_in=True)
        del self.signers[pod.user]
        for which in self.failures:
            self.failures[which] *= which[0] != pod.user

    async def end(self, pod):
        if self.chance.random() < 0.3:
            ok(await pod.attempt.pod.post("/pod/exit", json={}))
        else:
            await pod.finish(reason="gave_up", fault={"source": "wait"})
        self.pods.remove(pod)
        self.signers = {user: each for user, each in self.signers.items() if each is not pod}

    async def intervene(self):
        user = self.chance.choice(["ann", "bob"])
        if self.chance.random() < 0.4:
            put_secrets(self.fleet, **{user.upper(): f"password {self.chance.randrange(10**9)}"})
            await held(self.fleet)
            return
        await resume(self.fleet, login=user)
        for which, count in self.failures.items():
            self.failures[which] = min(count, 1) if which[0] == user else count

    async def step(self):
        moves = [self.claim, self.intervene, self.sign_in, self.confirm, self.end]
        weights = [8, 1, 8, 3, 2] if self.pods else [3, 1, 0, 0, 0]
        (move,) = self.chance.choices(moves, weights)
        await (move() if move in moves[:2] else move(self.chance.choice(self.pods)))


@pytest.mark.parametrize(
    ("database_url", "share", "seed"),
    [("sqlite", True, 1), ("postgresql", False, 2)],
    indirect=["database_url"],
)
async def test_the_rules_hold_in_any_order_of_events(fleet, share, seed):
    await define(fleet, "ann", "bob", at_once=2, share=share)
    await submit(fleet, 60)
    walk = _Walk(fleet, seed, at_once=2)
    for _ in range(250):
        await walk.step()
    assert walk.seen.keys() >= {"granted", "wait", "held", "all held"}


async def test_the_second_try_is_another_rows(fleet):
    await submit(fleet, 2)
    first = await start(fleet)
    ok(await first.post("finish", **STOPPED))
    assert (await start(fleet)).claim["task"]["id"] != first.claim["task"]["id"]
