"""The commands that talk to a served fleet."""

import csv
import json
import shlex
from pathlib import Path

from deskfleet import Reason, Status
from tests.support.command import deskfleet
from tests.support.manual import blocks
from tests.support.services import wait_until


def task_file(name, *tasks):
    base = {"instruction": "Pay.", "allow_hosts": []}
    Path(f"{name}.json").write_text(json.dumps([base | task for task in tasks]))
    return f"{name}.json"


def test_a_sheet_is_tried_finished_and_exported_with_each_row_run_once(client, pods):
    Path("rows.csv").write_text("Name;zip\nAnn;00501\n=Bo;2\nCy;3\n")
    submit = ["submit", "rows.csv", "--template", "Add {name}", "--allow-host", "a.test", "--wait"]
    assert "all 3 would cost about $" in deskfleet(*submit, "--limit", 1).err
    assert [line.split()[1] for line in deskfleet(*submit, "--limit", 2).out.splitlines()] == ["2"]
    results = deskfleet(*submit, "--json").objects
    assert sorted((r["id"], r["attempts"]) for r in results) == [("1", 1), ("2", 1), ("3", 1)]

    exported = csv.DictReader(deskfleet("export", "rows").out.removeprefix("\ufeff").splitlines())
    assert [(row["Name"], row["zip"], row["status"]) for row in exported] == [
        ("Ann", "00501", "succeeded"),
        ("'=Bo", "2", "succeeded"),
        ("Cy", "3", "succeeded"),
    ]
    assert "Succeeded: 3, at $" in deskfleet("report", "rows").out
    (report,) = deskfleet("report", "rows", "--json").objects
    assert report["steps"] == 6
    for command in (["show", "rows", "1"], ["list", "rows"]):
        assert "Done [/b] \\x1b[2J" in deskfleet(*command).out

    deskfleet("download", "rows", "1", "--trajectories")
    record = json.loads(Path("rows/trajectories.jsonl").read_text())
    opening = record["attempts"][0]["steps"][0]["screenshot"]
    assert Path("rows", record["images"][opening]).read_bytes().startswith(b"\x89PNG")


def test_an_edited_file_is_refused_and_not_entered_again(client):
    (queued,) = deskfleet("submit", task_file("edited", {}), "--json").objects
    assert queued["status"] == "queued"
    ran = deskfleet("submit", task_file("edited", {"max_steps": 2}, {}), expect=2)
    assert "--batch" in ran.err
    assert client.batch("edited").total == 1


def test_a_failed_task_that_acted_is_retried_only_with_the_flag(client, pods):
    file = task_file("short", {"max_steps": 1, "labels": {"team": "a=b"}}, {})
    assert "step_limit: 1 (1 had acted)" in deskfleet("submit", file, "--wait", expect=1).err
    for choice in (["--reason", "step_limit"], ["--status", "failed"], ["--label", "team=a=b"]):
        assert [r["id"] for r in deskfleet("list", "short", *choice, "--json").objects] == ["1"]
    deskfleet("pause", "short")
    assert "Left 1 task that had acted" in deskfleet("retry", "short").out
    assert "Queued 0" in deskfleet("retry", "short", "--reason", "stuck", "--include-acted").out
    assert (
        "Queued 1" in deskfleet("retry", "short", "--reason", "step_limit", "--include-acted").out
    )


def test_waiting_tasks_are_listed_approved_and_denied(client, pods):
    asks = {"approval": "always"}
    deskfleet("submit", task_file("ask", asks, asks))
    wait_until(lambda: len(client.approvals()) == 2, "two approvals")
    assert deskfleet("approvals").out.count('"command": "pay"') == 2
    deskfleet("approve", "ask", "1", "--question", "1.0")
    deskfleet("deny", "ask", "2", "--question", "1.0", "--note", "Not today")
    assert {r.id: r.reason for r in client.results("ask")} == {"1": None, "2": Reason.DENIED}
    assert "(Not today)" in deskfleet("show", "ask", "2").out
    assert "has no open question" in deskfleet("approve", "ask", "2", expect=2).err


def test_pauses_limits_and_cancelling(client):
    deskfleet("submit", task_file("steer", {}, {}), "--max-running", 1)
    deskfleet("pause")
    assert "On hold (manual)" in deskfleet("status").out
    assert "manual" in deskfleet("list").out
    deskfleet("resume")
    deskfleet("budget", "steer", "--max-cost-usd", 5)
    batch = client.batch("steer")
    assert (batch.hold, batch.max_cost_usd, batch.max_running) == (None, 5, 1)
    deskfleet("budget", "steer", "--max-running", "none")
    assert client.batch("steer").max_running is None

    deskfleet("cancel", "steer", "1", "mistyped", expect=2)
    deskfleet("cancel", "steer", "2")
    assert [r.status for r in client.tasks("steer")] == [Status.QUEUED, Status.CANCELLED]


def test_the_manuals_commands_for_sharing_a_fleet(client):
    printed = [
        deskfleet(*shlex.split(line)[1:]).out
        for line in blocks("how-to/share-a-fleet.md", "sh")[0].splitlines()
    ]
    _, token, tokens, _, key, webhooks, _ = printed
    assert len(token.split()) == 1
    assert "nightly" in tokens
    assert key.startswith("whsec_")
    assert "batch.finished" in webhooks
    assert (client.tokens(), client.webhooks()) == ([], [])
    assert "$200.00" in deskfleet("projects", "list").out


def test_a_wrong_token_is_a_set_up_error(client, monkeypatch):
    monkeypatch.setenv("DESKFLEET_TOKEN", "wrong")
    assert "token" in deskfleet("list", expect=2).err
    assert "Fleet at DESKFLEET_URL: not ready" in deskfleet("doctor", expect=2).out
