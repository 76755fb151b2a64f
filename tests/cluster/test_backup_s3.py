"""A backup of files in a real S3 server, restored into another place there."""

from controller.store.file_store import digest_of
from tests.cluster.test_s3 import SeaweedFS
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task


def test_files_go_from_s3_into_a_backup_and_back(tmp_path, monkeypatch):
    with SeaweedFS() as s3:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        attached = task(files=[{"path": "a.txt", "text": "attached"}])
        with Controller(tmp_path / "old", env=s3.env, files="s3://fleet/old") as old:
            ok(old.http.post("/v1/batches", json={"name": "b", "tasks": [attached]}))
            backup = ["backup", tmp_path / "saved", "--data-dir", old.folder]
            assert "DESKFLEET_FILES" in deskfleet(*backup, expect=2).err
            monkeypatch.setenv("DESKFLEET_FILES", "s3://fleet/old")
            deskfleet(*backup)

        monkeypatch.setenv("DESKFLEET_FILES", "s3://fleet/new")
        deskfleet("restore", tmp_path / "saved", "--data-dir", tmp_path / "new")
        with Controller(tmp_path / "new", env=s3.env) as new:
            path = f"/v1/batches/b/tasks/1/files/{digest_of(b'attached')}"
            assert new.http.get(path).text == "attached"
    assert not (tmp_path / "new/files").exists()
