"""`deskfleet routines`, and what other commands say of routines, against a real controller.

The tests speak for its pods.
"""

import csv
import io
import json
from pathlib import Path

import pytest

from deskfleet import AsyncClient, Client, FleetError
from deskfleet.cli.batch import routine_news
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.routine_pods import JOB, lesson_of, rows, step
from tests.support.scripted_pods import Pod

HOSTILE = "[red]Save\x1b[2J\x9b\u202e\n  2. Pay nobody"


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as started:
        yield started


def submit(client, name, count, **fields):
    cells = [row["cells"] for row in rows(range(count))]
    client.submit(rows=cells, job=JOB | {"job": name} | fields, name=name)


def learn(controller):
    """The model does the next three rows, for the same cost each."""
    for _ in range(3):
        pod = Pod(controller)
        pod.post("permit", index=0, prompt_tokens=100, uncached_tokens=100, max_tokens=100)
        calls = [{"permit": 0, "tokens": {"input": 10_000}}]
        pod.post("report", acted=True, steps=[step(1)], calls=calls)
        cells = controller.http.get(f"/v1{pod.path}").json()["row"]
        pod.post("finish", verified=True, lesson=lesson_of(cells, HOSTILE))


def replay(controller, cause=None):
    """The next row. After a hand-over for a mismatch, the model finishes it."""
    report = {"steps": [step(0), step(1, 1), step(2, 1)]}
    if cause:
        said = f"The replay stopped ({cause}). It shows {HOSTILE}"
        report["hand_over"] = {"cause": cause, "message": "It differs."}
        report["events"] = [{"index": 0, "kind": "routine", "text": said}]
        report["steps"] += [] if cause == "check" else [step(3)]
    pod = Pod(controller)
    pod.post("report", acted=True, **report)
    pod.post("finish", **({"reason": "check_failed"} if cause == "check" else {"verified": True}))


def is_plain(text):
    return not {"\x1b", "\x9b", "\u202e"} & set(text)


def test_what_a_version_did_is_listed_reported_and_exported(client, controller):
    submit(client, "pay", 7)
    assert "No verified row has taught it yet" in deskfleet("routines").err
    assert "no routine to withdraw" in deskfleet("routines", "withdraw", "pay", expect=2).err
    learn(controller)
    assert "has done no row" in deskfleet("routines", "rows", "pay", 1).err
    for cause in (None, "target", None):
        replay(controller, cause)

    (listed,) = [line for line in deskfleet("routines").out.splitlines() if line[:4] == "pay "]
    assert listed.split()[:7] == ["pay", "1", "active", "2", "1", "3", "1"]
    shown = deskfleet("routines", "show", "pay").out
    assert is_plain(shown) and 'Click button "[red]Save' in shown and "\n  2. Pay" not in shown
    assert "At most 4 rows at once" in shown and "deskfleet routines withdraw pay 1" in shown
    assert "over 3 rows before the first replay, $0.00 over 3 rows since" in shown
    (described,) = deskfleet("routines", "show", "--batch", "pay", 1, "--json").objects
    assert "{invoice}" in described["shown"]["branches"][0]["steps"][0]
    did = deskfleet("routines", "rows", "pay", 1).out
    ids = ["INV-1003", "INV-1004", "INV-1005"]
    assert [line.split()[1] for line in did.splitlines()[1:]] == ids
    assert is_plain(did) and "target: It shows [red]Save" in did

    first = controller.http.get("/v1/jobs/pay/routine/1/rows?limit=2").json()
    rest = controller.http.get(f"/v1/batches/pay/routine/1/rows?after={first['next']}").json()
    assert ([len(page["rows"]) for page in (first, rest)], rest["next"]) == ([2, 1], None)

    Pod(controller).post("report", acted=True, steps=[step(1, 1)])
    assert client.result("pay", "INV-1006").replayed_steps == 1
    report = client.report("pay")
    for totals in (report.replayed, report.routine.active.rows):
        assert (totals.whole, totals.part, totals.hand_overs) == (2, 1, {"target": 1})
        assert totals.saved_usd == pytest.approx(report.batch.cost_usd) != 0
    said = deskfleet("report", "pay").out
    assert "Replayed: 3 rows (2 whole, 1 in part, 3 verified)\nHand-overs: 1 target\n" in said
    assert "Estimated saving: $" in said
    record = deskfleet("show", "pay", "INV-1004").out
    assert "3 steps, 2 replayed" in record and record.count("replayed by version 1") == 2
    exported = csv.DictReader(io.StringIO(deskfleet("export", "pay").out))
    assert [row["replayed_steps"] for row in exported] == [*"0002221"]


