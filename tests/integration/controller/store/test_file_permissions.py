"""Other users of the machine can read neither what a fleet stores nor its token."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from deskfleet.default_folder import user_data_dir
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.services import wait_until
from tests.support.stopped_fleet import leave_old_work, modes, open_to_others


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def upload(controller, content):
    digest = ok(controller.http.post("/v1/files", content=content))["digest"]
    return f"{digest[:2]}/{digest}"


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("x")


def test_a_new_data_folder_is_private_with_the_parents_made_for_it(tmp_path):
    with Controller(tmp_path, data_dir=tmp_path / "made/demo") as controller:
        upload(controller, b"a file")
        assert "demo/deskfleet.db-wal" in modes(tmp_path / "made")
        assert open_to_others(tmp_path / "made") == {}


@pytest.mark.parametrize("name", [".deskfleet", "records"])
def test_a_folder_that_was_left_open_is_closed_at_the_next_start(tmp_path, name):
    data = tmp_path / name
    leave_old_work(data, retention_days=365)
    if name == ".deskfleet":
        leave_old_work(data / "demo")
    for file in ("screens/b/1.png", "controller.log", "admin-token", "pods/pod-0a"):
        write(data / file)
    write(data / "before-upgrade-20270101-120000/deskfleet.db")
    subprocess.run(["chmod", "-R", "go+rX", data], check=True)
    with Controller(tmp_path, data_dir=data):
        wait_until(lambda: not open_to_others(data), "every file to be closed", 10)


def test_a_folder_with_other_uses_keeps_its_mode_and_so_do_the_users_files(tmp_path):
    project = tmp_path / "project"
    for file in ("tasks.yaml", "files/letter.txt", "screens/logo.png", "demo/notes.txt"):
        write(project / file)
    before = modes(project)
    with Controller(tmp_path, data_dir=project) as controller:
        upload(controller, b"a file")
    assert modes(project).items() >= before.items()
    assert open_to_others(project).keys() == before.keys()


def test_an_empty_home_folder_keeps_its_mode(tmp_path):
    (home := tmp_path / "home").mkdir()
    with Controller(tmp_path, env={"HOME": str(home)}, data_dir=home):
        assert open_to_others(home) == {".": "0o755"}


def test_a_volume_that_was_given_to_a_group_stays_open_to_that_group_alone(tmp_path):
    """The kubelet would otherwise go over every file again, at each start of a pod."""
    (volume := tmp_path / "volume").mkdir()
    volume.chmod(0o2775)
    write(volume / "ab/old")
    with Controller(tmp_path, files=volume) as controller:
        new = upload(controller, b"a file")
    assert modes(volume) == {".": 0o2775, "ab": 0o2750, "ab/old": 0o640} | {
        "00": 0o2770,
        new[:2]: 0o2770,
        new: 0o660,
    }


@pytest.mark.parametrize("to", ["a log", "a terminal"])
def test_only_a_terminal_gets_the_admin_token(tmp_path, to):
    reading, writing = pty.openpty() if to == "a terminal" else os.pipe()
    command = [sys.executable, "-m", "deskfleet", "serve", "--port=0", "--max-pods=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=writing, stderr=writing) as serve:
        os.close(writing)
        try:
            with os.fdopen(reading) as output:
                line = output.readline()
        finally:
            serve.terminate()
    token = (user_data_dir() / "admin-token").read_text().strip()
    assert (token in line) == (to == "a terminal")
    assert Path(json.loads(line)["token_file"]).read_text().strip() == token
