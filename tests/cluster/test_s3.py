"""Screenshots and files in a real S3 server: SeaweedFS, which scripts/test-cluster installs."""

import json
import os
import subprocess
from pathlib import Path

import httpx2
import pytest

from controller.errors import StoreUnavailableError
from controller.store.file_store import FileStore, digest_of
from tests.support.controller_process import Controller
from tests.support.file_store_contract import check_file_store
from tests.support.in_process_controller import ok, task
from tests.support.services import Server, free_port, listens, wait_until

WEED = Path("/opt/seaweedfs/bin/weed")


class SeaweedFS(Server):
    def __init__(self):
        super().__init__("deskfleet-s3-")
        assert WEED.exists(), "SeaweedFS is not installed: run scripts/test-cluster"
        self.env = {
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up-secret",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ALLOW_HTTP": "true",
        }
        keys = {"accessKey": "made-up", "secretKey": "made-up-secret"}
        identity = {"name": "fleet", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        flags = ports | {
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "ip": "127.0.0.1",
            "dir": ".",
            "master.volumeSizeLimitMB": 64,
            "master.telemetry": "false",
            "volume.minFreeSpace": "10MiB",
        }
        self.spawn([WEED, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())])
        self.wait_for(lambda: listens(self.port))
        make_bucket = ["curl", "-sf", "--aws-sigv4", "aws:amz:us-east-1:s3", "-X", "PUT"]
        make_bucket += [
            "-u",
            "made-up:made-up-secret",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]
        bucket = f"{self.env['AWS_ENDPOINT_URL']}/fleet"
        self.wait_for(lambda: subprocess.run([*make_bucket, bucket]).returncode == 0)


@pytest.fixture(scope="module")
def s3():
    with SeaweedFS() as server:
        yield server


@pytest.fixture
def environment(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


async def test_s3_stores_files_as_a_folder_does(environment):
    await check_file_store(FileStore("s3://fleet/a/prefix"))


async def test_a_wrong_key_is_an_outage_and_not_a_missing_file(environment):
    environment.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StoreUnavailableError, match="file store"):
        await FileStore("s3://fleet").get(digest_of(b""))


def test_a_screenshot_sent_to_one_controller_is_served_by_another(s3, postgres, tmp_path):
    shared = {"env": s3.env, "files": "s3://fleet/shots", "database": postgres.new_database()}
    screen = os.urandom(100_000)
    with Controller(tmp_path / "a", **shared) as one, Controller(tmp_path / "b", **shared) as two:
        ok(one.http.post("/v1/batches", json={"name": "b", "tasks": [task()]}))
        pod = one.client(ok(one.http.post("/v1/pods"))["token"])
        offer = wait_until(
            lambda: ok(pod.post("/pod/wait", json={"ready": True}))["task_ref"], "work"
        )
        claim = ok(pod.post("/pod/claim", json=offer))["claim"]
        attempt, path = one.client(claim["token"]), f"/pod/attempts/{claim['attempt']}"
        ok(attempt.put(f"{path}/files/{digest_of(screen)}", content=screen))
        ok(attempt.post(f"{path}/finish", json={"screenshot": digest_of(screen)}))
        assert two.http.get(f"/v1/batches/b/tasks/1/files/{digest_of(screen)}").content == screen
    assert not list(tmp_path.glob("*/files"))
    unsigned = httpx2.get(f"{s3.env['AWS_ENDPOINT_URL']}/fleet", trust_env=False)
    assert unsigned.status_code == 403