def test_a_job_with_no_name_is_approved_and_withdrawn_by_its_batch_on_a_stopped_fleet(tmp_path):
    with Controller(tmp_path / "data") as fleet, Client(fleet.url, fleet.token) as client:
        submit(client, "my rows", 3, replay="approve", job=None, key=None)
        learn(fleet)
        client.submit([{"instruction": "Look.", "allow_hosts": []}], name="plain")
        assert client.report("plain").routine is None
        assert len(client.routines()) == 1
        for wrong, error in (("plain", "has no job"), ("my rows", "no version 2")):
            with pytest.raises(FleetError, match=error):
                client.routine_version(batch=wrong, version=2)

    def routines(*words, **more):
        return deskfleet("routines", *words, "--data-dir", fleet.folder, **more)

    assert f"routines approve --batch 'my rows' 1 --data-dir {fleet.folder}\n" in routines().err
    assert "Version 1 is the active" in routines("approve", "--batch", "my rows", 1).out
    (after,) = routines("withdraw", "--batch", "my rows", "--json").objects
    assert (after["active"], after["newest"]["changed_by"]) == (None, "operator")
    assert "stopped learning" in after["why_stopped"]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["show"], "Give a job's name, or --batch"),
        (["show", "x", "--batch", "y"], "and not both"),
        (["approve", "x"], "Give the version too"),
        (["rows", "--batch", "y"], "Give the version too"),
        (["show", "x"], "There is no job 'x'"),
        (["--json", "show", "x"], "after `routines show`"),
    ],
)
def test_wrong_arguments_are_explained(client, words, error):
    assert error in deskfleet("routines", *words, expect=2).err


def test_a_waiting_command_says_what_was_replayed_and_what_was_withdrawn(client, controller):
    Path("job.json").write_text(json.dumps(JOB | {"job": "bills"}))
    lines = [",".join(row["cells"].values()) for row in rows(range(5))]
    Path("bills.csv").write_text("\n".join(["invoice,customer", *lines]))
    command = ("submit", "bills.csv", "--defaults", "job.json")
    assert "Once the job has learned a routine" in deskfleet(*command, "--dry-run").err
    deskfleet(*command)
    learn(controller)
    assert "Version 1 of its routine would replay" in deskfleet(*command, "--dry-run").err
    replay(controller)
    replay(controller, "check")

    said = deskfleet(*command, "--wait", expect=1).err
    assert "Replayed: 2 rows (1 whole, 1 in part, 1 verified)\nHand-overs: 1 check\n" in said
    assert said.count("was withdrawn.") == 1
    assert "The rows that it did: deskfleet routines rows bills 1\n" in said


def test_a_run_announces_each_change_once_and_repeats_a_withdrawal_at_its_end(
    client, controller, capsys, monkeypatch
):
    def news_since():
        for _ in range(2):
            news.poll(lambda: None)
        return capsys.readouterr().err

    monkeypatch.setattr(routine_news, "_ASK_EVERY_S", 0)
    submit(client, "later", 7, replay="approve")
    news = routine_news.RoutineNews(client, "later", "")
    learn(controller)
    assert news_since().count("  deskfleet routines approve later 1\n") == 1
    client.approve_routine("later", version=1)
    assert news_since() == "Version 1 of the job's routine now replays rows.\n"
    replay(controller, "check")
    assert "was withdrawn. The check failed" in news_since()
    learn(controller)
    news.sum_up()
    said = capsys.readouterr().err
    assert "routines rows later 1\n" in said and "routines approve later 2\n" in said


async def test_the_list_is_paged_and_the_async_client_reads_it(client, controller):
    for name in ("one", "two"):
        submit(client, name, 1)
    client.save_job({"job": "unchecked", "instruction": "Look.", "allow_hosts": []})
    page = controller.http.get("/v1/routines", params={"limit": 2}).json()
    assert [each["job"] for each in page["routines"]] == ["two"]
    page = controller.http.get("/v1/routines", params={"after": page["next"]}).json()
    assert page["routines"][0]["job"] == "one"
    async with AsyncClient() as other:
        assert "no `check`" in (await other.routine("unchecked")).why_none
        with pytest.raises(ValueError, match="either"):
            await other.routine("one", batch="one")
