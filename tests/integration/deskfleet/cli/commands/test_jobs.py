"""`deskfleet jobs`, against a real controller. The tests speak for its pods."""

from pathlib import Path

import pytest

from controller.store.file_store import digest_of
from deskfleet import Client
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.scripted_pods import Pod

JOB = """\
job: invoices
key: "{invoice}"
allow_hosts: []
files: [rules.txt]
instruction: |
  Enter invoice {invoice}.
  Then press Save.
"""


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text(JOB)
    Path("rules.txt").write_text("Be careful.")
    with Controller(tmp_path / "data", lease_s=3000) as fleet:
        monkeypatch.setenv("DESKFLEET_URL", fleet.url)
        monkeypatch.setenv("DESKFLEET_TOKEN", fleet.token)
        yield fleet


def test_a_job_is_saved_edited_compared_and_read_when_its_fleet_has_stopped(fleet):
    assert "no jobs yet" in deskfleet("jobs").err
    assert "Saved version 1 of the job invoices" in deskfleet("jobs", "save", "job.yaml").out
    assert "unchanged, at version 1" in deskfleet("jobs", "save", "job.yaml").out
    assert "only one version" in deskfleet("jobs", "diff", "invoices").err
    Path("job.yaml").write_text(JOB.replace("Save", "Post") + "system: Be brief.\n")
    assert deskfleet("jobs", "save", "job.yaml", "--json").objects[0]["version"] == 2

    lines = deskfleet("jobs", "diff", "invoices").out.splitlines()[2:]
    changed = {line for line in lines if line[0] in "+-"}
    assert changed == {"-  Then press Save.", "+  Then press Post.", "+system: Be brief."}
    backwards = deskfleet("jobs", "diff", "invoices", 2, 1, "--json").objects
    assert {"field": "system", "old": "Be brief.", "new": None} in backwards
    old = deskfleet("jobs", "show", "invoices", "--version", 1).out
    assert all(text in old for text in ("version 1 of 2", "press Save", digest_of(b"Be careful.")))
    assert "Its newest is 2" in deskfleet("jobs", "diff", "invoices", 3, expect=2).err
    assert "There is no job 'x'" in deskfleet("jobs", "show", "x", expect=2).err
    assert "after `jobs show`" in deskfleet("jobs", "--json", "show", "invoices", expect=2).err
    Path("unnamed.yaml").write_text("instruction: Enter {invoice}.\n")
    assert "needs a name" in deskfleet("jobs", "save", "unnamed.yaml", expect=2).err

    with Client() as client:
        client.submit(rows=[{"invoice": "A1"}], job="invoices", name="monday")
        Pod(fleet).post("finish", answer="Entered \x1b[2J")
        client.submit(rows=[{"invoice": "A1"}], job="invoices", name="tuesday")
    assert "No task of the job" in deskfleet("jobs", "key", "invoices", "B2").out
    fleet.stop()
    stopped = ("--data-dir", fleet.folder)
    assert [job["name"] for job in deskfleet("jobs", "--json", *stopped).objects] == ["invoices"]
    shown = deskfleet("jobs", "key", "invoices", "A1", *stopped).out
    owner, _, *tasks = shown.splitlines()
    assert "succeeded" in owner and owner.endswith("as monday/A1.")
    assert [line.split()[0] for line in tasks] == ["tuesday", "monday"]
    assert "\x1b" not in shown
