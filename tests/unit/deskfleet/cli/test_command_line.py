import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from deskfleet.cli.app import app
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.local.data_folder import DEFAULT_DATA_DIR
from deskfleet.cli.output.progress import result_line, show_cost_projection
from deskfleet.cli.output.terminal import show, show_table
from deskfleet.schema.result import Result, Status
from tests.support.command import deskfleet
from tests.support.manual import EXAMPLES, REPOSITORY, blocks, page


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_manuals_dry_runs_show_the_tasks(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    for line in blocks("how-to/run-a-sheet.md", "sh"):
        ran = deskfleet(*shlex.split(line)[1:])
        assert "postcode 00501" in ran.out
        assert "would have 3 tasks" in ran.err


@pytest.mark.parametrize("name", ["tasks.yaml", "tasks.jsonl"])
def test_a_dry_runs_json_is_itself_a_task_file(name, tmp_path):
    first = deskfleet("run", EXAMPLES / name, "--dry-run", "--json")
    (tmp_path / "again.jsonl").write_text(first.out)
    assert len(first.objects) == 2
    assert deskfleet("submit", "again.jsonl", "--dry-run", "--json").out == first.out


def test_flags_reach_the_tasks_and_paths_are_relative_to_the_file_that_names_them(tmp_path):
    (tmp_path / "form").mkdir()
    (tmp_path / "form/S-001.txt").write_text("abc")
    (tmp_path / "form/form.yaml").write_text("instruction: '{name}'\nfiles: ['{id}.txt']")
    (tmp_path / "rows.csv").write_text("id,name\nS-001,Bo\nS-001,Li\n")
    flags = "--defaults form/form.yaml --id-column name --limit 1 --start-url http://a.test/{id}"
    hosts = ["--allow-host", "a.test", "--allow-host", "b.test"]
    (task,) = deskfleet("run", "rows.csv", *flags.split(), *hosts, "--dry-run", "--json").objects
    assert (task["id"], task["start_url"]) == ("Bo", "http://a.test/S-001")
    assert task["allow_hosts"] == ["a.test", "b.test"]
    assert task["files"] == [{"base64": "YWJj", "path": "S-001.txt"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.yaml"], "Cannot read missing.yaml"),
        (["run", EXAMPLES / "tasks.yaml"], "Set ANTHROPIC_API_KEY"),
        (["run", EXAMPLES / "tasks.yaml", "--max-cost-usd", "0"], "max_cost_usd"),
        (["run", EXAMPLES / "tasks.yaml", "--batch", ".."], "name: cannot be"),
        (["serve"], "Set ANTHROPIC_API_KEY"),
        (["submit", EXAMPLES / "tasks.yaml"], "Set DESKFLEET_URL"),
        (["list"], "There are no records in .deskfleet"),
        (["retry", "b", "--reason", "slow"], "'slow' is not a reason; use one of: step_limit"),
        (["export", "b", "-o", EXAMPLES / "suppliers.csv"], "exists; name another file"),
    ],
)
def test_bad_input_or_set_up_gets_one_line_and_leaves_nothing(arguments, message, tmp_path):
    ran = deskfleet(*arguments, expect=2)
    assert message in ran.err
    assert (ran.out, ran.err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


@pytest.mark.parametrize("arguments", [["run", EXAMPLES / "tasks.yaml"], ["serve"]])
def test_another_system_is_pointed_to_the_container(arguments, monkeypatch):
    monkeypatch.setattr(
        "deskfleet.cli.local.preflight_checks.sys", type("Mac", (), {"platform": "darwin"})
    )
    assert "docs/how-to/run-in-a-container.md" in deskfleet(*arguments, expect=2).err


def test_foreign_text_is_neither_markup_nor_an_escape(capsys):
    text = "[/bold] :smile: \x1b]0;x\x07 \x9b2J \u202e\r"
    show(result_line(Result(batch="b", id="1", status=Status.SUCCEEDED, answer=text + ".")))
    show_table(["a"], [[text + "."]])
    assert capsys.readouterr().out.count("[/bold] :smile: \\x1b]0;x\\x07 \\x9b2J \\u202e\\r.") == 2


def test_the_projection_leaves_out_tasks_that_never_reached_the_model(capsys):
    results = [
        Result(batch="b", id="1", status=Status.FAILED, steps=steps, cost_usd=cost)
        for steps, cost in [(2, 0.1), (5, 0.3), (0, 0)]
    ]
    show_cost_projection(results, 1000)
    assert "all 1,000 would cost about $200.00 ($100.00 to $300.00" in capsys.readouterr().err


def test_starting_loads_nothing_heavy():
    code = "import sys, deskfleet.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "httpx2", "yaml", "openpyxl", "anthropic", "aiohttp"}.isdisjoint(loaded)


def test_the_manual_lists_every_command():
    names = [each.name for each in (*app.registered_commands, *app.registered_groups)]
    assert [name for name in names if f"## {name}" not in page("reference/commands.md")] == []


@pytest.mark.parametrize(
    ("name", "value"), [("DESKFLEET_URL", "http://127.0.0.1:1"), ("DESKFLEET_DATA_DIR", "other")]
)
def test_a_runs_hints_name_its_folder_if_they_would_reach_another_fleet(name, value, monkeypatch):
    monkeypatch.delenv("DESKFLEET_URL", raising=False)
    monkeypatch.delenv("DESKFLEET_DATA_DIR", raising=False)
    assert FleetLocation(DEFAULT_DATA_DIR).flags() == ""
    monkeypatch.setenv(name, value)
    assert FleetLocation(DEFAULT_DATA_DIR).flags() == " --data-dir .deskfleet"


def test_a_suggested_command_names_the_database_without_its_password(monkeypatch):
    monkeypatch.delenv("DESKFLEET_URL", raising=False)
    fleet = FleetLocation(Path("my data"), "postgresql://me:secret@127.0.0.1/fleet")
    assert fleet.flags() == " --data-dir 'my data' --database URL"
    assert fleet.flags(is_running=True) == " --data-dir 'my data'"
    assert FleetLocation().flags() == ""


@pytest.mark.parametrize("command", ["list", "retry", "cancel"])
@pytest.mark.parametrize(
    ("labels", "message"),
    [(["team"], "KEY=VALUE"), (["=a"], "KEY=VALUE"), (["team=a", "team=b"], "two values")],
)
def test_every_command_refuses_the_same_labels(command, labels, message):
    assert message in deskfleet(command, "b", *(f"--label={each}" for each in labels), expect=2).err
