"""Which files of this machine a task file may attach."""

import base64
import json
import os
import shlex
from pathlib import Path

import pytest

from deskfleet.cli.batch.load_task_file import load_task_file
from deskfleet.cli.batch.task_file_options import TaskFileOptions
from deskfleet.cli.errors import CommandError
from deskfleet.taskfiles import TaskFileError
from tests.support.command import deskfleet

FILES = """
    home/letter.txt home/papers/tax.txt home/.ssh/key home/job/scans/a.txt home/forms/b.txt
    home/work/c.txt home/work/in/d.txt home/work/.env home/work/.git/config
    home/work/.deskfleet/admin-token home/work/records/deskfleet.db home/work/records/files/ab
    home/work/mcp.json home/work/secrets/PW home/work-old/e.txt
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each file holds its own name."""
    for name in FILES.split():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    home = tmp_path / "home"
    (home / "job/link.txt").symlink_to(home / "papers/tax.txt")
    (home / "job/linked").symlink_to(home / "papers")
    (home / "job/key.txt").symlink_to(home / "work/.env")
    (home / "job/inside.txt").symlink_to("scans/a.txt")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home / "work")
    return home


def naming(source, file="~/job/tasks.json", field="files"):
    path = Path(file).expanduser()
    path.write_text(json.dumps({"instruction": "Do {x}.", "allow_hosts": [], field: [source]}))
    return path


def attached(*arguments):
    (task,) = deskfleet("run", *arguments, "--dry-run", "--json").objects
    return base64.b64decode(task["files"][0]["base64"]).decode()


def refusal(*arguments, command="run"):
    ran = deskfleet(command, *arguments, "--dry-run", "--json", expect=2)
    assert ran.out == ""
    return ran.err


def loaded(path, *allowed):
    file = load_task_file(path, TaskFileOptions(allow_files=list(map(Path, allowed))))
    return base64.b64decode(file.tasks[0].files[0].base64).decode()


@pytest.mark.parametrize(
    ("source", "content"),
    [("scans/a.txt", "a.txt"), ("inside.txt", "a.txt"), ("../work/in/d.txt", "d.txt")],
)
def test_a_file_below_the_task_file_or_the_working_folder_is_attached(source, content):
    assert attached(naming(source)) == content


@pytest.mark.parametrize(
    ("source", "cause", "to_allow"),
    [
        ("{home}/papers/tax.txt", "is outside", "papers"),
        ("~/papers/tax.txt", "is outside", "papers"),
        ("../papers/tax.txt", "is outside", "papers"),
        ("../work-old/e.txt", "is outside", "work-old"),
        ("link.txt", "is outside", "papers"),
        ("linked/tax.txt", "is outside", "papers"),
        ("linked/../letter.txt", "is outside", "letter.txt"),
        ("../work/.env", "is hidden", "work/.env"),
        ("key.txt", "is hidden", "work/.env"),
        ("../work/.git/config", "hidden folder .git", "work/.git"),
        ("../work/.deskfleet/admin-token", "a fleet's own", "work/.deskfleet/admin-token"),
        ("../work/records/files/ab", "a fleet's own", "work/records/files"),
    ],
)
def test_any_other_is_refused_with_a_flag_that_attaches_it(source, cause, to_allow, home):
    file = naming(source.format(home=home))
    said = refusal(file)
    assert f"{file}: task 1: files: " in said and cause in said
    assert shlex.split(said.partition("add: ")[2]) == ["--allow-files", str(home / to_allow)]
    assert loaded(file, home / to_allow) in FILES


def test_examples_and_submit_keep_to_the_same_rule():
    assert "--allow-files" in refusal(naming("link.txt", field="examples"), command="submit")


def test_defaults_reach_their_own_folder_and_lend_it_to_no_other_file(home):
    tasks = home / "job/plain.yaml"
    tasks.write_text("instruction: Do it.")
    assert attached(tasks, "--defaults", naming("b.txt", "~/forms/form.json")) == "b.txt"
    assert "is outside" in refusal(naming("../forms/b.txt"), "--defaults", home / "forms/form.json")
    form = naming("../job/scans/a.txt", "~/forms/form.json")
    assert "is outside" in refusal(tasks, "--defaults", form)


@pytest.mark.parametrize("cell", ["link.txt", "linked/tax.txt", "key.txt"])
def test_a_cell_cannot_name_what_a_task_file_cannot(cell):
    Path("rows.csv").write_text(f"x,scan\n1,scans/a.txt\n2,{cell}\n")
    said = refusal("rows.csv", "--defaults", naming("{scan}"))
    assert f"row 3: files: {cell!r}" in said and "--allow-files" in said


@pytest.mark.parametrize("folder", ["~", "~/..", "/"])
def test_a_working_folder_at_or_above_home_does_not_open_what_is_below(folder, monkeypatch):
    monkeypatch.chdir(Path(folder).expanduser())
    assert "is too broad" in refusal(naming("~/papers/tax.txt"))
    assert attached(naming("scans/a.txt")) == "a.txt"


def test_a_task_file_in_the_home_folder_attaches_only_what_is_beside_it():
    assert attached(naming("letter.txt", "~/tasks.json")) == "letter.txt"
    assert "is too broad" in refusal(naming("papers/tax.txt", "~/tasks.json"))


def test_the_fleets_secrets_and_mcp_credentials_are_refused(monkeypatch):
    monkeypatch.setenv("DESKFLEET_SECRETS_DIR", "secrets")
    monkeypatch.setenv("DESKFLEET_MCP_FILE", "mcp.json")
    for source in ("secrets/PW", "mcp.json"):
        with pytest.raises(TaskFileError, match="a fleet's own"):
            loaded(naming(source, "tasks.json"))


def test_an_allowed_folder_keeps_its_hidden_files_and_data_folders(home):
    assert loaded(naming("~/papers/tax.txt"), home / "forms", home) == "tax.txt"
    for source in ("~/.ssh/key", "~/work/records/deskfleet.db"):
        with pytest.raises(TaskFileError, match="--allow-files"):
            loaded(naming(source), home)
    with pytest.raises(CommandError, match="there is no nowhere"):
        loaded(naming("scans/a.txt"), "nowhere")


def test_files_mounted_as_links_into_a_hidden_folder_are_attached(home):
    """As Kubernetes mounts a ConfigMap."""
    (home / "job/..data").mkdir()
    (home / "job/..data/f.txt").write_text("f")
    naming("f.txt", "~/job/..data/tasks.json")
    for name in ("f.txt", "tasks.json"):
        (home / "job" / name).symlink_to(f"..data/{name}")
    assert attached(home / "job/tasks.json") == "f"


@pytest.mark.parametrize("source", ["loop/../link.txt", "pipe", "scans", "~nobody-at-all/a"])
def test_what_is_no_file_is_named(source, home):
    (home / "job/loop").symlink_to("loop")
    os.mkfifo(home / "job/pipe")
    assert f"cannot read {source!r}" in refusal(naming(source))
