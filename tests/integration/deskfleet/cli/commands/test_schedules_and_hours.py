"""The manual's recipe for cron, and commands that wait for a job's hours."""

import csv
import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from deskfleet.schema.job import JobSettings
from tests.support.command import deskfleet
from tests.support.manual import blocks
from tests.support.services import wait_until

GUIDE = "how-to/run-on-a-schedule.md"


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def run_as_cron(home, day):
    """With cron's shell and environment, and its rule that a bare % ends the command."""
    command = blocks(GUIDE, "crontab")[0].split(maxsplit=5)[5]
    command = re.split(r"(?<!\\)%", command)[0].replace(r"\%", "%")
    write_program(home / "clock/date", f'#!/bin/sh\nexec {shutil.which("date")} -d {day} "$@"')
    env = {"HOME": str(home), "PATH": f"{home}/clock:/usr/bin:/bin"}
    done = subprocess.run(["/bin/sh", "-c", command], env=env, cwd=home)
    assert done.returncode == 0, (home / "balances/log").read_text()


def test_the_recipe_for_cron_runs_each_row_once_in_each_week(controller, client, pods, tmp_path):
    script, variables, *_ = blocks(GUIDE, "sh")
    folder, token = tmp_path / "balances", deskfleet("tokens", "create", "cron", "--role=submit")
    write_program(folder / "run-week", script)
    variables = variables.replace("http://127.0.0.1:8420", controller.url)
    variables = variables.replace("$HOME/deskfleet/.venv/bin", str(Path(sys.executable).parent))
    (folder / "fleet.env").write_text(variables.replace("your-token", token.out.strip()))
    job = yaml.safe_load(blocks(GUIDE, "yaml")[0]) | {"start_url": None, "allow_hosts": []}
    (folder / "balances.yaml").write_text(json.dumps(job))
    (folder / "accounts.csv").write_text(blocks(GUIDE, "csv")[0])

    for day in ("2026-12-28", "2027-01-02", "2027-01-04"):
        run_as_cron(tmp_path, day)

    weeks = ["2026-W53", "2027-W01"]
    assert sorted(file.stem for file in folder.glob("balances-*")) == [
        f"balances-{w}" for w in weeks
    ]
    for week in weeks:
        results = client.tasks(f"balances-{week}")
        assert [(each.attempts, each.duplicate_of) for each in results] == [(1, None)] * 2
        with (folder / f"balances-{week}.csv").open(encoding="utf-8-sig") as exported:
            rows = [(row["account"], row["status"]) for row in csv.DictReader(exported)]
        assert rows == [("4711", "succeeded"), ("4712", "succeeded")]


def test_the_manuals_hours_are_valid():
    assert JobSettings(**yaml.safe_load(blocks("reference/hours.md", "yaml")[0])).max_running == 3


def test_a_waiting_command_says_when_the_hours_open_and_an_edit_opens_them(client, pods):
    day = datetime.now(UTC) + timedelta(days=2)
    job = {"job": "rent", "key": "{name}", "instruction": "Pay {name}.", "allow_hosts": []}
    Path("rent.json").write_text(json.dumps(job | {"hours": f"{day:%a} 09:00-17:00"}))
    Path("first.csv").write_text("name\nAnn\n")
    Path("second.csv").write_text("name\nBo\n")
    submit = ["submit", "--defaults", "rent.json", "--wait"]
    with Path("err").open("w") as err:
        command = [sys.executable, "-m", "deskfleet", *submit, "first.csv"]
        waiting = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=err)
    try:
        wait_until(lambda: "start by themselves" in Path("err").read_text(), "the hold", 60)
        assert f"It opens on {day:%a} {day.day} {day:%b} at 09:00 UTC." in Path("err").read_text()
        assert "On hold (outside_hours) for job rent: " in deskfleet("resume", "first").out
        assert client.tasks("first")[0].attempts == 0 and waiting.poll() is None
        Path("rent.json").write_text(json.dumps(job))
        deskfleet(*submit, "second.csv")
        assert waiting.wait(60) == 0
    finally:
        waiting.kill()
        waiting.wait()
    assert "No longer on hold (outside_hours) for job rent." in Path("err").read_text()
