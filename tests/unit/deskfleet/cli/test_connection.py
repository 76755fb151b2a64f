from pathlib import Path

import pytest

from deskfleet.cli.connection import FleetLocation
from deskfleet.default_folder import default_data_dir


@pytest.mark.parametrize(
    ("name", "value"), [("DESKFLEET_URL", "http://127.0.0.1:1"), ("DESKFLEET_DATA_DIR", "other")]
)
def test_a_runs_hints_name_its_folder_if_they_would_reach_another_fleet(name, value, monkeypatch):
    monkeypatch.delenv("DESKFLEET_URL", raising=False)
    monkeypatch.delenv("DESKFLEET_DATA_DIR", raising=False)
    assert FleetLocation(default_data_dir()).flags() == ""
    monkeypatch.setenv(name, value)
    assert FleetLocation(default_data_dir()).flags() == f" --data-dir {default_data_dir()}"


def test_a_suggested_command_names_the_database_without_its_password(monkeypatch):
    monkeypatch.delenv("DESKFLEET_URL", raising=False)
    fleet = FleetLocation(Path("my data"), "postgresql://me:secret@127.0.0.1/fleet")
    assert fleet.flags() == " --data-dir 'my data' --database URL"
    assert fleet.flags(is_running=True) == " --data-dir 'my data'"
    assert FleetLocation().flags() == ""
