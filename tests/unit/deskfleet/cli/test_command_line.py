import shlex
import subprocess
import sys

import pytest
from openpyxl import Workbook

from deskfleet.cli.app import app
from deskfleet.default_folder import user_data_dir
from tests.support.command import deskfleet
from tests.support.manual import EXAMPLES, REPOSITORY, blocks, page

SHEET, JOB = EXAMPLES / "suppliers.csv", EXAMPLES / "supplier-job.yaml"


def test_a_dry_run_needs_no_records_and_no_fleet_and_makes_none():
    ran = deskfleet("run", SHEET, "--defaults", JOB, "--dry-run")
    assert "3 new, 0 done before, 0 changed, 0 in conflict" in ran.err
    ran = deskfleet("submit", SHEET, "--defaults", JOB, "--dry-run", "--json")
    assert "Could not compare" in ran.err and "3 new" not in ran.err
    assert len(ran.objects) == 3
    assert not user_data_dir().exists()


def test_a_dry_run_without_records_goes_by_the_table_that_a_run_would_use(tmp_path, monkeypatch):
    (tmp_path / "t.yaml").write_text(
        "- {instruction: Go, tools: [browser], model: claude-opus-4-7}"
    )
    refused = deskfleet("run", "t.yaml", "--dry-run", expect=2)
    assert "task '1': tools: claude-opus-4-7 lacks the browser toolset" in refused.err
    (tmp_path / "models.yaml").write_text("claude-opus-4-7: {browser_tool: browser_toolset_1}")
    monkeypatch.setenv("DESKFLEET_MODELS_FILE", "models.yaml")
    assert "Nothing was run" in deskfleet("run", "t.yaml", "--dry-run").err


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


def test_flags_settle_a_rounded_number_and_a_total(tmp_path):
    book = Workbook()
    for row in (["name", "amount"], ["Ann", 23.48825], ["Total", 5]):
        book.active.append(row)
    book.active["B2"].number_format = "0.00"
    book.save(tmp_path / "rows.xlsx")
    command = ["run", "rows.xlsx", "--template", "{name} {amount}", "--dry-run", "--json"]
    assert "row 2: amount: it holds 23.48825" in deskfleet(*command, expect=2).err
    assert "--keep-row 3" in deskfleet(*command, "--numbers", "exact", expect=2).err
    tasks = deskfleet(*command, "--numbers", "shown", "--keep-row", "3").objects
    assert [task["instruction"] for task in tasks] == ["Ann 23.49", "Total 5"]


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
        (["run", SHEET, "--job", "j"], "There is no job 'j'"),
        *(
            (["submit", SHEET, "--job", "j", flag, "x"], f"{flag} would edit the stored job j")
            for flag in ("--template", "--start-url", "--allow-host", "--id-column")
        ),
        (["run", SHEET, "--defaults", JOB, "--job", "other"], "is job suppliers"),
        (["run", SHEET, "--defaults", JOB, "--set", "month="], "write NAME=VALUE"),
        (["run", SHEET, "--set", "m=1", "--set", "M=2"], "gives M twice"),
        (["serve"], "Set ANTHROPIC_API_KEY"),
        (["submit", EXAMPLES / "tasks.yaml"], "Set DESKFLEET_URL"),
        (["list"], "There are no records in /"),
        (["retry", "b", "--reason", "slow"], "'slow' is not a reason; use one of: step_limit"),
        (["export", "b", "-o", EXAMPLES / "suppliers.csv"], "exists; name another file"),
    ],
)
def test_bad_input_or_set_up_gets_one_line_and_leaves_nothing(arguments, message, tmp_path):
    ran = deskfleet(*arguments, expect=2)
    assert message in ran.err
    assert (ran.out, ran.err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
    assert not user_data_dir().exists()


@pytest.mark.parametrize("arguments", [["run", EXAMPLES / "tasks.yaml"], ["serve"]])
def test_another_system_is_pointed_to_the_container(arguments, monkeypatch):
    monkeypatch.setattr(
        "deskfleet.cli.local.preflight_checks.sys", type("Mac", (), {"platform": "darwin"})
    )
    assert "docs/how-to/run-in-a-container.md" in deskfleet(*arguments, expect=2).err


def test_starting_loads_nothing_heavy():
    code = "import sys, deskfleet.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "httpx2", "yaml", "openpyxl", "anthropic", "aiohttp"}.isdisjoint(loaded)


def test_the_manual_lists_every_command():
    names = [each.name for each in (*app.registered_commands, *app.registered_groups)]
    assert [name for name in names if f"## {name}" not in page("reference/commands.md")] == []
