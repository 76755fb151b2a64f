from pathlib import Path

import pytest

from controller.config.settings import Settings
from deskfleet.cli.local.data_folder import resolve_data_dir
from deskfleet.default_folder import user_data_dir
from tests.support.command import deskfleet


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("xdg", "expected"),
    [("", "/h/.local/share"), ("relative", "/h/.local/share"), ("/data/me", "/data/me")],
)
def test_commands_and_the_controller_agree_on_one_folder_for_the_user(xdg, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    monkeypatch.setenv("XDG_DATA_HOME", xdg)
    assert resolve_data_dir() == Settings().data_dir == Path(expected, "deskfleet")


@pytest.mark.parametrize(
    ("entries", "wins"),
    [([], True), (["deskfleet.db", "demo"], True), (["demo", "rehearsal"], False)],
)
def test_a_folder_here_wins_unless_only_trials_made_it(entries, wins):
    here = Path(".deskfleet")
    here.mkdir()
    for name in entries:
        (here / name).touch()
    assert resolve_data_dir() == Settings().data_dir == (here if wins else user_data_dir())


def test_a_run_does_not_overlook_the_records_beside_its_file():
    Path("old/.deskfleet").mkdir(parents=True)
    Path("old/.deskfleet/deskfleet.db").touch()
    Path("old/t.yaml").write_text("- {instruction: Pay., allow_hosts: []}")
    assert "--data-dir old/.deskfleet" in deskfleet("run", "old/t.yaml", expect=2).err
    assert "ANTHROPIC_API_KEY" in deskfleet("run", "old/t.yaml", "--data-dir", "d", expect=2).err
