import json
from pathlib import Path

import pytest

from deskfleet.default_folder import default_data_dir
from tests.support.command import deskfleet


@pytest.mark.parametrize("command", ["run", "submit"])
def test_each_use_of_the_flag_allows_one_more_folder(command, tmp_path, monkeypatch):
    for name in ("work", "one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").write_text(name)
    monkeypatch.chdir(tmp_path / "work")
    files = [str(tmp_path / name / f"{name}.txt") for name in ("one", "two")]
    task = {"instruction": "Read.", "allow_hosts": [], "files": files}
    Path("tasks.json").write_text(json.dumps([task]))
    dry_run = [command, "tasks.json", "--dry-run", "--json", "--allow-files", "../one"]

    assert "--allow-files" in deskfleet(*dry_run, expect=2).err
    (shown,) = deskfleet(*dry_run, "--allow-files", "../two").objects
    assert len(shown["files"]) == 2
    assert not default_data_dir().exists()
