"""The commands that decide and retry do only what their user has seen."""

import os
import pty
import select
import shlex
import subprocess
import sys

import pytest

from deskfleet import Client, FleetError
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.in_process_controller import task
from tests.support.scripted_pods import Pod
from tests.support.services import wait_until
from tests.support.sheet_rows import KEYED

PROMPT = """
import time
from deskfleet import Client
from deskfleet.cli.batch.approval_prompt import ApprovalPrompt
prompt = ApprovalPrompt(client := Client(), interactive=True)
while True:
    prompt.poll(client.approvals(), lambda: None)
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as started:
        yield started


@pytest.fixture
def asking(client, controller, request):
    client.submit([task(id="-it's 7")], name=request.node.name[:40])
    pod = Pod(controller)
    pod.batch = request.node.name[:40]
    pod.ask("Pay 10 to Alice?")
    yield pod
    pod.post("finish")


def pasted(text, verb):
    (line,) = (line for line in text.splitlines() if f"deskfleet {verb}" in line)
    return shlex.split(line)[1:]


def test_approve_decides_only_the_question_that_was_read(client, asking):
    listed = deskfleet("approvals").out
    client.deny(*client.approvals())
    asking.ask("Delete all suppliers?")

    unnamed = deskfleet("approve", "--", asking.batch, asking.id, expect=2).err
    late = deskfleet(*pasted(listed, "approve"), expect=2).err
    assert "operator has already denied" in late
    assert all("Delete all suppliers?" in said for said in (unnamed, late))
    assert asking.verdicts() == ["denied"]
    deskfleet(*pasted(unnamed, "approve"))
    assert asking.verdicts() == ["denied", "approved"]


def test_a_late_yes_at_the_prompt_does_not_answer_the_next_question(client, asking):
    def shows(words):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return words in screen

    (ours, theirs), screen = pty.openpty(), bytearray()
    command = ["setsid", "-c", sys.executable, "-c", PROMPT]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs) as process:
        try:
            wait_until(lambda: shows(b"Approve? [y/n"), "the prompt")
            client.deny(*client.approvals())
            asking.ask("Delete all suppliers?")
            wait_until(lambda: shows(b"suppliers?") and screen.endswith(b" "), "the next one")
            os.write(ours, b"y\n")
            wait_until(lambda: shows(b"[y/n") and screen.count(b"[y/n") == 2, "the prompt")
            os.write(ours, b"n\n")
            wait_until(lambda: len(asking.verdicts()) == 2, "a decision")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert asking.verdicts() == ["denied", "denied"]
    assert b"operator has already denied" in screen


def test_retry_and_cancel_keep_to_their_labels(client, controller):
    def statuses():
        return [result.status for result in client.tasks("regions")]

    client.submit([task(labels={"region": name}) for name in ("n", "s", "n")], name="regions")
    for _ in range(3):
        Pod(controller).post("finish", reason="timeout")
    assert "Would queue 2" in deskfleet("retry", "regions", "--label", "region=n", "--dry-run").out
    for bad in (["--label", "region"], ["--label", "region=n", "--label", "region=s"]):
        deskfleet("retry", "regions", *bad, expect=2)
    counted = client.preview_retry("regions")
    deskfleet("retry", "regions", "--label", "region=s")
    with pytest.raises(FleetError, match="no longer the 3 tasks"):
        client.retry("regions", counted=counted)
    assert statuses() == ["failed", "queued", "failed"]

    client.retry("regions")
    deskfleet("cancel", "regions", "--label", "region=n")
    assert statuses() == ["failed", "queued", "failed"]


def test_no_task_id_stands_for_its_whole_batch(client):
    client.submit([task()], name="dots")
    for task_id in ("..", ".", ""):
        with pytest.raises(FleetError):
            client.cancel("dots", task_id)
    assert client.batch("dots").unfinished == 1


def test_the_token_of_one_fleet_is_not_sent_to_another(client):
    with pytest.raises(FleetError, match=r"Client\(url, token\)"):
        Client("https://another.invalid")
    Client("https://another.invalid", "its-own").close()


def test_the_commands_that_the_inbox_prints_settle_only_what_it_showed(client, controller):
    rows = [{"name": name, "amount": "1"} for name in ("Ann", "Bob", "Cy", "Di")]
    client.submit(rows=rows, job=KEYED, name="settled")
    for outcome in (None, "closed", "closed", "closed"):
        Pod(controller).post("finish", reason="gave_up", outcome=outcome, report={"acted": True})
    assert "1 row in doubt, 3 rows rejected" in deskfleet("status").out
    listed = deskfleet("inbox", "settled").out
    done, corrected = (pasted(listed, f"settle settled {name}") for name in ("Ann", "Bob"))

    assert "one of --done" in deskfleet(*done, expect=2).err
    assert "Ann is succeeded" in deskfleet(*done, "--done").out
    assert "operator found that it was done" in deskfleet(*done, "--not-done", expect=2).err
    deskfleet(*corrected, "--not-done", "--cell", "amount=2")
    assert "amount: '1' to '2'" in deskfleet("show", "settled", "Bob").out
    assert client.inbox_row("settled", "Bob").cells["amount"] == "2"
    outdated = pasted(listed, "settle settled --set-aside")
    assert "no longer the 3 rows" in deskfleet(*outdated, expect=2).err
    assert [row.result.id for row in client.iter_inbox_rows(batch="settled")] == ["Cy", "Di"]
    deskfleet("settle", "settled", "--set-aside", "--need", "rejected", "--count", 2)
    assert deskfleet("inbox", "settled", "--json").objects[0]["rows"] == []
